//! The functions of 0.1.0 whose rights later functions follow: see `rights`.

use std::ffi::CStr;

use pgrx::pg_sys::{
    INT4OID as INT, INT8ARRAYOID as BIGINTS, INT8OID as BIGINT, INTERVALOID as INTERVAL,
    JSONBOID as JSONB, Oid, TEXTARRAYOID as TEXTS, TEXTOID as TEXT, TIMESTAMPTZOID as TIME,
};

/// The argument types tell it from a user's function of the same name.
pub struct Released {
    pub(super) name: &'static CStr,
    pub(super) arguments: &'static [Oid],
}

const fn function(name: &'static CStr, arguments: &'static [Oid]) -> Released {
    Released { name, arguments }
}

pub const QUEUE_PUSH: Released = function(
    c"queue_push",
    &[JSONB, TEXT, INT, TIME, INTERVAL, INT, TEXT, BIGINT, TEXT, TEXT, TEXT, BIGINTS],
);
pub const QUEUE_CLAIM: Released =
    function(c"queue_claim", &[TEXT, BIGINT, TEXT, INTERVAL, INTERVAL, TEXTS]);
pub const QUEUE_ACK_MANY: Released = function(c"queue_ack_many", &[TEXTS, TEXT]);
pub const QUEUE_EXTEND: Released = function(c"queue_extend", &[TEXT, INTERVAL]);
pub const QUEUE_RELEASE: Released = function(c"queue_release", &[TEXT, INTERVAL]);
pub const QUEUE_RESULT: Released = function(c"queue_result", &[BIGINT, INTERVAL]);
pub const QUEUE_RETRY: Released = function(c"queue_retry", &[BIGINT]);
pub const QUEUE_CANCEL: Released = function(c"queue_cancel", &[BIGINT]);
pub const QUEUE_DELETE: Released = function(c"queue_delete", &[BIGINT]);
#[rustfmt::skip]
pub const QUEUE_CONFIGURE: Released = function(c"queue_configure", &[
    TEXT, INTERVAL, INT, INTERVAL, INTERVAL, INT, INTERVAL, INTERVAL, INTERVAL, INTERVAL, INT, INT,
    INT, TEXT, INT, INTERVAL, TEXTS,
]);
pub(super) const SETTLE: Released = function(c"settle", &[]);
