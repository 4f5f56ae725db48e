//! Safe wrappers over PostgreSQL's C interface, and the only place with `unsafe`.
//!
//! Two facts hold for every block here. A backend has one thread, so PostgreSQL's globals can be
//! read and written freely. And pgrx turns an ERROR inside a `pg_sys` function into a panic, which
//! unwinds Rust's frames and becomes an ERROR again at the guard where PostgreSQL called us. A
//! FATAL does not unwind: whatever must be undone then is undone by the abort callback.
//!
//! Two rules are left to the callers, as they are in C. What reads a catalog, takes a lock or runs
//! a statement is called in a transaction, and so not from `_PG_init` or once a commit or an abort
//! has happened. And nothing here is called while a lock on shared memory is held.

#![allow(unsafe_code)]

mod acl;
pub mod array;
mod asked_for;
pub mod bgworker;
pub mod call;
pub mod catalog;
pub mod clock;
pub mod context;
pub mod database;
pub mod deadlock;
mod defaults;
pub mod extension;
pub mod grants;
pub mod guc;
mod hashed_index;
pub mod json_node;
pub mod latch;
pub mod lock;
pub mod locked;
pub mod plan;
pub mod plan_hook;
mod plan_nodes;
mod plan_reader;
pub mod planner;
mod receiver;
pub mod record;
pub mod released;
pub mod rights;
pub mod row;
pub mod sequence;
pub mod setting;
pub mod shareable;
pub mod shmem;
pub mod spi;
pub mod statistics;
pub mod support;
pub mod table;
pub mod time_zone;
pub mod trigger;
mod unguarded;
mod user;
pub mod value;
pub mod varlena;
pub mod view_filter;
pub mod xact;

/// Not for secrets. Unlike `random()`, `setseed()` has no effect on it.
pub fn random() -> u64 {
    unsafe extern "C" {
        static mut pg_global_prng_state: [u64; 2];
        fn pg_prng_uint64(state: *mut [u64; 2]) -> u64;
    }
    // SAFETY: the state is seeded when a process starts, and the function raises no error.
    unsafe { pg_prng_uint64(&raw mut pg_global_prng_state) }
}
