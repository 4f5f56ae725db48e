//! The indexes of a table that a lookup can read.

use pgrx::pg_sys::{self, Oid};

use super::predicate::column_that_must_be_set;

pub(super) const MODE: pg_sys::LOCKMODE = pg_sys::AccessShareLock as _;

/// The types that a key may have, each with the function of its `=`.
const EQUALS: [(Oid, u32); 3] = [
    (pg_sys::INT8OID, pg_sys::F_INT8EQ),
    (pg_sys::TEXTOID, pg_sys::F_TEXTEQ),
    (pg_sys::BOOLOID, pg_sys::F_BOOLEQ),
];

/// An ascending B-tree on plain columns.
pub(super) struct KeyIndex {
    pub oid: Oid,
    /// Where its columns are in a row.
    places: Vec<usize>,
    /// It lists every row, or else those that have a value in this column.
    must_be_set: Option<usize>,
    /// The type of each, and the function of its `=`.
    pub equals: Vec<(Oid, u32)>,
}

impl KeyIndex {
    /// Whether it begins with this key, which ends in the type `ranged`, and lists every row that has one.
    pub fn serves(&self, key: &[usize], ranged: Oid) -> bool {
        self.places.starts_with(key)
            && self.equals[key.len() - 1].0 == ranged
            && self.must_be_set.is_none_or(|place| key.contains(&place))
    }

    /// There is none if a statement would see other rows than the table's own.
    ///
    /// # Safety
    /// The relation is open and locked, and its columns have these types.
    pub unsafe fn all_of(relation: pg_sys::Relation, types: &[Oid]) -> Vec<Self> {
        // SAFETY: the caller's promise. The list is a copy, and each index is open while it is read.
        unsafe {
            if (*(*relation).rd_rel).relrowsecurity || (*(*relation).rd_rel).relhassubclass {
                return Vec::new();
            }
            let oids = pg_sys::RelationGetIndexList(relation);
            let count = oids.as_ref().map_or(0, |list| list.length as usize);
            let read = |place| {
                let index = pg_sys::index_open((*(*oids).elements.add(place)).oid_value, MODE);
                let found = Self::read(index, types);
                pg_sys::index_close(index, MODE);
                found
            };
            (0..count).filter_map(read).collect()
        }
    }

    /// # Safety
    /// The index is open, and its table's columns have these types.
    unsafe fn read(index: pg_sys::Relation, types: &[Oid]) -> Option<Self> {
        // SAFETY: the caller's promise. Each of these lists has an entry for each key column.
        unsafe {
            let definition = (*index).rd_index;
            if (*(*index).rd_rel).relam != pg_sys::BTREE_AM_OID || !(*definition).indisvalid {
                return None;
            }
            let numbers = (&raw const (*definition).indkey.values).cast::<i16>();
            let column = |key: usize| {
                let place = usize::try_from(*numbers.add(key) - 1).ok()?;
                let equal = EQUALS.into_iter().find(|&(of, _)| of == types[place])?;
                let collation = *(*index).rd_indcollation.add(key);
                let is_ordinary = *(*index).rd_opcintype.add(key) == types[place]
                    && (*(*index).rd_opfamily.add(key)).to_u32() < pg_sys::FirstNormalObjectId
                    && *(*index).rd_indoption.add(key) == 0
                    && [pg_sys::InvalidOid, pg_sys::C_COLLATION_OID].contains(&collation);
                is_ordinary.then_some((place, equal))
            };
            let (places, equals): (Vec<_>, Vec<_>) =
                (0..(*definition).indnkeyatts as usize).map(column).collect::<Option<_>>()?;
            let predicate = pg_sys::RelationGetIndexPredicate(index);
            let must_be_set =
                if predicate.is_null() { None } else { Some(column_that_must_be_set(predicate)?) };
            Some(Self { oid: (*index).rd_id, places, must_be_set, equals })
        }
    }
}
