//! PostgreSQL's functions that raise no error, for the paths that call them often. A few would if they
//! were misused: to let go of what is not held, or in a parallel worker, where none of our calls runs.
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
    fn GetCurrentCommandId(is_used: bool) -> pg_sys::CommandId;
    fn GetCurrentTimestamp() -> pg_sys::TimestampTz;
    fn GetCurrentTransactionNestLevel() -> c_int;
    fn GetCurrentTransactionStartTimestamp() -> pg_sys::TimestampTz;
    fn GetHeapamTableAmRoutine() -> *const pg_sys::TableAmRoutine;
    fn GetUserId() -> Oid;
    fn GetUserIdAndSecContext(user: *mut Oid, flags: *mut c_int);
    fn MemoryContextReset(context: pg_sys::MemoryContext);
    fn NewGUCNestLevel() -> c_int;
    fn ReleaseBuffer(buffer: pg_sys::Buffer);
    fn SetUserIdAndSecContext(user: Oid, flags: c_int);
    fn SPI_getargcount(plan: pg_sys::SPIPlanPtr) -> c_int;
    fn SPI_getargtypeid(plan: pg_sys::SPIPlanPtr, index: c_int) -> Oid;
}

#[cfg(not(test))]
unguarded! {
    fn LWLockHeldByMe(lock: *mut pg_sys::LWLock) -> bool;
    fn LWLockAcquire(lock: *mut pg_sys::LWLock, mode: pg_sys::LWLockMode::Type) -> bool;
    fn LWLockRelease(lock: *mut pg_sys::LWLock);
}
