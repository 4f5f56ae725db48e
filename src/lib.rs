//! queue_ext: a job queue inside PostgreSQL. `docs/design.md` explains how it works.
//!
//! To follow a job, read `store/push.rs`, `store/claim.rs` and `store/ack.rs`.
//!
//! Dependencies point one way:
//!
//! - `api`: the SQL functions, which check their arguments and shape their results
//! - `worker`: the background worker and its chores
//! - `store`: the operations on the tables, one a file, each with its SQL
//! - `shared`: hints in shared memory
//! - `pg`: safe wrappers over PostgreSQL
//!
//! The other modules are plain logic.

#![deny(unsafe_code)]

mod api;
mod backoff;
mod config;
mod cron;
mod error;
mod id_set;
mod pg;
mod receipt;
mod savepoints;
mod shared;
mod store;
#[cfg(test)]
mod test_random;
mod text;
mod time;
mod token_bucket;
mod transaction;
mod worker;

use pgrx::{extension_sql_file, pg_guard};

pgrx::pg_module_magic!(name, version);

// The install script is these files in order, for `cargo pgrx` as for `make`.
extension_sql_file!("../sql/install/10_tables.sql", name = "tables");
extension_sql_file!(
    "../sql/install/20_private_functions.sql",
    name = "private",
    requires = ["tables"]
);
extension_sql_file!("../sql/install/30_functions.sql", name = "functions", requires = ["private"]);
extension_sql_file!("../sql/install/40_views.sql", name = "views", requires = ["functions"]);
extension_sql_file!("../sql/install/50_rights.sql", name = "rights", requires = ["views"]);

#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    config::define();
    pg::xact::on_event(transaction::on_event);
    pg::catalog::on_change(store::tables::on_change);
    pg::spi::before_each_statement(store::tables::lock);
    if pg::shmem::is_preloading() {
        shared::request();
        worker::register();
    }
}
