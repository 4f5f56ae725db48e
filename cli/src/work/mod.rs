//! `queue-ext work`: runs a program for each job, or posts each job to a URL.
//!
//! `dispatcher` makes every decision, in one task. What it starts, be it a call in `queue` or a run
//! of the `handler`, is a task of its own that ends with an event for the dispatcher.

mod brake;
mod dispatcher;
mod handler;
mod held;
mod job;
mod log;
mod options;
mod outbox;
mod queue;
mod shutdown;

use std::sync::Arc;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::database::Target;
use dispatcher::Dispatcher;
use handler::Handler;
use log::note;
pub use options::Options;
use queue::Session;

pub async fn run(dbname: Option<&str>, options: Options) -> Result<()> {
    if options.supervise {
        return handler::supervise(&options.program).await;
    }
    let handler = Handler::new(&options)?;
    make_room_for_files(options.jobs);
    let target = Target::from_environment(dbname, "queue-ext work")?.writable();
    // A database that is out of reach at the start is more likely a mistake than an outage.
    let mut sessions = [(); 3].map(|()| Session::new(target.clone()));
    for session in &mut sessions {
        session.connect().await?;
    }

    let writer = log::start();
    let options = Arc::new(options);
    let dispatcher = Dispatcher::new(options.clone(), handler, sessions)?;
    note!("{} takes jobs of {} from {target}", options.name, options.queues.join(", "));
    let ending = dispatcher.run().await;
    writer.flush().await;
    ending
}

/// Raises the limit no further than needed, since handlers inherit it.
fn make_room_for_files(jobs: usize) {
    let wanted = 64 + 5 * jobs as u64;
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < wanted) {
        let current = Some(limit.maximum.map_or(wanted, |most| most.min(wanted)));
        // Without the room, handlers fail to start and their jobs are handed back.
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}
