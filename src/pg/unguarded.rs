//! PostgreSQL's functions that never raise an error, for the paths that call them often.
//!
//! The guard that pgrx puts around each call takes a hundred instructions, and these take about ten.

use std::ffi::c_int;

use pgrx::pg_sys::{self, Oid};

/// Each declaration is checked against pgrx's own.
macro_rules! unguarded {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        unsafe extern "C" {
            $(pub(super) fn $name($($argument: $type),*) $(-> $result)?;)*
        }
        $(const _: unsafe fn($($type),*) $(-> $result)? = pg_sys::$name;)*
    };
}

unguarded! {
    fn GetActiveSnapshot() -> pg_sys::Snapshot;
    fn GetCurrentTimestamp() -> pg_sys::TimestampTz;
    fn GetCurrentTransactionNestLevel() -> c_int;
    fn GetHeapamTableAmRoutine() -> *const pg_sys::TableAmRoutine;
    fn GetUserId() -> Oid;
    fn GetUserIdAndSecContext(user: *mut Oid, flags: *mut c_int);
    fn NewGUCNestLevel() -> c_int;
    fn SetUserIdAndSecContext(user: Oid, flags: c_int);
    fn SPI_getargcount(plan: pg_sys::SPIPlanPtr) -> c_int;
    fn SPI_getargtypeid(plan: pg_sys::SPIPlanPtr, index: c_int) -> Oid;
}

// The last two raise one only if 200 such locks are held already, or if this one is not.
#[cfg(not(test))]
unguarded! {
    fn LWLockHeldByMe(lock: *mut pg_sys::LWLock) -> bool;
    fn LWLockAcquire(lock: *mut pg_sys::LWLock, mode: pg_sys::LWLockMode::Type) -> bool;
    fn LWLockRelease(lock: *mut pg_sys::LWLock);
}
