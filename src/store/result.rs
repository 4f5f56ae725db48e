//! Reading how a job stands.

use super::job::{Job, columns};
use super::leases;
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Transaction, statements};
use crate::pg::value::{Json, LazyText};

statements! {
    RESULT = "SELECT", columns!(), ", result, errors -> -1 ->> 'error' FROM queue_ext.job WHERE id = $1";
}

pub struct Standing<'a> {
    pub state: &'static str,
    pub is_final: bool,
    pub result: Option<Json<'a>>,
    pub error: Option<&'a [u8]>,
}

pub fn read<T>(id: i64, mut use_it: impl FnMut(Standing) -> T) -> T {
    let found = RESULT.first(Transaction, &[&id], |row| {
        let job = Job::read(row);
        let (state, result) = (job.state(clock::now()), row.get());
        let error = match state {
            "ready" if job.has_lease() => Some(leases::LAPSED.as_bytes()),
            _ => row.get::<Option<LazyText>>().map(LazyText::bytes),
        };
        use_it(Standing { state, is_final: job.shelf.is_finished(), result, error })
    });
    found.unwrap_or_else(|| {
        use_it(Standing { state: "gone", is_final: true, result: None, error: None })
    })
}
