//! The errors for a query that is refused.

use crate::error::Error;
use crate::pg::plan::Function;

pub const CONDITION: &str = "another condition";
pub const JOIN: &str = "a join";
pub const LIMIT: &str = "LIMIT";

const HINT: &str = "Choose the rows first, as in queue_delete_many(ARRAY(SELECT id FROM queue_jobs WHERE ...)), \
                    or make the call in the select list of an outer query.";

pub fn refusal(function: Function, discarder: &str) -> Error {
    refusal_of(function, "part of a condition", discarder)
}

pub fn refusal_of(function: Function, place: &str, discarder: &str) -> Error {
    Error::unsupported(format!("{}() could run for rows that this query discards", function.name()))
        .detail(format!("The call is {place}, and {discarder} is applied after it."))
        .hint(HINT)
}

pub fn stops_early(function: Function) -> Error {
    Error::unsupported(format!("{}() would not run for all rows of this query", function.name()))
        .detail("The call is part of a condition, and min() or max() stops at the first row of an index.")
        .hint(HINT)
}
