//! The worker's calls to the database.
//!
//! Each kind has a connection of its own, since a claim may sleep and a report may wait for a lock,
//! and neither must hold up a heartbeat. Any call may be repeated: a receipt counts once, and the
//! jobs of a claim whose answer was lost come back when their leases end.

mod claim;
mod fault;
mod heartbeat;
mod report;
mod session;

pub use claim::{Claim, Claimed, claim};
pub use fault::{Cause, Fault};
pub use heartbeat::{Status, heartbeat};
pub use report::report;
pub use session::Session;
