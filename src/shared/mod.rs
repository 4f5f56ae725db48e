//! Shared memory: floors, waiters, counters and the background worker's deadlines.
//!
//! Everything here is a hint. The tables are the truth, and without preload none of this exists.
//! The structures are plain data, tested without a server; one lock guards them all.

pub mod cache;
mod census;
pub mod counts;
pub mod databases;
pub mod group_floors;
mod hash_table;
pub mod in_doubt;
pub mod inline_text;
pub mod lane;
mod lane_tree;
mod list;
mod memory;
pub mod queue_key;
pub mod registry;
pub mod reserves;
pub mod slot_floors;
pub mod spans;
pub mod tallies;
pub mod waiters;
pub mod walks;

pub use memory::{Memory, exists, request, with, with_database};
