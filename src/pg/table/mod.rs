//! Reaching one of our tables without a statement: locking a row, reading it, and writing it.
//!
//! Starting the executor costs several times as much as writing a row. So where a table is exactly
//! as the install script made it, [`Direct`] writes through the access methods. It fires no trigger
//! and checks no constraint, and a table that has gained one offers no `Direct`.

mod direct;
mod indexes;
mod open;
mod row_lock;
mod shape;
mod tuple;

pub use direct::Direct;
pub use open::OpenTable;
pub use row_lock::Version;
pub use shape::{Columns, watch_for_changes};
pub use tuple::{RowId, Tuple};
