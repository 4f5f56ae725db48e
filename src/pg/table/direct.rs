//! INSERT, UPDATE and DELETE without the executor.
//!
//! The heap's own functions see to WAL, TOAST, logical decoding, the checks of SERIALIZABLE and the
//! counts that autovacuum goes by. What the executor adds for a table as we install it is done here:
//! index entries, NOT NULL, and the check that a published table has a replica identity.

use std::ptr::null_mut;

use pgrx::pg_sys;
use pgrx::pg_sys::CmdType::{CMD_DELETE, CMD_INSERT, CMD_UPDATE};
use pgrx::pg_sys::LockTupleMode::LockTupleExclusive;
use pgrx::pg_sys::LockWaitPolicy::LockWaitSkip;
use pgrx::pg_sys::TM_Result::{self, TM_Ok};

use super::indexes::Indexes;
use super::open::OpenTable;
use super::shape::Columns;
use super::tuple::{Fields, Tuple};
use crate::error::Error;
use crate::pg::context::Scratch;
use crate::pg::value::{Params, Tid};
use crate::pg::{spi, unguarded};

/// An insert of many rows writes about this much at a time, as COPY does.
const BATCH_BYTES: usize = 64 << 10;

type Slot = *mut pg_sys::TupleTableSlot;

#[derive(Clone, Copy)]
pub struct Direct<'a> {
    table: &'a OpenTable,
    indexes: &'a Indexes,
}

impl OpenTable {
    /// `None` unless the table [is as installed](OpenTable::is_as_installed).
    pub fn direct(&self) -> Option<Direct<'_>> {
        self.shape.indexes.as_ref().map(|indexes| Direct { table: self, indexes })
    }
}

