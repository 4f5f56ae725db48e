//! The clocks, and the calendar as the server knows it.

use std::ffi::CStr;
use std::time::Duration;

use pgrx::pg_sys::{self, Datum};

use super::unguarded;
use super::value::Encode;
use crate::time::{Interval, Time};

pub fn now() -> Time {
    // SAFETY: only reads the system's clock.
    Time(unsafe { unguarded::GetCurrentTimestamp() })
}

/// A reading of the monotonic clock that can be stored in a table, as an `Instant` cannot.
#[derive(Clone, Copy)]
pub struct Uptime {
    /// When the server started. Readings from another run, or another machine, do not compare.
    pub server_start: Time,
    pub micros: i64,
}

impl Uptime {
    pub fn now() -> Self {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call only fills `time`, and the global is set once by the postmaster.
        let server_start = unsafe {
            libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
            Time(pg_sys::PgStartTime)
        };
        let since_boot = Duration::new(time.tv_sec as u64, time.tv_nsec as u32);
        Self { server_start, micros: since_boot.as_micros() as i64 }
    }

    /// `None` if `earlier` is from another run of the server.
    pub fn since(self, earlier: Self) -> Option<Duration> {
        (self.server_start == earlier.server_start)
            .then(|| Time(self.micros).since(Time(earlier.micros)))
    }
}

/// Calls a built-in function that returns a timestamp.
///
/// # Safety
/// The arguments are of the function's types.
unsafe fn call(
    function: unsafe fn(pg_sys::FunctionCallInfo) -> Datum,
    arguments: &[Option<Datum>],
) -> Time {
    // SAFETY: the caller's promise.
    let result = unsafe { pgrx::direct_function_call_as_datum(function, arguments) };
    Time(result.expect("a timestamp").value() as i64)
}

/// `time + interval`, with months and days as the calendar has them.
pub fn after(time: Time, interval: Interval) -> Time {
    if interval.months == 0 && interval.days == 0 {
        return time + interval.duration();
    }
    // SAFETY: the operator's function takes these two types.
    unsafe { call(pg_sys::timestamptz_pl_interval, &[time.encode(), interval.encode()]) }
}

/// `text::timestamptz`
pub fn parse(text: &CStr) -> Time {
    // SAFETY: an input function takes a C string, an unused OID and a type modifier.
    unsafe {
        call(
            pg_sys::timestamptz_in,
            &[Some(text.as_ptr().into()), Some(Datum::null()), (-1i32).encode()],
        )
    }
}
