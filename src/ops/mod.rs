//! What a caller does, with its arguments already checked.

pub mod ack;
pub mod admin;
pub mod claim;
pub mod configure;
pub mod configure_group;
pub mod cron;
pub mod find;
pub mod heartbeat;
pub mod inspect;
pub mod pgmq;
pub mod push;
pub mod push_each;
pub mod report;
pub mod schedule;
pub mod steps;
pub mod summary;
pub mod topics;
