//! A queue's pause, concurrency limits and rate limit. `admission` is the way in.

mod admission;
mod rate;
mod recount;
mod slot_cursor;
pub mod slots;
mod tally;
mod token_bucket;

pub use admission::Admission;
pub(super) use rate::RateLimit;
pub use recount::recount;
