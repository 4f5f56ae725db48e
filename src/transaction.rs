//! What happens when a transaction or a savepoint ends.

use crate::pg::xact::Event;
use crate::shared::{news, waiting};
use crate::store::settle::{self, todo};
use crate::store::{settings, slots};

pub fn on_event(event: Event) {
    match event {
        Event::BeforeCommit => settle::before_commit(),
        Event::BeforePrepare => settle::before_prepare(),
        Event::Committed => {
            news::on_commit();
            slots::on_commit();
            settings::on_end();
        }
        Event::Prepared(xid) => {
            news::on_prepare(xid);
            slots::on_doubt();
            settings::on_end();
        }
        Event::Aborted => {
            undo(1);
            waiting::leave();
            settings::on_end();
        }
        Event::Released(level) => {
            news::on_release(level);
            todo::on_release(level);
        }
        Event::RolledBack(level) => undo(level),
    }
}

fn undo(level: u32) {
    news::on_abort(level);
    todo::on_abort(level);
    slots::on_doubt();
}
