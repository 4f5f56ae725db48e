//! Running a program for a job, by way of a supervisor.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{env, io};

use anyhow::{Result, bail, ensure};
use rustix::fs::{Access, access};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use super::facts::plain_headers;
use super::orders::{Run, follow};
use super::output::{Capture, Tail};
use super::supervisor::Ending;
use super::{Outcome, Stop};
use crate::work::brake::Health;
use crate::work::job::{Failure, Job, Retry, Verdict};
use crate::work::log;
use crate::work::options::{Options, ResultForm};

/// EX_DATAERR of sysexits.h.
const DO_NOT_RETRY: i32 = 65;
/// What a shell exits with when it cannot run a command, or find it.
const SHELL_CANNOT_RUN: [i32; 2] = [126, 127];
/// The output ends with the processes, unless one has escaped or our own log is stalled.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Program {
    command: Vec<OsString>,
    result: Option<ResultForm>,
    grace: Duration,
    /// Variables of ours that the program does not get.
    withheld: Vec<OsString>,
}

impl Program {
    pub fn new(options: &Options) -> Result<Self> {
        check_runnable(Path::new(&options.program[0]))?;
        let is_withheld = |name: &OsString| {
            name == "PGPASSWORD" || name.as_encoded_bytes().starts_with(b"QUEUE_HEADER_")
        };
        Ok(Self {
            command: options.program.clone(),
            result: options.result,
            grace: options.grace,
            withheld: env::vars_os().map(|(name, _)| name).filter(is_withheld).collect(),
        })
    }

    pub async fn run(&self, job: &Job, stop: Stop) -> Outcome {
        let (mut child, socket) = match self.start(job) {
            Ok(started) => started,
            Err(error) => return self.not_started(&error),
        };
        let (mut capture, mut tail) = (Capture::new(self.result), Tail::default());
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let run = {
            let results = read(stdout, false, |bytes| capture.push(bytes));
            let errors = read(stderr, true, |bytes| tail.push(bytes));
            let mut output = pin!(async { tokio::join!(results, errors) });
            let mut run = pin!(follow(child, socket, &job.payload, stop, self.grace));
            tokio::select! {
                _ = &mut output => run.await,
                ran = &mut run => {
                    let _ = tokio::time::timeout(OUTPUT_TIMEOUT, output).await;
                    ran
                }
            }
        };
        let (mut verdict, health) = match run {
            Run::Ended(Ending::Ran(status)) if status.success() => {
                return Outcome { verdict: capture.verdict(), health: Health::Working };
            }
            Run::Ended(Ending::Ran(status)) => judge_failure(status),
            Run::Ended(Ending::NotStarted(error)) => return self.not_started(&error),
            Run::Stopped(verdict) => (verdict, Health::Unknown),
            Run::Unsupervised => {
                (Failure::new("killed with its supervisor").into(), Health::Doubtful)
            }
            Run::NotBegun => (Verdict::Released, Health::Doubtful),
        };
        if let Verdict::Failed(failure) = &mut verdict {
            failure.output = tail.text();
        }
        Outcome { verdict, health }
    }

    fn start(&self, job: &Job) -> io::Result<(Child, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        // This path holds even if an upgrade has replaced our file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("queue-ext").args(["work", "--supervise", "--"]).args(&self.command);
        for name in &self.withheld {
            command.env_remove(name);
        }
        let headers = String::from_utf8_lossy(job.headers.as_deref().unwrap_or(b"{}"));
        for (name, value) in plain_headers(&headers) {
            command.env(format!("QUEUE_HEADER_{}", name.to_uppercase().replace('-', "_")), value);
        }
        command
            .env("QUEUE_JOB_ID", job.id.to_string())
            .env("QUEUE_JOB_QUEUE", &job.queue)
            .env("QUEUE_JOB_ATTEMPT", job.attempt.to_string())
            .env("QUEUE_JOB_MAX_ATTEMPTS", job.max_attempts.to_string())
            .env("QUEUE_JOB_RECEIPT", &*job.receipt)
            .env("QUEUE_JOB_HEADERS", &*headers)
            .stdin(OwnedFd::from(theirs.into_std()?))
            .stdout(if self.result.is_some() { Stdio::piped() } else { Stdio::inherit() })
            .stderr(Stdio::piped());
        Ok((command.spawn()?, ours))
    }

    fn not_started(&self, error: &io::Error) -> Outcome {
        if error.kind() == io::ErrorKind::ArgumentListTooLong {
            let failure = Failure::new("the job's headers do not fit in the environment");
            return Outcome { verdict: failure.into(), health: Health::Unknown };
        }
        Outcome::unreached(format!("cannot run {}: {error}", self.command[0].display()))
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, relays: bool, mut keep: impl FnMut(&[u8])) {
    let Some(mut pipe) = pipe else { return };
    let mut buffer = Vec::with_capacity(64 << 10);
    while let Ok(1..) = pipe.read_buf(&mut buffer).await {
        keep(&buffer);
        if relays {
            log::relay(&buffer).await;
        }
        buffer.clear();
    }
}

fn judge_failure(status: ExitStatus) -> (Verdict, Health) {
    let Some(code) = status.code() else {
        let reason = format!("killed by signal {}", status.signal().unwrap_or_default());
        return (Failure::new(reason).into(), Health::Working);
    };
    let retry = if code == DO_NOT_RETRY { Retry::Never } else { Retry::Backoff };
    let health = if SHELL_CANNOT_RUN.contains(&code) { Health::Doubtful } else { Health::Working };
    (Failure { retry, ..Failure::new(format!("exit status {code}")) }.into(), health)
}

/// Catches a mistake at the start, and not only when the first job comes.
fn check_runnable(program: &Path) -> Result<()> {
    let runs = |path: &Path| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    let name = program.display();
    if program.as_os_str().as_encoded_bytes().contains(&b'/') {
        ensure!(program.exists(), "cannot run {name}: there is no such file");
        ensure!(runs(program), "cannot run {name}: it is not an executable file");
    } else if let Some(path) = env::var_os("PATH")
        && !env::split_paths(&path).any(|directory| runs(&directory.join(program)))
    {
        let hint =
            if program.is_file() { format!("\nHINT: Write ./{name}") } else { String::new() };
        bail!("cannot run {name}: it is not on PATH{hint}");
    }
    Ok(())
}
