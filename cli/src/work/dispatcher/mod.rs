//! The worker's loop: start all that can be started, then wait for something to end.

mod calls;
mod runs;

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::brake::Brake;
use super::handler::{Handler, Outcome};
use super::held::{Held, Key};
use super::job::Job;
use super::options::Options;
use super::outbox::{Outbox, Report};
use super::queue::{Claim, Claimed, Fault, Session, Status};
use super::shutdown::Shutdown;

/// A call takes its session along, and hands it back with the answer.
enum Event {
    Claimed(Box<Session>, Claim, Result<Claimed, Fault>),
    Reported(Box<Session>, Vec<Report>, Result<(), Fault>),
    Renewed(Box<Session>, Vec<Key>, Result<Vec<Status>, Fault>),
    Ran(Key, Job, Outcome),
}

/// The claim that is under way.
struct Claiming {
    acks: usize,
    waits: bool,
    may_be_last: bool,
    /// Dropping this ends its wait.
    interrupt: Option<oneshot::Sender<()>>,
}

pub struct Dispatcher {
    options: Arc<Options>,
    handler: Arc<Handler>,
    tasks: JoinSet<Event>,
    // Each session is here while it is not in use.
    for_claims: Option<Box<Session>>,
    for_reports: Option<Box<Session>>,
    for_heartbeats: Option<Box<Session>>,
    claiming: Option<Claiming>,
    /// The last claim showed that, for `--once`, there are jobs to wait for.
    expects_jobs: bool,
    held: Held,
    // A job goes from `waiting` to `running`, to the `outbox`, and to `reporting` or a claim.
    waiting: VecDeque<(Key, Job)>,
    running: usize,
    outbox: Outbox,
    reporting: usize,
    brake: Brake,
    shutdown: Shutdown,
}

impl Dispatcher {
    pub fn new(options: Arc<Options>, handler: Handler, sessions: [Session; 3]) -> Result<Self> {
        let [for_claims, for_reports, for_heartbeats] = sessions.map(|it| Some(Box::new(it)));
        Ok(Self {
            options,
            handler: Arc::new(handler),
            tasks: JoinSet::new(),
            for_claims,
            for_reports,
            for_heartbeats,
            claiming: None,
            expects_jobs: false,
            held: Held::default(),
            waiting: VecDeque::new(),
            running: 0,
            outbox: Outbox::default(),
            reporting: 0,
            brake: Brake::default(),
            shutdown: Shutdown::new()?,
        })
    }

    pub async fn run(mut self) -> Result<()> {
        loop {
            let now = Instant::now();
            self.start_runs(now);
            self.start_claim(now);
            self.start_report(now);
            self.start_heartbeat(now);

            let mut deadline = None;
            if self.shutdown.is_draining() && self.running == 0 {
                if self.is_idle() && self.claiming.is_none() {
                    break;
                }
                deadline = Some(self.shutdown.deadline(now));
                if deadline <= Some(now) {
                    self.give_up();
                    break;
                }
            }
            self.wait(deadline, now).await?;
        }
        self.shutdown.into_result()
    }

    async fn wait(&mut self, deadline: Option<Instant>, now: Instant) -> Result<()> {
        // A time matters only if the session that it needs is free.
        let alarms = [
            deadline,
            self.brake.next_trial().filter(|&at| at > now),
            self.for_reports.as_ref().and_then(|_| self.outbox.next_due()),
            self.for_heartbeats.as_ref().and_then(|_| self.held.next_beat()),
        ];
        let alarm = alarms.into_iter().flatten().min();
        let mut ended = tokio::select! {
            biased;
            () = self.shutdown.on_signal() => None,
            Some(ended) = self.tasks.join_next() => Some(ended),
            () = sleep_until(alarm.unwrap_or(now)), if alarm.is_some() => None,
        };
        // All that have ended are taken together, so that one call serves them all.
        let now = Instant::now();
        while let Some(event) = ended {
            match event? {
                Event::Claimed(session, claim, answer) => {
                    self.end_claim(session, claim, answer, now)
                }
                Event::Reported(session, reports, answer) => {
                    self.end_report(session, reports, answer, now)
                }
                Event::Renewed(session, keys, answer) => {
                    self.end_heartbeat(session, keys, answer, now)
                }
                Event::Ran(key, job, outcome) => self.end_run(key, job, outcome, now),
            }
            ended = self.tasks.try_join_next();
        }
        Ok(())
    }

    fn unreported(&self) -> usize {
        self.outbox.len() + self.reporting + self.claiming.as_ref().map_or(0, |claim| claim.acks)
    }

    /// Whether every job that we know of is over, and the database has heard so.
    fn is_idle(&self) -> bool {
        self.running + self.waiting.len() + self.unreported() == 0
    }

    fn give_up(&mut self) {
        if let count @ 1.. = self.unreported() {
            self.shutdown.fail(anyhow!(
                "the database could not be told about {count} of the jobs, \
                 which will return when their leases end"
            ));
        }
    }
}
