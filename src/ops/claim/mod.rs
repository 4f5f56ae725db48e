//! Claiming jobs: scan the queue's lanes in order, and lock and lease what is due.

mod batch;
mod candidate;
mod chosen;
mod lane_scan;
mod lanes;
mod queues;
mod request;
mod scan_window;

pub use candidate::Candidate;
pub use chosen::{Chosen, claim_chosen};
pub use queues::claim;
pub use request::{Claimed, Filter, Request};
