//! Reaching one of our tables without a statement: finding a row, locking it, reading it, and writing it.
//!
//! Starting the executor costs several times as much as writing a row. So where a table is exactly
//! as the install script made it, [`Direct`] writes through the access methods. It fires no trigger
//! and checks no constraint, and a table that has gained one offers no `Direct`.

mod direct;
mod index_keys;
mod index_scan;
mod indexes;
mod key_index;
mod lookup;
mod open;
mod predicate;
mod row_lock;
mod shape;
mod tuple;

pub use direct::Direct;
pub use index_keys::{Next, scan_keys};
pub(crate) use lookup::lookups;
pub use lookup::{Lookup, among};
pub use open::OpenTable;
pub use row_lock::Version;
pub use shape::{Columns, watch_for_changes};
pub use tuple::{RowId, Tuple};
