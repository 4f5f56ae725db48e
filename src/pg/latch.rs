//! Sleeping until another process calls.

use std::time::Duration;

use pgrx::pg_sys;

use super::shareable::Shareable;

/// A process's latch. It lies in shared memory, at the same address in every process.
#[derive(Clone, Copy, PartialEq)]
pub struct Latch(*mut pg_sys::Latch);

// SAFETY: it points into shared memory.
unsafe impl Shareable for Latch {}

impl Latch {
    pub fn mine() -> Self {
        // SAFETY: only backends and workers get here, and each has a PGPROC.
        Self(unsafe { &raw mut (*pg_sys::MyProc).procLatch })
    }

    /// Whether it has been woken, and has yet to notice.
    pub fn is_set(self) -> bool {
        // SAFETY: a PGPROC is never freed. PostgreSQL too reads this field without a lock.
        unsafe { (&raw const (*self.0).is_set).read_volatile() != 0 }
    }

    /// Wakes the process. If it has gone, this at worst wakes another for nothing.
    pub fn set(self) {
        // SAFETY: a PGPROC is never freed, and SetLatch raises no error.
        unsafe { pg_sys::SetLatch(self.0) }
    }
}

/// What a sleeping process shows in `pg_stat_activity.wait_event`.
#[derive(Clone, Copy)]
pub enum WaitEvent {
    Claim,
    Result,
    Launcher,
}

impl WaitEvent {
    #[cfg(any(feature = "pg15", feature = "pg16"))]
    fn number(self) -> u32 {
        pg_sys::PG_WAIT_EXTENSION
    }

    #[cfg(not(any(feature = "pg15", feature = "pg16")))]
    fn number(self) -> u32 {
        let name = match self {
            Self::Claim => c"QueueExtClaim",
            Self::Result => c"QueueExtResult",
            Self::Launcher => c"QueueExtLauncher",
        };
        // SAFETY: takes a C string, and returns the same number for the same name.
        unsafe { pg_sys::WaitEventExtensionNew(name.as_ptr()) }
    }
}

/// Sleeps until this process's latch is set, or for `timeout`. Obeys cancel and shutdown.
pub fn sleep(timeout: Duration, event: WaitEvent) {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    let millis = timeout.as_micros().div_ceil(1000).min(i32::MAX as u128);
    pgrx::check_for_interrupts!();
    // SAFETY: waits on and resets the process's own latch.
    unsafe {
        pg_sys::WaitLatch(pg_sys::MyLatch, events as _, millis as _, event.number());
        pg_sys::ResetLatch(pg_sys::MyLatch);
    }
    pgrx::check_for_interrupts!();
}

/// Whether the client has closed its connection, as far as the system can tell.
pub fn client_has_gone() -> bool {
    unsafe extern "C-unwind" {
        fn pq_check_connection() -> bool;
        fn WaitEventSetCanReportClosed() -> bool;
    }
    // SAFETY: the check needs a client's socket and a system that can report its end. The
    // boundary catches its errors.
    unsafe {
        !pg_sys::MyProcPort.is_null()
            && pg_sys::ffi::pg_guard_ffi_boundary(|| {
                WaitEventSetCanReportClosed() && !pq_check_connection()
            })
    }
}
