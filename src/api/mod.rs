//! The functions that `sql/install/` declares: each checks its arguments, calls `ops`, and
//! shapes its result.

mod args;
pub mod changing_calls;
mod claiming;
mod health;
mod operating;
mod private;
mod producing;
mod scheduling;
mod waiting;
mod working;
