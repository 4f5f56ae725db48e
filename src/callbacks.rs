//! What happens when a transaction or a savepoint ends.

use crate::flow::commit;
use crate::flow::limits::slots;
use crate::pg::xact::{Event, Listener};
use crate::txn::end;

pub struct Callbacks;

impl Listener for Callbacks {
    fn on_event(event: Event) {
        match event {
            Event::BeforeCommit => commit::before_commit(),
            Event::BeforePrepare => commit::before_prepare(),
            Event::Committed => end::commit(),
            Event::Announced => end::announce(),
            Event::Prepared(xid) => slots::forget(end::prepare(xid)),
            Event::Aborted => slots::forget(end::abort()),
            Event::Released(level) => end::release(level),
            Event::RolledBack(level) => slots::forget(end::roll_back(level)),
        }
    }
}
