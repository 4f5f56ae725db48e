//! What the extension queue_ext_pgmq needs of the library: `sql/pgmq/` has the rest of it.
//!
//! A *message* is an unfinished job in a queue that `pgmq.create` has made. A read is a claim, and the
//! message is invisible while the job has a lease or is not due.

pub mod groups;
pub mod messages;
pub mod queues;
pub mod sending;
