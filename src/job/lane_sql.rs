//! Conditions that let a statement use the index `job_lane`.

/// The predicate of the index.
pub const IN_A_LANE: &str = "shelf IN ('q', 'r', 's')";

/// The jobs in the lanes of the queue `$1`. The index has only the hash of its name.
pub fn in_queue() -> String {
    ["hashtext(queue) = hashtext($1) AND queue = $1 AND", IN_A_LANE].join(" ")
}

/// The jobs of the queue `$1` and the lane `$2, $3`, from the key `$4, $5` to the time `$6`.
pub fn in_span() -> String {
    in_queue() + " AND priority = $2 AND bucket = $3 AND (due_at, id) >= ($4, $5) AND due_at <= $6"
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::shelf::Shelf;
    use crate::pg::value::StoredAs;

    #[test]
    fn the_index_the_condition_and_the_shelves_agree() {
        assert!(include_str!("../../sql/install/10_tables.sql").contains(IN_A_LANE));
        for shelf in Shelf::all() {
            let letter = format!("'{}'", char::from(shelf.stored()));
            assert_eq!(IN_A_LANE.contains(&letter), shelf.is_in_a_lane(), "{letter}");
        }
    }
}
