//! The functions and views of 0.1.0 whose rights later ones follow: see `rights`.

use std::ffi::CStr;

use pgrx::pg_sys::{
    BOOLOID as BOOLEAN, INT4OID as INT, INT8ARRAYOID as BIGINTS, INT8OID as BIGINT,
    INTERVALOID as INTERVAL, JSONBOID as JSONB, Oid, TEXTARRAYOID as TEXTS, TEXTOID as TEXT,
    TIMESTAMPTZOID as TIME,
};

use super::grants::Part::{self, Admin, Pushing, Results, Working};

/// The argument types tell it from a user's function of the same name.
pub struct Released {
    pub(super) name: &'static CStr,
    pub(super) arguments: &'static [Oid],
    pub(super) part: Part,
}

const fn function(part: Part, name: &'static CStr, arguments: &'static [Oid]) -> Released {
    Released { name, arguments, part }
}

pub const QUEUE_PUSH: Released = function(
    Pushing,
    c"queue_push",
    &[JSONB, TEXT, INT, TIME, INTERVAL, INT, TEXT, BIGINT, TEXT, TEXT, TEXT, BIGINTS],
);
pub const QUEUE_CLAIM: Released =
    function(Working, c"queue_claim", &[TEXT, BIGINT, TEXT, INTERVAL, INTERVAL, TEXTS]);
pub const QUEUE_ACK_MANY: Released = function(Working, c"queue_ack_many", &[TEXTS, TEXT]);
pub const QUEUE_EXTEND: Released = function(Working, c"queue_extend", &[TEXT, INTERVAL]);
pub const QUEUE_RELEASE: Released = function(Working, c"queue_release", &[TEXT, INTERVAL]);
pub const QUEUE_RESULT: Released = function(Results, c"queue_result", &[BIGINT, INTERVAL]);
pub const QUEUE_RETRY: Released = function(Admin, c"queue_retry", &[BIGINT]);
pub const QUEUE_CANCEL: Released = function(Admin, c"queue_cancel", &[BIGINT]);
pub const QUEUE_DELETE: Released = function(Admin, c"queue_delete", &[BIGINT]);
#[rustfmt::skip]
pub const QUEUE_CONFIGURE: Released = function(Admin, c"queue_configure", &[
    TEXT, INTERVAL, INT, INTERVAL, INTERVAL, INT, INTERVAL, INTERVAL, INTERVAL, INTERVAL, INT, INT,
    INT, TEXT, INT, INTERVAL, TEXTS,
]);
pub const QUEUE_SCHEDULE: Released =
    function(Admin, c"queue_schedule", &[TEXT, TEXT, JSONB, TEXT, TEXT, INT, BOOLEAN]);
pub(super) const SETTLE: Released = function(Admin, c"settle", &[]);

/// The view whose privileges decide who sees what in `view`.
pub(super) fn view_followed_by(view: &[u8]) -> &[u8] {
    match view {
        b"queue_stats" | b"queue_counters" | b"queue_workers" | b"queue_settings"
        | b"queue_schedules" => view,
        _ => b"queue_jobs",
    }
}
