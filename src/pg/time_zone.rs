//! The server's time zones. An offset is in seconds ahead of UTC, and a time is a Unix time.

use std::ffi::CString;

use pgrx::{PgSqlErrorCode, PgTryBuilder, pg_sys};

use super::setting::with_setting;
use super::value::Encode;
use crate::time::Time;

/// A zone as `SET TimeZone` loads it. No setting of the session has a bearing on it.
#[derive(Clone, Copy)]
pub struct Rules(&'static pg_sys::pg_tz);

impl Rules {
    /// A zone of the time zone database, by its name in any case.
    pub fn named(name: &str) -> Option<Self> {
        // After a colon, PostgreSQL does not go on to read an unknown name as a POSIX rule.
        Self::named_or_posix(&format!(":{}", name.trim_start_matches(':')))
    }

    pub fn named_or_posix(text: &str) -> Option<Self> {
        let text = CString::new(text).ok()?;
        // SAFETY: takes a C string of any length. A zone is kept until the process ends.
        unsafe { pg_sys::pg_tzset(text.as_ptr()).as_ref() }.map(Self)
    }

    pub fn offset(self, time: i64) -> i64 {
        // SAFETY: the result is a static buffer, or NULL if the year does not fit.
        let local = unsafe { pg_sys::pg_localtime(&time, self.0).as_ref() };
        local.expect("a timestamp's year fits").tm_gmtoff as _
    }
}

/// The offset by `AT TIME ZONE`, which takes `text` for one of the session's abbreviations, or else
/// for a zone's name or a POSIX rule. Raises 22023 if it is none of them.
pub fn sql_offset(text: &[u8], time: i64) -> i64 {
    let arguments = [text.encode(), Time::from_unix(time).encode()];
    // SAFETY: the function takes these two types, and returns a timestamp.
    let local =
        unsafe { pgrx::direct_function_call_as_datum(pg_sys::timestamptz_zone, &arguments) };
    Time(local.expect("a timestamp").value() as i64).unix() - time
}

pub fn is_known_to_sql(text: &[u8]) -> bool {
    // The lookup takes no lock and holds nothing, so its error needs no rollback.
    PgTryBuilder::new(|| sql_offset(text, 0) < i64::MAX)
        .catch_when(PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE, |_| false)
        .execute()
}

/// Runs `work` with `TimeZone` set to GMT. From PostgreSQL 18 on, the abbreviations of the
/// session's zone come before those of `timezone_abbreviations`: in Shanghai, `CST` is China's.
pub fn without_session_zone<T>(work: impl FnOnce() -> T) -> T {
    with_setting(c"timezone", c"GMT", work)
}
