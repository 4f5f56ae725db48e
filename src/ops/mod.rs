//! What a caller does, with its arguments already checked.

pub mod ack;
pub mod admin;
mod backoff;
pub mod claim;
pub mod configure;
pub mod cron;
pub mod inspect;
pub mod push;
pub mod report;
pub mod schedule;
