//! What a job must be like to be found.

use crate::job::{LEASE_EXPIRED, State};
use crate::pg::value::Value;
use crate::scope::in_scope;
use crate::text::Text;

#[derive(Default)]
pub struct Filter {
    pub queue: Option<Text>,
    /// One of the names of [`State`].
    pub state: Option<&'static str>,
    pub group_key: Option<Text>,
    pub worker: Option<Text>,
    pub parent_id: Option<i64>,
    pub depends_on: Option<i64>,
    pub text: Option<Text>,
}

impl Filter {
    pub(super) fn values(&self) -> [&dyn Value; 7] {
        let Self { queue, state, group_key, worker, parent_id, depends_on, text } = self;
        [queue, state, group_key, worker, parent_id, depends_on, text]
    }

    /// Only a running job has a worker.
    pub(super) fn allows(&self, state: State) -> bool {
        self.state.is_none_or(|name| name == state.name())
            && (self.worker.is_none() || state == State::Running)
    }
}

/// Whether a row of `job_state` matches, given [`Filter::values`] and then the caller's scope.
///
/// The text is looked for as it is, and as a JSON string would have it, with its quotes escaped.
pub(super) fn matches() -> String {
    let in_scope = in_scope("queue", 8);
    let (text, escaped) =
        ("(SELECT lower($7))", "(SELECT lower(substr(left(to_json($7)::text, -1), 2)))");
    format!(
        "CASE WHEN ($1 IS NULL OR queue = $1) AND ($2 IS NULL OR state = $2)
               AND ($3 IS NULL OR group_key = $3) AND ($4 IS NULL OR worker = $4 AND state = 'running')
               AND ($5 IS NULL OR parent_id = $5) AND ($6 IS NULL OR $6 = ANY (depends_on)) AND {in_scope}
         THEN $7 IS NULL
           OR strpos(lower(CASE WHEN lease_until IS NOT NULL AND state = 'ready' THEN '{LEASE_EXPIRED}'
                                ELSE errors -> -1 ->> 'error' END), {text}) > 0
           OR strpos(lower(payload::text), {text}) > 0
           OR {escaped} <> {text} AND strpos(lower(payload::text), {escaped}) > 0
         END"
    )
}
