//! Reading ranges of an index without the executor.

use std::ops::ControlFlow::{self, Continue};
use std::ops::RangeInclusive;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, Oid};
use smallvec::SmallVec;

use super::key_index::{KeyIndex, MODE};
use super::open::OpenTable;
use super::tuple::Tuple;
use crate::pg::context::{Context, Scratch};
use crate::pg::spi::{Snapshot, special_snapshot};
use crate::pg::value::{Encode, Params};

type Visit<'a> = &'a mut dyn FnMut(&Tuple) -> ControlFlow<()>;

/// Visits the rows whose key lies from one text to another, both included, in order.
pub type ReadTexts<'a> = &'a mut dyn FnMut([&[u8]; 2], Visit);

impl KeyIndex {
    /// Visits the rows whose first columns are `equal` to these, and whose next lies in the ranges.
    pub fn scan(
        &self,
        table: &OpenTable,
        snapshot: Snapshot,
        (equal, mut ranges): (Params, &mut dyn Iterator<Item = RangeInclusive<i64>>),
        visit: Visit,
    ) {
        let of = (pg_sys::INT8OID, [pg_sys::F_INT8GE, pg_sys::F_INT8LE]);
        // SAFETY: these are that type's functions, and the bounds are of it.
        unsafe {
            self.with_scan(table, snapshot, (equal, of), &mut |scan| {
                _ = Iterator::try_for_each(&mut ranges, |range| {
                    scan.read([*range.start(), *range.end()].map(Datum::from), visit)
                });
            })
        }
    }

    /// Lets `work` read any ranges of the column after those that are `equal`, all with one snapshot.
    pub fn scan_texts(
        &self,
        table: &OpenTable,
        snapshot: Snapshot,
        equal: Params,
        work: &mut dyn FnMut(ReadTexts),
    ) {
        let of = (pg_sys::TEXTOID, [pg_sys::F_TEXT_GE, pg_sys::F_TEXT_LE]);
        // SAFETY: these are that type's functions, and the bounds are of it. The index allocates as it
        // goes, so each read is made in the scan's memory context, wherever `work` calls it from.
        unsafe {
            self.with_scan(table, snapshot, (equal, of), &mut |scan| {
                let memory = Context::current();
                work(&mut |bounds, visit| {
                    memory.allocating(|| {
                        let bounds = bounds.map(|it| it.encode().expect("a text"));
                        _ = scan.read(bounds, visit);
                        bounds.iter().for_each(|it| pg_sys::pfree(it.cast_mut_ptr()));
                    })
                })
            })
        }
    }

    /// `work` runs in a memory context that lasts as long as the scan.
    ///
    /// # Safety
    /// The two functions are `>=` and `<=` of the type that is `ranged`.
    unsafe fn with_scan(
        &self,
        table: &OpenTable,
        snapshot: Snapshot,
        (equal, (ranged, [ge, le])): (Params, (Oid, [u32; 2])),
        work: &mut dyn FnMut(&mut Scan),
    ) {
        assert!(snapshot != Snapshot::Transaction, "a new index may lack an old snapshot's rows");
        assert!(self.equals[equal.len()].0 == ranged, "a range has another type");
        // SAFETY: each key is of its column's type, and lies in `memory`. The snapshot lasts until the
        // scan's end. After an error the abort releases all.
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
                keys.push(key(last, pg_sys::BTGreaterEqualStrategyNumber, ge, zero));
                keys.push(key(last, pg_sys::BTLessEqualStrategyNumber, le, zero));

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
                work(&mut Scan { table, scan, slot, keys: &mut keys });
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

/// A scan that has begun. Its last two keys are the bounds of a range.
struct Scan<'a> {
    table: &'a OpenTable,
    scan: pg_sys::IndexScanDesc,
    slot: *mut pg_sys::TupleTableSlot,
    keys: &'a mut [pg_sys::ScanKeyData],
}

impl Scan<'_> {
    /// # Safety
    /// The bounds are of the type that the scan was begun for, and live during the call. The current
    /// memory context is the scan's.
    unsafe fn read(&mut self, [first, last]: [Datum; 2], visit: Visit) -> ControlFlow<()> {
        let count = self.keys.len();
        (self.keys[count - 2].sk_argument, self.keys[count - 1].sk_argument) = (first, last);
        // SAFETY: the caller's promise. The scan keeps the page of its current tuple pinned.
        unsafe {
            pgrx::check_for_interrupts!();
            pg_sys::index_rescan(self.scan, self.keys.as_mut_ptr(), count as _, null_mut(), 0);
            let forward = pg_sys::ScanDirection::ForwardScanDirection;
            while pg_sys::index_getnext_slot(self.scan, forward, self.slot) {
                let found = &*self.slot.cast::<pg_sys::BufferHeapTupleTableSlot>();
                visit(&Tuple::new(self.table, *found.base.tuple, found.buffer))?;
                pgrx::check_for_interrupts!();
            }
        }
        Continue(())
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
