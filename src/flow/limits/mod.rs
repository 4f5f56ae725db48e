//! A queue's pause, concurrency limits and rate limit. `admission` is the way in.

mod admission;
mod rate;
mod slot_cursor;
pub mod slots;
mod token_bucket;

pub use admission::Admission;
