//! The clocks, and the calendar as the server knows it.

use std::ffi::CString;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use pgrx::PgTryBuilder;
use pgrx::pg_sys::{self, Datum};

use super::context::Context;
use super::unguarded;
use super::value::{Decode, Encode};
use crate::error::{Error, Result};
use crate::time::{Interval, Time};

pub fn now() -> Time {
    // SAFETY: only reads the system's clock.
    Time(unsafe { unguarded::GetCurrentTimestamp() })
}

/// `now()` in SQL.
pub fn transaction_start() -> Time {
    // SAFETY: only reads a global.
    Time(unsafe { unguarded::GetCurrentTransactionStartTimestamp() })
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

/// `time + interval`, with months and days as the calendar has them.
pub fn after(time: Time, interval: Interval) -> Time {
    if interval.months == 0 && interval.days == 0 {
        return Time(time.0.saturating_add(interval.micros));
    }
    let (plus, arguments) = (pg_sys::timestamptz_pl_interval, [time.encode(), interval.encode()]);
    // SAFETY: the operator's function takes these two types.
    let sum = unsafe { pgrx::direct_function_call_as_datum(plus, &arguments) };
    Time(sum.expect("a timestamp").value() as i64)
}

/// `text::timestamptz`
pub fn parse(text: &[u8]) -> Result<Time> {
    // SAFETY: it is the type's input function.
    unsafe { input(pg_sys::timestamptz_in, text) }
}

/// `text::interval`
pub fn parse_interval(text: &[u8]) -> Result<Interval> {
    // SAFETY: it is the type's input function.
    unsafe { input(pg_sys::interval_in, text) }
}

/// Returns the error if the text is no such value, for the caller to raise in its own words.
///
/// # Safety
/// `function` is the input function of `T`.
unsafe fn input<T: for<'a> Decode<'a>>(
    function: unsafe fn(pg_sys::FunctionCallInfo) -> Datum,
    text: &[u8],
) -> Result<T> {
    let text = CString::new(text).expect("a text has no NUL");
    // SAFETY: an input function takes a C string, an unused OID and a type modifier. The value is
    // copied out of the current memory context at once.
    let parse = AssertUnwindSafe(|| unsafe {
        let arguments = [Some(text.as_ptr().into()), Some(Datum::null()), (-1i32).encode()];
        let datum = pgrx::direct_function_call_as_datum(function, &arguments);
        Ok(T::decode(datum.expect("a value"), Context::current()))
    });
    PgTryBuilder::new(parse)
        .catch_others(|caught| match Error::from(&caught) {
            error if error.is_about_data() => Err(error),
            _ => caught.rethrow(),
        })
        .execute()
}
