//! The process between the worker and one run of a program, which lets nothing outlive the run.
//!
//! Something must outlast a worker that gets SIGKILL in order to end its handlers. A process group
//! would not hold them, since `timeout` and `setsid` leave it; but as a subreaper, the supervisor
//! stays the ancestor of all that the program starts.
//!
//! Its standard input is a socket to the worker, which sends the payload's length and the payload.
//! A further byte asks for SIGTERM. The end of the stream, which the worker's death causes too,
//! asks for SIGKILL. The supervisor sends one byte before it starts the program, and an `Ending`
//! when the processes are gone.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Pid, Signal, WaitOptions, getpid, set_child_subreaper, setsid, wait};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::ChildStdin;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, sleep_until};

use super::descendants;

/// What a program leaves behind gets this long to end by itself, say a `tee` of its output.
const LINGER: Duration = Duration::from_secs(1);
/// We cannot kill a process that has become another user's, or that hangs in the kernel.
pub const KILL_TIMEOUT: Duration = Duration::from_secs(2);

pub enum Ending {
    Ran(ExitStatus),
    NotStarted(io::Error),
}

impl Ending {
    /// A wait status is never negative, which leaves those numbers for an errno.
    fn to_number(&self) -> i32 {
        match self {
            Self::Ran(status) => status.into_raw(),
            Self::NotStarted(error) => {
                -error.raw_os_error().unwrap_or(rustix::io::Errno::INVAL.raw_os_error())
            }
        }
    }

    pub fn from_number(number: i32) -> Self {
        match number {
            0.. => Self::Ran(ExitStatus::from_raw(number)),
            _ => Self::NotStarted(io::Error::from_raw_os_error(-number)),
        }
    }
}

pub async fn supervise(command: &[OsString]) -> Result<()> {
    // Leaves the terminal, whose Ctrl-C would end the program, and whose prompts would stop it.
    setsid()?;
    set_child_subreaper(Some(getpid()))?;
    // These are meant for the program, as when it runs `kill 0`. Catching them, unlike ignoring
    // them, is not inherited.
    let _caught =
        [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].map(signal);
    let socket = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    let mut worker = UnixStream::from_std(socket)?;

    let mut payload = vec![0; worker.read_u32().await? as usize];
    worker.read_exact(&mut payload).await?;
    let mut family = Family { changes: signal(SignalKind::child())?, status: None };
    worker.write_u8(0).await?;
    let ending = match start(command, payload) {
        Ok(program) => family.follow(program, &mut worker).await.map(Ending::Ran),
        Err(error) => Some(Ending::NotStarted(error)),
    };
    if let Some(ending) = ending {
        // The worker may be dead.
        let _ = worker.write_i32(ending.to_number()).await;
    }
    Ok(())
}

#[allow(clippy::zombie_processes, reason = "`Family` waits for every child")]
fn start(command: &[OsString], payload: Vec<u8>) -> io::Result<Pid> {
    let mut child = Command::new(&command[0]).args(&command[1..]).stdin(Stdio::piped()).spawn()?;
    let input = child.stdin.take().expect("it is piped");
    // The program need not read it.
    tokio::spawn(async move { ChildStdin::from_std(input)?.write_all(&payload).await });
    Ok(Pid::from_child(&child))
}

struct Family {
    changes: tokio::signal::unix::Signal,
    /// The program's own, once it has ended.
    status: Option<ExitStatus>,
}

impl Family {
    async fn follow(&mut self, program: Pid, worker: &mut UnixStream) -> Option<ExitStatus> {
        let (mut is_stopping, mut deadline) = (false, None);
        while self.reap(program) {
            // When the program is being stopped, its children have all of the worker's grace.
            if self.status.is_some() && !is_stopping {
                deadline.get_or_insert(Instant::now() + LINGER);
            }
            let lingered = sleep_until(deadline.unwrap_or_else(Instant::now));
            tokio::select! {
                _ = self.changes.recv() => {}
                () = lingered, if deadline.is_some() => break,
                order = worker.read_u8() => {
                    if order.is_err() {
                        break;
                    }
                    is_stopping = true;
                    descendants::signal(Signal::TERM);
                }
            }
        }
        // More than once, since a process may fork while we look for it.
        let deadline = Instant::now() + KILL_TIMEOUT;
        while self.reap(program) && Instant::now() < deadline {
            descendants::signal(Signal::KILL);
            sleep(Duration::from_millis(5)).await;
        }
        self.status
    }

    /// Collects the processes that have ended, and says whether any is left.
    fn reap(&mut self, program: Pid) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == program && self.status.is_none() => {
                    self.status = Some(ExitStatus::from_raw(status.as_raw()));
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}
