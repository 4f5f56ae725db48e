//! Locks on numbers, in PostgreSQL's own lock table.

use pgrx::pg_sys;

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
