//! What runs a job: a program or an HTTP endpoint.

mod descendants;
mod endpoint;
mod exchange;
mod facts;
mod orders;
mod output;
mod pool;
mod program;
mod reply;
mod request;
mod supervisor;

use std::future::pending;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{oneshot, watch};

use super::brake::Health;
use super::job::{Failure, Job, Verdict};
use super::options::Options;
use endpoint::Endpoint;
use program::Program;
pub use supervisor::supervise;

pub enum Handler {
    Program(Program),
    Endpoint(Box<Endpoint>),
}

pub struct Outcome {
    pub verdict: Verdict,
    pub health: Health,
}

impl Outcome {
    /// The handler never saw the job, so the attempt is refunded.
    fn unreached(reason: String) -> Self {
        Self { verdict: Verdict::Released, health: Health::Down(reason) }
    }
}

/// All that may end a run early.
pub struct Stop {
    /// The other end is dropped when the job is no longer ours.
    pub lost: oneshot::Receiver<()>,
    /// Becomes true when the worker must exit at once.
    pub hurry: watch::Receiver<bool>,
    pub timeout: Option<Duration>,
}

impl Stop {
    /// Waits for a reason to stop, and returns the verdict that goes with it.
    async fn ordered(&mut self) -> Verdict {
        let timed_out = async {
            let Some(timeout) = self.timeout else { return pending().await };
            Box::pin(tokio::time::sleep(timeout)).await;
            Failure::new(format!("timed out after {}", humantime::format_duration(timeout)))
        };
        tokio::select! {
            biased;
            _ = &mut self.lost => Verdict::Released,
            _ = self.hurry.wait_for(|&hurry| hurry) => Verdict::Released,
            failure = timed_out => failure.into(),
        }
    }
}

impl Handler {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(match &options.url {
            Some(url) => Self::Endpoint(Box::new(Endpoint::new(url, options)?)),
            None => Self::Program(Program::new(options)?),
        })
    }

    /// Returns only when nothing of the run is left, as far as we can see to that.
    pub async fn run(&self, job: &Job, stop: Stop) -> Outcome {
        match self {
            // Boxed, or its size would be paid for by every request to an endpoint too.
            Self::Program(program) => Box::pin(program.run(job, stop)).await,
            Self::Endpoint(endpoint) => endpoint.run(job, stop).await,
        }
    }
}
