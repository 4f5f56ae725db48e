//! All that this transaction has yet to tell others, as one value that follows its savepoints.
//!
//! - `hints`: what shared memory learns once the transaction has ended
//! - `commit_work`: the groups, dependencies and dedupe keys to settle just before it commits
//! - `looks`, `looking`: how much of that it has settled already, for its own claims
//! - `own_keys`: the jobs that only its own claims know of so far
//! - `scan`, `wait`: a claim's scan and a call's wait, which an abort must end
//! - `end`, `prepared`: what each kind of ending does with all that

pub mod commit_work;
pub mod end;
mod hints;
pub mod id_set;
mod looking;
mod looks;
mod own_keys;
pub mod prepared;
mod savepoints;
pub mod scan;
mod slot_hints;
mod small_map;
mod transaction;
pub mod wait;

pub use savepoints::Merge;
pub use transaction::{Transaction, Uncommitted, with};
