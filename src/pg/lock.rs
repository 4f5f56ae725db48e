//! Locks on rows, and locks on numbers.

use pgrx::pg_sys;

use super::catalog::Relation;
use super::value::Tid;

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

    /// `FOR NO KEY UPDATE SKIP LOCKED` for one row version, which an MVCC snapshot showed
    /// during the statement that called us.
    ///
    /// The SQL clause follows a row that was updated since the snapshot, and keeps the new
    /// version's lock even if that no longer matches. This locks the version seen or nothing.
    pub fn try_lock(&self, tid: Tid) -> bool {
        let mut tuple = pg_sys::HeapTupleData { t_self: tid.0, ..Default::default() };
        let mut buffer = 0;
        // SAFETY: that statement's snapshot is older, and keeps the version from being pruned. Whatever the outcome,
        // the function returns with the buffer pinned.
        unsafe {
            let outcome = pg_sys::heap_lock_tuple(
                self.0,
                &mut tuple,
                pg_sys::GetCurrentCommandId(true),
                pg_sys::LockTupleMode::LockTupleNoKeyExclusive,
                pg_sys::LockWaitPolicy::LockWaitSkip,
                false,
                &mut buffer,
                &mut pg_sys::TM_FailureData::default(),
            );
            pg_sys::ReleaseBuffer(buffer);
            outcome == pg_sys::TM_Result::TM_Ok
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Shared,
    Exclusive,
}

/// A lock on a number in the current database. It lasts until the transaction ends, unless it is
/// released. `pg_locks` shows it as advisory, with an `objsubid` that users' locks never have.
#[derive(Clone, Copy)]
pub struct Lock {
    tag: pg_sys::LOCKTAG,
    mode: pg_sys::LOCKMODE,
}

impl Lock {
    pub fn new(kind: u8, number: u64, mode: Mode) -> Self {
        const FIRST_KIND: u16 = 0x5100;
        let tag = pg_sys::LOCKTAG {
            locktag_field1: super::catalog::current_database(),
            locktag_field2: (number >> 32) as u32,
            locktag_field3: number as u32,
            locktag_field4: FIRST_KIND + u16::from(kind),
            locktag_type: pg_sys::LockTagType::LOCKTAG_ADVISORY as u8,
            locktag_lockmethodid: pg_sys::USER_LOCKMETHOD as u8,
        };
        let mode = match mode {
            Mode::Shared => pg_sys::ShareLock,
            Mode::Exclusive => pg_sys::ExclusiveLock,
        };
        Self { tag, mode: mode as _ }
    }

    pub fn acquire(&self) {
        // SAFETY: in a transaction, whose end releases the lock.
        unsafe { pg_sys::LockAcquire(&self.tag, self.mode, false, false) };
    }

    pub fn try_acquire(&self) -> bool {
        // SAFETY: as in `acquire`.
        unsafe {
            pg_sys::LockAcquire(&self.tag, self.mode, false, true)
                != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
        }
    }

    pub fn release(&self) {
        // SAFETY: a lock that is not held only draws a warning.
        unsafe { pg_sys::LockRelease(&self.tag, self.mode, false) };
    }
}
