//! Dependencies: an edge for each job that a blocked job still waits for.
//!
//! A commit that finishes jobs holds the lock `finishing` shared, and one that adds edges holds it
//! exclusively, so one of the two sees the other. Edges are deleted only under the lock `edges`,
//! so exactly one commit sees a job's last edge go. Both locks are the whole database's, so a commit
//! deals with a bounded number of edges, and leaves the rest to later ones.

mod early;
mod edges;
mod graph;

pub use early::release_early;
pub use edges::{first_outside, has_dependents, unmet};
pub use graph::{lock_if_none, settle};
