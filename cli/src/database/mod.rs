//! Connecting to PostgreSQL as psql does.
//!
//! A pooler may give each transaction another session. So callers keep no session state, and use
//! `query_typed` and its like, which prepare no named statement.

mod certificate;
mod connection;
mod conninfo;
mod errors;
mod extension;
mod passfile;
mod role;
mod server;
mod service;
mod settings;
mod socket;
mod target;
mod tls;

pub use connection::Connection;
pub use errors::describe;
pub use extension::Extension;
pub use target::Target;
