//! Reading the keys of an index without its table, at a tenth of the cost of a row.
//!
//! That gives the keys of dead and uncommitted rows too, so they can only serve as candidates.

use std::ffi::CStr;
use std::ops::ControlFlow::{self, Continue};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum};

use super::key_index::MODE;
use crate::pg::context::Scratch;
use crate::pg::extension::{Table, private_schema};
use crate::pg::row::{Row, column_types};
use crate::pg::value::{Params, Value};
use crate::pg::xact;

/// A condition on the column after those that are equal.
#[derive(Clone, Copy)]
pub enum Next<'a> {
    Any,
    UpTo(&'a dyn Value),
    Above(&'a dyn Value),
}

/// A B-tree's strategy, and the value to compare with.
type Condition<'a> = (u32, &'a dyn Value);

/// Visits the keys of the table's index of this name whose first columns are `equal` to these, from
/// the last, until `visit` breaks. `None` if there is no such index, or it may lack rows that a statement
/// would see.
pub fn scan_keys(
    (table, name): (Table, &CStr),
    (equal, next): (Params, Next),
    visit: &mut dyn FnMut(&Row) -> ControlFlow<()>,
) -> Option<ControlFlow<()>> {
    let next = match next {
        Next::Any => None,
        Next::UpTo(value) => Some((pg_sys::BTLessEqualStrategyNumber, value)),
        Next::Above(value) => Some((pg_sys::BTGreaterStrategyNumber, value)),
    };
    let conditions =
        Vec::from_iter(equal.iter().map(|&it| (pg_sys::BTEqualStrategyNumber, it)).chain(next));
    table.relation().opened(|table| {
        // SAFETY: in a transaction, with the table open. The index is checked to be one of its B-trees
        // before it is read as such, and is open until the scan has ended.
        unsafe {
            let oid = pg_sys::get_relname_relid(name.as_ptr(), private_schema());
            let index = pg_sys::try_relation_open(oid, MODE);
            let definition = index.as_ref()?.rd_index.as_ref();
            let is_whole = definition.is_some_and(|it| {
                it.indrelid == (*table).rd_id
                    && it.indisvalid
                    && usize::try_from(it.indnkeyatts).is_ok_and(|keys| conditions.len() <= keys)
                    && (!it.indcheckxmin || xact::is_read_committed())
            });
            let is_usable = is_whole
                && (*(*index).rd_rel).relam == pg_sys::BTREE_AM_OID
                && !(*(*table).rd_rel).relhassubclass;
            let flow = is_usable.then(|| scan(table, index, &conditions, visit));
            pg_sys::relation_close(index, MODE);
            flow
        }
    })
}

/// # Safety
/// `index` is a B-tree of `table` with a column for each condition, and both are open.
unsafe fn scan(
    table: pg_sys::Relation,
    index: pg_sys::Relation,
    conditions: &[Condition],
    visit: &mut dyn FnMut(&Row) -> ControlFlow<()>,
) -> ControlFlow<()> {
    // SAFETY: both are dropped here, after the scan. The second is for the texts that `visit` expands.
    let (memory, mut for_entries) = unsafe { (Scratch::new(), Scratch::new()) };
    // SAFETY: the caller's promise. Each key has the type of its column's operator class. The scan
    // keeps a copy of the current entry, laid out by the index's descriptor, into which the values point.
    // After an error the abort releases all.
    memory.context().allocating(|| unsafe {
        let key = |(column, &(strategy, value)): (usize, &Condition)| {
            let (family, of) =
                (*(*index).rd_opfamily.add(column), *(*index).rd_opcintype.add(column));
            let value = value.datum_as(of).flatten().expect("a key has its column's type");
            let function =
                pg_sys::get_opcode(pg_sys::get_opfamily_member(family, of, of, strategy as _));
            let mut key = pg_sys::ScanKeyData::default();
            pg_sys::ScanKeyInit(&mut key, column as i16 + 1, strategy as _, function, value);
            key.sk_collation = *(*index).rd_indcollation.add(column);
            key
        };
        let mut keys: Vec<_> = conditions.iter().enumerate().map(key).collect();
        let snapshot = pg_sys::RegisterSnapshot(pg_sys::GetTransactionSnapshot());
        #[rustfmt::skip]
        let scan = pg_sys::index_beginscan(
            table, index, snapshot, #[cfg(feature = "pg18")] null_mut(), keys.len() as _, 0,
        );
        (*scan).xs_want_itup = true;
        pg_sys::index_rescan(scan, keys.as_mut_ptr(), keys.len() as _, null_mut(), 0);

        let (descriptor, mut flow) = ((*index).rd_att, Continue(()));
        let types = column_types(descriptor);
        let (mut values, mut nulls) = (vec![Datum::null(); types.len()], vec![false; types.len()]);
        let backward = pg_sys::ScanDirection::BackwardScanDirection;
        while flow.is_continue() && !pg_sys::index_getnext_tid(scan, backward).is_null() {
            pg_sys::index_deform_tuple(
                (*scan).xs_itup,
                descriptor,
                values.as_mut_ptr(),
                nulls.as_mut_ptr(),
            );
            flow = visit(&Row::new(&types, &values, &nulls, for_entries.context()));
            for_entries.reset();
            pgrx::check_for_interrupts!();
        }
        pg_sys::index_endscan(scan);
        pg_sys::UnregisterSnapshot(snapshot);
        flow
    })
}
