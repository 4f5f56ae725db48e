//! The functions that `sql/pgmq/` declares. Where they differ from ours in what they accept or in
//! their errors, that is pgmq's behaviour. One of these may stand for several of pgmq's forms, and tells
//! them apart by the types of its arguments.

mod args;
mod finishing;
mod queues;
mod reading;
mod sending;
