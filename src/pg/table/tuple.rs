//! One version of a row, where it lies in its page.

use pgrx::pg_sys::{self, Datum, Oid};
use smallvec::{SmallVec, smallvec};

use super::open::OpenTable;
use super::shape::{Columns, INLINE_FIELDS};
use crate::error::Error;
use crate::pg::context::Context;
use crate::pg::row::{FromRow, Row};
use crate::pg::unguarded;
use crate::pg::value::Tid;

const READ_MODE: pg_sys::LOCKMODE = pg_sys::AccessShareLock as _;

/// Names one version of one row. A statement or a lookup selects it as `tableoid, ctid`, and leaves
/// a lock on the table, without which VACUUM could move the row or cut off its page. The call's
/// snapshot keeps another row from taking the place. So it is good until the call ends, or until the
/// savepoint in which it was read is rolled back.
#[derive(Clone, Copy)]
pub struct RowId {
    table: Oid,
    pub tid: Tid,
}

impl FromRow<'_> for RowId {
    fn from_row(row: &Row) -> Self {
        Self { table: row.get(), tid: row.get() }
    }
}

/// A version whose page is pinned, which keeps it from being pruned or moved.
pub struct Tuple<'a> {
    pub(super) table: &'a OpenTable,
    pub(super) header: pg_sys::HeapTupleData,
    pub(super) buffer: pg_sys::Buffer,
    fields: std::cell::OnceCell<Fields>,
}

/// A row taken apart.
pub(super) struct Fields {
    pub values: SmallVec<[Datum; INLINE_FIELDS]>,
    pub nulls: SmallVec<[bool; INLINE_FIELDS]>,
}

impl Fields {
    pub fn all_null(width: usize) -> Self {
        Self { values: smallvec![Datum::null(); width], nulls: smallvec![true; width] }
    }

    pub fn copy(&self) -> Self {
        Self {
            values: SmallVec::from_slice(&self.values),
            nulls: SmallVec::from_slice(&self.nulls),
        }
    }

    pub fn set(&mut self, place: usize, datum: Option<Datum>) {
        (self.values[place], self.nulls[place]) = (datum.unwrap_or(Datum::null()), datum.is_none());
    }
}

impl OpenTable {
    /// Runs `work` with that version, whether or not it is visible. `None` if there is no tuple at
    /// that place.
    pub fn at<T>(&self, row: RowId, work: impl FnOnce(&Tuple) -> T) -> Option<T> {
        // SAFETY: the table is open.
        if row.table != unsafe { (*self.relation).rd_id } {
            Error::wrong_state("a table that inherits from one of queue_ext's holds rows")
                .hint("Detach it with ALTER TABLE ... NO INHERIT.")
                .raise();
        }
        // SAFETY: the table is open.
        debug_assert!(
            unsafe { pg_sys::CheckRelationLockedByMe(self.relation, READ_MODE, false) },
            "a row's place has outlived its lock on the table"
        );
        // To the buffer manager, the highest block number means "add a page".
        if row.tid.page() == pg_sys::InvalidBlockNumber {
            return None;
        }
        // SAFETY: this snapshot is a constant.
        unsafe { self.fetch(row.tid, &raw mut pg_sys::SnapshotAnyData, work) }
    }

    /// Tries each guess at where a row is, for as long as the version there is one that a statement
    /// would see with `Snapshot::Latest`, and `visit` returns true. Any place will do as a guess.
    pub fn try_guesses(
        &self,
        guesses: impl Iterator<Item = Tid>,
        mut visit: impl FnMut(&Tuple) -> bool,
    ) {
        let mut guesses = guesses.peekable();
        if guesses.peek().is_some() {
            let fork = pg_sys::ForkNumber::MAIN_FORKNUM;
            // SAFETY: the table is open, and its lock keeps VACUUM from cutting off pages. The snapshot
            // stays registered while it is used. After an error the abort releases it.
            unsafe {
                let pages = pg_sys::RelationGetNumberOfBlocksInFork(self.relation, fork);
                pg_sys::CommandCounterIncrement();
                let latest = pg_sys::RegisterSnapshot(pg_sys::GetLatestSnapshot());
                guesses.all(|tid| {
                    pgrx::check_for_interrupts!();
                    tid.page() < pages && self.fetch(tid, latest, &mut visit) == Some(true)
                });
                pg_sys::UnregisterSnapshot(latest);
            }
        }
    }

    /// # Safety
    /// The snapshot is alive.
    unsafe fn fetch<T>(
        &self,
        tid: Tid,
        snapshot: pg_sys::Snapshot,
        work: impl FnOnce(&Tuple) -> T,
    ) -> Option<T> {
        let (mut header, mut buffer) =
            (pg_sys::HeapTupleData { t_self: tid.0, ..Default::default() }, 0);
        // SAFETY: `heap_fetch` checks the place, and pins the buffer if it returns true. After an
        // error the abort releases the pin.
        unsafe {
            pg_sys::heap_fetch(self.relation, snapshot, &mut header, &mut buffer, false).then(
                || {
                    let result = work(&Tuple::new(self, header, buffer));
                    unguarded::ReleaseBuffer(buffer);
                    result
                },
            )
        }
    }
}

impl<'a> Tuple<'a> {
    /// # Safety
    /// It is a tuple of that table in that buffer, which stays pinned for as long as this lives.
    pub(super) unsafe fn new(
        table: &'a OpenTable,
        header: pg_sys::HeapTupleData,
        buffer: pg_sys::Buffer,
    ) -> Self {
        Self { table, header, buffer, fields: Default::default() }
    }

    /// Reads these columns, as a statement's row would be read.
    pub fn read<T>(&self, columns: &'static Columns, read: impl FnOnce(&Row) -> T) -> T {
        let (shape, Fields { values, nulls }) = (&self.table.shape, self.fields());
        let places = shape.places(columns);
        // SAFETY: the values point into the pinned page or to `self`, and are of the table's types.
        // The current memory context outlives `read`.
        read(&unsafe { Row::new(&shape.types, values, nulls, Context::current()) }.picking(&places))
    }

    /// All its columns, and then `tableoid` and `ctid`.
    pub(super) fn fields(&self) -> &Fields {
        self.fields.get_or_init(|| {
            let shape = &self.table.shape;
            let (width, mut fields) = (shape.width(), Fields::all_null(shape.types.len()));
            // SAFETY: the table's lock keeps its columns as its shape has them. The function writes
            // a value for each, and does not change the tuple.
            unsafe {
                let (header, relation) = ((&raw const self.header).cast_mut(), self.table.relation);
                assert_eq!((*(*relation).rd_att).natts as usize, width);
                let (values, nulls) = (fields.values.as_mut_ptr(), fields.nulls.as_mut_ptr());
                pg_sys::heap_deform_tuple(header, (*relation).rd_att, values, nulls);
                fields.set(width, Some((*relation).rd_id.into()));
            }
            fields.set(width + 1, Some((&raw const self.header.t_self).into()));
            fields
        })
    }
}
