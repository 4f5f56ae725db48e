//! The operations on the tables.
//!
//! Push, claim and ack each have a statement of their own for speed. Every other change locks a
//! [`job::Job`], decides in Rust, and writes it back through `job::replace` or `finish`, which
//! keep shared memory and the work left for the commit in step.

pub mod ack;
pub mod admission;
pub mod cancel;
pub mod claim;
pub mod configure;
mod dedupe;
pub mod depth;
pub mod extend;
pub mod fail;
mod finish;
pub mod job;
mod lanes;
pub mod leases;
pub mod lock;
pub mod push;
mod rate;
pub mod release;
pub mod remove;
pub mod result;
pub mod retry;
pub mod schedule;
pub mod settings;
pub mod settle;
pub mod slots;
mod stride;
pub mod tables;
