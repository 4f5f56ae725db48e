//! Reading a range of an index without the executor.

use std::ops::ControlFlow::{self, Continue};
use std::ops::RangeInclusive;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, Oid};
use smallvec::SmallVec;

use super::open::OpenTable;
use super::predicate::column_that_must_be_set;
use super::tuple::Tuple;
use crate::pg::context::Scratch;
use crate::pg::spi::{Snapshot, special_snapshot};
use crate::pg::value::Params;

const MODE: pg_sys::LOCKMODE = pg_sys::AccessShareLock as _;

/// The types that a key may have, each with the function of its `=`.
const EQUALS: [(Oid, u32); 3] = [
    (pg_sys::INT8OID, pg_sys::F_INT8EQ),
    (pg_sys::TEXTOID, pg_sys::F_TEXTEQ),
    (pg_sys::BOOLOID, pg_sys::F_BOOLEQ),
];

/// An ascending B-tree on plain columns, of which the last is a `bigint`. It lists every row that
/// has a value in each of them.
pub(super) struct KeyIndex {
    oid: Oid,
    /// Where its columns are in a row.
    pub places: Vec<usize>,
    /// The type of each, and the function of its `=`.
    equals: Vec<(Oid, u32)>,
}

impl KeyIndex {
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
            (types[*places.last()?] == pg_sys::INT8OID).then_some(())?;
            let predicate = raw_predicate(index);
            let is_whole = predicate.is_null()
                || column_that_must_be_set(predicate).is_some_and(|it| places.contains(&it));
            is_whole.then_some(Self { oid: (*index).rd_id, places, equals })
        }
    }

    /// Visits the rows whose first columns are `equal` to these, and whose last lies in the ranges.
    pub fn scan(
        &self,
        table: &OpenTable,
        snapshot: Snapshot,
        (equal, mut ranges): (Params, &mut dyn Iterator<Item = RangeInclusive<i64>>),
        visit: &mut dyn FnMut(&Tuple) -> ControlFlow<()>,
    ) {
        assert!(snapshot != Snapshot::Transaction, "a new index may lack an old snapshot's rows");
        assert_eq!(equal.len() + 1, self.places.len(), "a value for each column but the last");
        // SAFETY: each key is of its column's type, and lies in `memory`. The scan keeps the page of its
        // current tuple pinned, and the snapshot lasts until its end. After an error the abort releases all.
        unsafe {
            let memory = Scratch::new();
            memory.context().allocating(|| {
                let mut keys: SmallVec<[_; 5]> = SmallVec::new();
                for (value, &(of, function)) in equal.iter().zip(&self.equals) {
                    assert!(value.type_oid() == of, "a key has another type");
                    let value = value.datum().expect("a key is not NULL");
                    keys.push(key(keys.len(), pg_sys::BTEqualStrategyNumber, function, value));
                }
                let (last, zero) = (keys.len(), Datum::null());
                keys.push(key(last, pg_sys::BTGreaterEqualStrategyNumber, pg_sys::F_INT8GE, zero));
                keys.push(key(last, pg_sys::BTLessEqualStrategyNumber, pg_sys::F_INT8LE, zero));

                let index = pg_sys::index_open(self.oid, MODE);
                pg_sys::CommandCounterIncrement();
                let mut special = (!snapshot.is_mvcc()).then(|| special_snapshot(snapshot));
                let seen = match &mut special {
                    Some(special) => special,
                    None => pg_sys::RegisterSnapshot(pg_sys::GetLatestSnapshot()),
                };
                #[rustfmt::skip]
                let scan = pg_sys::index_beginscan(
                    table.relation, index, seen, #[cfg(feature = "pg18")] null_mut(), keys.len() as _, 0,
                );
                let slot = pg_sys::table_slot_create(table.relation, null_mut());
                _ = Iterator::try_for_each(&mut ranges, |range| {
                    keys[last].sk_argument = (*range.start()).into();
                    keys[last + 1].sk_argument = (*range.end()).into();
                    pg_sys::index_rescan(scan, keys.as_mut_ptr(), keys.len() as _, null_mut(), 0);
                    let forward = pg_sys::ScanDirection::ForwardScanDirection;
                    while pg_sys::index_getnext_slot(scan, forward, slot) {
                        let found = &*slot.cast::<pg_sys::BufferHeapTupleTableSlot>();
                        visit(&Tuple::new(table, *found.base.tuple, found.buffer))?;
                        pgrx::check_for_interrupts!();
                    }
                    pgrx::check_for_interrupts!();
                    Continue(())
                });
                pg_sys::ExecDropSingleTupleTableSlot(slot);
                pg_sys::index_endscan(scan);
                if snapshot.is_mvcc() {
                    pg_sys::UnregisterSnapshot(seen);
                }
                pg_sys::index_close(index, MODE);
            })
        }
    }
}

/// The index's WHERE as it was written, as a list of one expression. Null if there is none.
/// PostgreSQL's own function for this simplifies it, which may run a user's code.
///
/// # Safety
/// The index is open.
unsafe fn raw_predicate(index: pg_sys::Relation) -> *mut pg_sys::List {
    let (cache, mut is_null) = (pg_sys::SysCacheIdentifier::INDEXRELID as _, false);
    // SAFETY: the caller's promise. The column holds an expression as text.
    unsafe {
        let column = pg_sys::Anum_pg_index_indpred as _;
        let text = pg_sys::SysCacheGetAttr(cache, (*index).rd_indextuple, column, &mut is_null);
        if is_null {
            return null_mut();
        }
        let expression = pg_sys::stringToNode(pg_sys::text_to_cstring(text.cast_mut_ptr()));
        pg_sys::lappend(null_mut(), expression)
    }
}

/// A condition on the index's column at this place, under the collation "C".
fn key(place: usize, strategy: u32, function: u32, value: Datum) -> pg_sys::ScanKeyData {
    let mut key = pg_sys::ScanKeyData::default();
    // SAFETY: it only fills in the key, and the functions are built in.
    unsafe {
        pg_sys::ScanKeyInit(&mut key, place as i16 + 1, strategy as _, function.into(), value)
    };
    key
}
