//! The background worker: a launcher, its short visits to each database, and one file a chore.

mod buckets;
mod budget;
mod chore;
mod launcher;
mod leases;
pub mod retention;
pub mod schedules;
mod sleepers;
mod sweep;
mod timers;
mod visit;

pub use chore::maintain;
pub use launcher::register;
