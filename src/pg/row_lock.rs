//! Locking a row without waiting.

use pgrx::pg_sys::{self, Oid};

use super::catalog::{self, Relation};
use super::row::{FromRow, Row};
use super::value::Tid;
use crate::error::Error;

/// One version of one row. A statement selects it as `tableoid, ctid`.
#[derive(Clone, Copy)]
pub struct RowId {
    table: Oid,
    pub tid: Tid,
}

#[cfg(test)]
impl RowId {
    /// Unit tests have no table.
    pub fn for_test() -> Self {
        Self { table: Oid::INVALID, tid: Tid(Default::default()) }
    }
}

impl FromRow<'_> for RowId {
    fn from_row(row: &Row) -> Self {
        Self { table: row.get(), tid: row.get() }
    }
}

/// A table whose rows can be locked without waiting.
pub struct RowLocker(pg_sys::Relation);

impl RowLocker {
    pub fn with<T>(table: Relation, work: impl FnOnce(&Self) -> T) -> T {
        // SAFETY: the table stays open during `work`. After an error the abort closes it.
        unsafe {
            let locker = Self(pg_sys::table_open(table.0, pg_sys::RowExclusiveLock as _));
            let is_heap = (*locker.0).rd_tableam == pg_sys::GetHeapamTableAmRoutine();
            assert!(is_heap, "the tables of queue_ext must use the heap access method");
            let result = work(&locker);
            pg_sys::table_close(locker.0, pg_sys::NoLock as _);
            result
        }
    }

    /// As [`Relation::may_refuse_changes`], without opening the table again.
    pub fn may_refuse_changes(&self, own_indexes: usize) -> bool {
        // SAFETY: the table is open.
        unsafe { catalog::may_refuse_changes(self.0, own_indexes) }
    }

    /// `FOR NO KEY UPDATE SKIP LOCKED` for one row version. False if another transaction holds
    /// the row, or if this version is no longer the current one.
    ///
    /// The SQL clause follows a row that was updated since the snapshot, and keeps the new
    /// version's lock even if that no longer matches. This locks the version seen or nothing.
    pub fn try_lock(&self, row: RowId) -> bool {
        // SAFETY: the table is open.
        if row.table != unsafe { (*self.0).rd_id } {
            Error::wrong_state("a table that inherits from one of queue_ext's holds rows")
                .hint("Detach it with ALTER TABLE ... NO INHERIT.")
                .raise();
        }
        let mut tuple = pg_sys::HeapTupleData { t_self: row.tid.0, ..Default::default() };
        // To the buffer manager, the highest block number means "add a page".
        if pgrx::itemptr::item_pointer_get_both(row.tid.0).0 == pg_sys::InvalidBlockNumber {
            return false;
        }
        let (mut checked, mut locked) = (0, 0);
        // SAFETY: `heap_lock_tuple` takes on trust that there is a tuple at that place, so
        // `heap_fetch` checks it first, and its pin keeps the page from being pruned meanwhile.
        // `heap_lock_tuple` returns with a pin of its own, whatever the outcome.
        unsafe {
            let any = &raw mut pg_sys::SnapshotAnyData;
            if !pg_sys::heap_fetch(self.0, any, &mut tuple, &mut checked, false) {
                return false;
            }
            let outcome = pg_sys::heap_lock_tuple(
                self.0,
                &mut tuple,
                pg_sys::GetCurrentCommandId(true),
                pg_sys::LockTupleMode::LockTupleNoKeyExclusive,
                pg_sys::LockWaitPolicy::LockWaitSkip,
                false,
                &mut locked,
                &mut pg_sys::TM_FailureData::default(),
            );
            pg_sys::ReleaseBuffer(locked);
            pg_sys::ReleaseBuffer(checked);
            outcome == pg_sys::TM_Result::TM_Ok
        }
    }
}
