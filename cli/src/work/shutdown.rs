//! The steps from working to exiting.

use std::io;
use std::time::Duration;

use anyhow::{Error, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::time::Instant;

use super::log::note;

/// How long we go on trying to reach the database once the last handler has ended.
const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_IN_A_HURRY: Duration = Duration::from_secs(3);

pub struct Shutdown {
    signals: [Signal; 2],
    was_signalled: bool,
    is_draining: bool,
    /// True once the handlers are to be killed.
    hurry: watch::Sender<bool>,
    deadline: Option<Instant>,
    error: Option<Error>,
}

impl Shutdown {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            signals: [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?],
            was_signalled: false,
            is_draining: false,
            hurry: watch::Sender::new(false),
            deadline: None,
            error: None,
        })
    }

    /// Waits for a signal, and takes the next step.
    pub async fn on_signal(&mut self) {
        let [terminate, interrupt] = &mut self.signals;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        self.drain();
        if !std::mem::replace(&mut self.was_signalled, true) {
            note!("finishing the running jobs; a second signal stops them");
        } else if !self.hurry.send_replace(true) {
            note!("stopping the running jobs, and releasing them");
            self.deadline = None;
        }
    }

    /// Claims no more, and exits when the running jobs are over.
    pub fn drain(&mut self) {
        self.is_draining = true;
    }

    /// The same, but the exit reports this error.
    pub fn fail(&mut self, error: Error) {
        self.drain();
        self.fail_in_the_end(error);
    }

    /// The exit reports this error, whenever it comes.
    pub fn fail_in_the_end(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining
    }

    pub fn hurry(&self) -> watch::Receiver<bool> {
        self.hurry.subscribe()
    }

    /// When to exit although the database has not heard all. The first call starts the clock.
    pub fn deadline(&mut self, now: Instant) -> Instant {
        let patience = if *self.hurry.borrow() { PATIENCE_IN_A_HURRY } else { PATIENCE };
        *self.deadline.get_or_insert(now + patience)
    }

    pub fn into_result(self) -> Result<()> {
        self.error.map_or(Ok(()), Err)
    }
}
