//! The table `spared`: the dependencies that retention keeps for a tolerant job, so that it can read
//! how they ended. A job has its rows from its push or its revival until it finishes.

use crate::pg::extension::Table;
use crate::pg::spi::Snapshot::{Dirty, Latest};
use crate::pg::spi::statements;
use crate::pg::table::{Lookup, lookups};

lookups! {
    BY_DEPENDENCY = Spared("needs") => "ctid";
}

statements! {
    INSERT = "
        INSERT INTO queue_ext.spared (needs, job)
        SELECT DISTINCT unnest(depends_on), id FROM queue_ext.job WHERE id = ANY ($1)";
    DELETE = "DELETE FROM queue_ext.spared WHERE job = ANY ($1)";
}

/// A push that has yet to commit counts.
pub fn contains(id: i64) -> bool {
    !Table::Spared.relation().has_no_pages() && BY_DEPENDENCY.finds_any(Dirty, id..=id)
}

/// Spares what these stored jobs depend on.
pub(super) fn add_for(jobs: Vec<i64>) {
    if !jobs.is_empty() {
        INSERT.run(Latest, &[&jobs]);
    }
}

pub(super) fn remove_for(jobs: Vec<i64>) {
    if !jobs.is_empty() {
        DELETE.run(Latest, &[&jobs]);
    }
}