impl Direct<'_> {
    /// Adds the rows that `rows` passes to its argument. They have the first of the `columns`, and
    /// `shared` has the rest for all of them. The table's other columns are NULL.
    pub fn insert(
        self,
        columns: &'static Columns,
        shared: Params,
        rows: impl FnOnce(&mut dyn FnMut(Params)),
    ) {
        let places = self.table.shape.places(columns);
        let (places, shared_places) = places.split_at(places.len() - shared.len());
        let mut fields = Fields::all_null(self.table.shape.width());
        self.set(&mut fields, shared_places, shared);
        // SAFETY: the current memory context outlives this call.
        let (mut memory, mut batch, mut bytes) = (unsafe { Scratch::new() }, Vec::new(), 0);
        rows(&mut |row| {
            // SAFETY: the tuple and its slot lie in `memory`, until they have been stored.
            unsafe {
                memory.context().allocating(|| {
                    self.set(&mut fields, places, row);
                    let tuple = self.form(&mut fields);
                    bytes += (*tuple).t_len as usize;
                    batch.push(self.slot_of(tuple));
                });
                if bytes >= BATCH_BYTES {
                    self.store(&mut batch, &memory);
                    memory.reset();
                    bytes = 0;
                }
            }
        });
        // SAFETY: as above.
        unsafe { self.store(&mut batch, &memory) };
    }

    /// Sets columns of a version that this transaction has locked, and returns where the new one is.
    /// `None` if the old one is no longer current.
    pub fn update(self, old: &Tuple, columns: &'static Columns, row: Params) -> Option<Tid> {
        let places = self.table.shape.places(columns);
        let mut fields = old.fields().copy();
        let (mut place, command) = (self.place_of(old), self.begin(CMD_UPDATE));
        // SAFETY: the old values point into the pinned page, and the pin ensures a tuple at `place`.
        // `heap_update` marks the new tuple if it is heap-only, and gives it its place.
        self.indexes.briefly(|| unsafe {
            self.set(&mut fields, &places, row);
            let new = self.form(&mut fields);
            let (relation, mut failure) = (self.table.relation, pg_sys::TM_FailureData::default());
            #[rustfmt::skip]
            let outcome = pg_sys::heap_update(
                relation, &mut place, new, command, null_mut(), true, &mut failure, &mut 0,
                #[cfg(not(feature = "pg15"))] &mut 0,
            );
            let is_heap_only =
                u32::from((*(*new).t_data).t_infomask2) & pg_sys::HEAP_ONLY_TUPLE != 0;
            if outcome == TM_Ok && !is_heap_only {
                // A value that is passed by reference counts as changed.
                let differs = |&&it: &&usize| fields.values[it] != old.fields().values[it];
                let changed: Vec<i16> =
                    places.iter().filter(differs).map(|&it| it as i16 + 1).collect();
                self.add_entries(self.slot_of(new), Some(&changed));
            }
            self.count(outcome).then(|| Tid((*new).t_self))
        })
    }

    /// Deletes a version that this transaction has locked. False if it is no longer current.
    pub fn delete(self, old: &Tuple) -> bool {
        self.count(self.heap_delete(old, true))
    }

    /// Deletes a version, unless another transaction holds it or it is no longer current.
    pub fn try_delete(self, old: &Tuple) -> bool {
        match self.heap_delete(old, false) {
            // The holder may be this transaction.
            TM_Result::TM_BeingModified => {
                old.lock(LockTupleExclusive, LockWaitSkip) && self.delete(old)
            }
            outcome => self.count(outcome),
        }
    }

    /// Returns the command to write as.
    fn begin(self, kind: pg_sys::CmdType::Type) -> pg_sys::CommandId {
        self.table.is_touched.set(true);
        let is_first = self.table.last_write.replace(Some(kind)) != Some(kind);
        // SAFETY: the table is open, and the first function takes a C string.
        unsafe {
            if pg_sys::XactReadOnly {
                pg_sys::PreventCommandIfReadOnly(c"a change of a job".as_ptr());
            }
            if is_first {
                pg_sys::CheckCmdReplicaIdentity(self.table.relation, kind);
            }
            unguarded::GetCurrentCommandId(true)
        }
    }

    fn count(self, outcome: TM_Result::Type) -> bool {
        spi::count_changed(u64::from(outcome == TM_Ok));
        outcome == TM_Ok
    }

    fn place_of(self, tuple: &Tuple) -> pg_sys::ItemPointerData {
        assert!(tuple.table.relation == self.table.relation, "the row is another table's");
        tuple.header.t_self
    }

    fn heap_delete(self, old: &Tuple, waits: bool) -> TM_Result::Type {
        let (mut place, command) = (self.place_of(old), self.begin(CMD_DELETE));
        let (relation, mut failure) = (self.table.relation, pg_sys::TM_FailureData::default());
        // SAFETY: the pin ensures a tuple at that place.
        self.indexes.briefly(|| unsafe {
            pg_sys::heap_delete(
                relation,
                &mut place,
                command,
                null_mut(),
                waits,
                &mut failure,
                false,
            )
        })
    }

    /// Puts the `row` in its `places`. What needs memory gets it in the current memory context.
    fn set(self, fields: &mut Fields, places: &[usize], row: Params) {
        assert_eq!(places.len(), row.len(), "a value for each column");
        for (&place, value) in places.iter().zip(row) {
            let datum = value.datum_as(self.table.shape.types[place]);
            fields.set(
                place,
                datum.unwrap_or_else(|| {
                    Error::version_mismatch("A column has another type.").raise()
                }),
            );
        }
    }

    /// # Safety
    /// The values are alive and of the table's types, and there is one for each column.
    unsafe fn form(self, Fields { values, nulls }: &mut Fields) -> pg_sys::HeapTuple {
        let (not_null, nulls) = (&self.table.shape.not_null, nulls.as_mut_slice());
        assert!(not_null.iter().all(|&place| !nulls[place]), "a column must not be NULL");
        // SAFETY: the caller's promise.
        unsafe {
            pg_sys::heap_form_tuple(
                self.indexes.descriptor,
                values.as_mut_ptr(),
                nulls.as_mut_ptr(),
            )
        }
    }

    /// The slot holds nothing but memory, so it need not be dropped.
    ///
    /// # Safety
    /// The tuple is of this table, and was allocated in the current memory context.
    unsafe fn slot_of(self, tuple: pg_sys::HeapTuple) -> Slot {
        // SAFETY: the caller's promise. A slot that owns its tuple is not asked to copy it.
        unsafe {
            let operations = &raw const pg_sys::TTSOpsHeapTuple;
            let slot = pg_sys::MakeSingleTupleTableSlot(self.indexes.descriptor, operations);
            pg_sys::ExecStoreHeapTuple(tuple, slot, true)
        }
    }

    /// Inserts the batch, and empties it.
    ///
    /// # Safety
    /// Its slots come from [`Direct::slot_of`], and are alive.
    unsafe fn store(self, batch: &mut Vec<Slot>, memory: &Scratch) {
        let (relation, command) = (self.table.relation, self.begin(CMD_INSERT));
        // SAFETY: the caller's promise. Both functions give each row its place.
        unsafe {
            memory.context().allocating(|| match batch[..] {
                [] => {}
                [slot] => {
                    let tuple = (*slot.cast::<pg_sys::HeapTupleTableSlot>()).tuple;
                    pg_sys::heap_insert(relation, tuple, command, 0, null_mut());
                    (*slot).tts_tid = (*tuple).t_self;
                }
                _ => {
                    let (slots, count) = (batch.as_mut_ptr(), batch.len() as _);
                    pg_sys::heap_multi_insert(relation, slots, count, command, 0, null_mut());
                }
            });
            spi::count_changed(batch.len() as u64);
            self.indexes.briefly(|| batch.drain(..).for_each(|slot| self.add_entries(slot, None)));
        }
    }

    /// # Safety
    /// The slot holds a row that was just written to this table, with its place.
    unsafe fn add_entries(self, slot: Slot, changed: Option<&[i16]>) {
        let table = (self.table.relation, &mut *self.table.indexes.borrow_mut());
        // SAFETY: the caller's promise.
        unsafe { self.indexes.add_entries(table, slot, changed) }
    }
}
