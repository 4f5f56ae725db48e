//! Reading ranges of an index without the executor.

use std::ops::ControlFlow::{self, Continue};
use std::ops::RangeInclusive;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum};
use smallvec::SmallVec;

use super::key_index::{KeyIndex, MODE};
use super::open::OpenTable;
use super::tuple::Tuple;
use crate::pg::context::Scratch;
use crate::pg::spi::{Snapshot, special_snapshot};
use crate::pg::value::Params;

impl KeyIndex {
    /// Visits the rows whose first columns are `equal` to these, and whose next lies in the ranges.
    pub fn scan(
        &self,
        table: &OpenTable,
        snapshot: Snapshot,
        (equal, mut ranges): (Params, &mut dyn Iterator<Item = RangeInclusive<i64>>),
        visit: &mut dyn FnMut(&Tuple) -> ControlFlow<()>,
    ) {
        assert!(snapshot != Snapshot::Transaction, "a new index may lack an old snapshot's rows");
        assert!(self.equals[equal.len()].0 == pg_sys::INT8OID, "the ranges are of a bigint");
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

/// A condition on the index's column at this place, under the collation "C".
fn key(place: usize, strategy: u32, function: u32, value: Datum) -> pg_sys::ScanKeyData {
    let mut key = pg_sys::ScanKeyData::default();
    // SAFETY: it only fills in the key, and the functions are built in.
    unsafe {
        pg_sys::ScanKeyInit(&mut key, place as i16 + 1, strategy as _, function.into(), value)
    };
    key
}
