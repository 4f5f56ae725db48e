//! Reviving a dead or cancelled job, or making a scheduled one due.

use super::job::{self, Job, Shelf};
use super::settle::{dependencies, todo};
use super::{dedupe, lock, push};
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Latest, statements};

statements! {
    DEPENDS_ON = "SELECT unnest(depends_on) FROM queue_ext.job WHERE ctid = $1";
}

pub fn retry(id: i64) -> bool {
    let now = clock::now();
    let Some(job) =
        lock::one(id, |job| matches!(job.state(now), "scheduled" | "dead" | "cancelled"))
    else {
        return false;
    };
    if job.shelf.is_finished() {
        revive(&job);
    } else {
        job::replace(&job, Job { run_at: now, ..job.clone() }, None);
        todo::touch_group(&job);
    }
    true
}

fn revive(job: &Job) {
    let dedupe_key = job.dedupe_key.clone().filter(|key| dedupe::take_back(job, key));
    let needs = dependencies::unmet(&DEPENDS_ON.all(Latest, &[&job.tid], |row| row.get()));
    let shelf = push::first_shelf(&needs, &job.group_key);
    let turn = job.group_key.as_ref().map(|_| false);
    job::replace(
        job,
        Job { shelf, turn, dedupe_key, attempt: 0, ..job.queued(clock::now()) },
        None,
    );

    if let Some(key) = &job.group_key {
        todo::note(|todo| todo.join_group(&job.queue, key, job.id));
    }
    if shelf == Shelf::Blocked {
        dependencies::add_edges(vec![job.id], needs);
        todo::note(|todo| todo.blocked.add(job.id));
    }
}
