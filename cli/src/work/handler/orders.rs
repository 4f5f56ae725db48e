//! The worker's side of the talk with a supervisor.

use std::time::Duration;

use bytes::Buf;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::time::{sleep, timeout};

use super::Stop;
use super::supervisor::{Ending, KILL_TIMEOUT};
use crate::work::job::Verdict;

pub enum Run {
    Ended(Ending),
    /// By us, with this verdict.
    Stopped(Verdict),
    /// The supervisor died while the program ran.
    Unsupervised,
    /// The supervisor died before that, say of a Ctrl-C while it was still on the terminal.
    NotBegun,
}

pub async fn follow(
    mut supervisor: Child,
    mut socket: UnixStream,
    payload: &[u8],
    mut stop: Stop,
    grace: Duration,
) -> Run {
    let (mut answers, mut orders) = socket.split();
    let (mut has_begun, mut stopped) = (false, None);
    let listen = async {
        answers.read_u8().await.ok()?;
        has_begun = true;
        answers.read_i32().await.ok().map(Ending::from_number)
    };
    // A write fails only if the supervisor is dead, which `listen` finds out.
    let give_orders = async {
        // The newline is for a shell's `read`.
        let length = (payload.len() as u32 + 1).to_be_bytes();
        let _ = orders.write_all_buf(&mut Buf::chain(&length[..], payload).chain(&b"\n"[..])).await;
        stopped = Some(stop.ordered().await);
        if !*stop.hurry.borrow() {
            let _ = orders.write_u8(0).await;
            let _ = timeout(grace, stop.hurry.wait_for(|&hurry| hurry)).await;
        }
        let _ = orders.shutdown().await;
        // Only a supervisor that has got SIGSTOP takes this long.
        sleep(KILL_TIMEOUT + Duration::from_secs(1)).await;
    };
    let ending = tokio::select! {
        biased;
        ending = listen => ending,
        () = give_orders => None,
    };
    if ending.is_none()
        && let Some(group) = supervisor.id().and_then(|id| Pid::from_raw(id as i32))
    {
        // The id is not reused before we have waited for the supervisor.
        let _ = kill_process_group(group, Signal::KILL);
        let _ = supervisor.start_kill();
    }
    let _ = supervisor.wait().await;
    match (stopped, ending) {
        (Some(verdict), _) => Run::Stopped(verdict),
        (None, Some(ending)) => Run::Ended(ending),
        (None, None) if has_begun => Run::Unsupervised,
        (None, None) => Run::NotBegun,
    }
}
