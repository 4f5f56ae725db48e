//! Locking one version of a row, or seeing whether it could be.

use pgrx::pg_sys::{self, Oid, TM_Result};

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

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    /// It is the current one, and perhaps this transaction could lock it.
    Free,
    /// Another open transaction has locked, changed or deleted it.
    Held,
    /// Another open transaction has written it, or this one has changed or deleted it.
    Uncommitted,
    Dead,
}

/// A table whose rows can be locked.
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
        self.lock_by(row, pg_sys::LockWaitPolicy::LockWaitSkip)
    }

    /// The same, but it waits for a transaction that holds the row. False if that changes it.
    pub fn lock(&self, row: RowId) -> bool {
        self.lock_by(row, pg_sys::LockWaitPolicy::LockWaitBlock)
    }

    fn lock_by(&self, row: RowId, policy: pg_sys::LockWaitPolicy::Type) -> bool {
        // SAFETY: `heap_lock_tuple` takes on trust that there is a tuple at that place, which
        // `with_tuple` has checked. It returns with a pin of its own, whatever the outcome.
        let outcome = self.with_tuple(row, |tuple, _| unsafe {
            let mut buffer = 0;
            let outcome = pg_sys::heap_lock_tuple(
                self.0,
                tuple,
                pg_sys::GetCurrentCommandId(true),
                pg_sys::LockTupleMode::LockTupleNoKeyExclusive,
                policy,
                false,
                &mut buffer,
                &mut pg_sys::TM_FailureData::default(),
            );
            pg_sys::ReleaseBuffer(buffer);
            outcome
        });
        outcome == Some(TM_Result::TM_Ok)
    }

    /// How this version of the row stands at this moment. It locks nothing.
    pub fn version(&self, row: RowId) -> Version {
        // SAFETY: the tuple lies in the buffer, which is pinned, and locked while its header is read.
        let found = self.with_tuple(row, |tuple, buffer| unsafe {
            pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_SHARE as _);
            let command = pg_sys::GetCurrentCommandId(false);
            let outcome = pg_sys::HeapTupleSatisfiesUpdate(tuple, command, buffer);
            let flags = u32::from((*tuple.t_data).t_infomask);
            // A foreign key's lock is in nobody's way, and of several locks only such a one may be left.
            let is_in_the_way = outcome == TM_Result::TM_BeingModified
                && flags & pg_sys::HEAP_LOCK_MASK != pg_sys::HEAP_XMAX_KEYSHR_LOCK
                && flags & pg_sys::HEAP_XMAX_IS_MULTI == 0
                && !pg_sys::TransactionIdIsCurrentTransactionId(
                    (*tuple.t_data).t_choice.t_heap.t_xmax,
                );
            pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_UNLOCK as _);
            (outcome, is_in_the_way)
        });
        match found {
            Some((_, true)) => Version::Held,
            Some((TM_Result::TM_Ok | TM_Result::TM_BeingModified, _)) => Version::Free,
            Some((TM_Result::TM_Invisible | TM_Result::TM_SelfModified, _)) => Version::Uncommitted,
            _ => Version::Dead,
        }
    }

    /// Runs `work` with the tuple and its buffer, whose pin keeps the page from being pruned
    /// meanwhile. `None` if there is no tuple at that place.
    fn with_tuple<T>(
        &self,
        row: RowId,
        work: impl FnOnce(&mut pg_sys::HeapTupleData, pg_sys::Buffer) -> T,
    ) -> Option<T> {
        // SAFETY: the table is open.
        if row.table != unsafe { (*self.0).rd_id } {
            Error::wrong_state("a table that inherits from one of queue_ext's holds rows")
                .hint("Detach it with ALTER TABLE ... NO INHERIT.")
                .raise();
        }
        // To the buffer manager, the highest block number means "add a page".
        if pgrx::itemptr::item_pointer_get_both(row.tid.0).0 == pg_sys::InvalidBlockNumber {
            return None;
        }
        let mut tuple = pg_sys::HeapTupleData { t_self: row.tid.0, ..Default::default() };
        // SAFETY: `heap_fetch` checks the place, and pins the buffer if it returns true. After an
        // error the abort releases the pin.
        unsafe {
            let (any, mut buffer) = (&raw mut pg_sys::SnapshotAnyData, 0);
            pg_sys::heap_fetch(self.0, any, &mut tuple, &mut buffer, false).then(|| {
                let result = work(&mut tuple, buffer);
                pg_sys::ReleaseBuffer(buffer);
                result
            })
        }
    }
}
