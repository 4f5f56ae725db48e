//! What a planner support function returns.

use pgrx::pg_sys::{self, Datum, Node, Oid};

use super::value::{Encode, SqlType, sql_types};

pub struct Answer(pub(super) *mut Node);

impl Answer {
    /// The planner is to do as it would without the support function.
    pub const NONE: Self = Self(std::ptr::null_mut());
}

sql_types! {
    Answer => INTERNALOID,
}

unsafe impl Encode for Answer {
    fn encode(&self) -> Option<Datum> {
        Some(self.0.into())
    }
}
