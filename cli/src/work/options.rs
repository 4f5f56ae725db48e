//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, ValueEnum};

/// For `--jobs` and for `--prefetch`, since one claim gets at most 10,000.
const MOST_JOBS: u64 = 5_000;
const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);

const AFTER_HELP: &str = "\
Exit status 0 or a 2xx reply acks the job. Exit status 65 or a 422 reply fails it for good, and
anything else fails the attempt. SIGTERM lets the running jobs finish; a second one releases them.

Examples:
  queue-ext work -q thumbs -j 8 -- ./resize.sh
  queue-ext work -q mail --url http://localhost:8080/job.php";

#[derive(clap::Args)]
#[command(group = ArgGroup::new("handler").required(true), after_help = AFTER_HELP)]
pub struct Options {
    /// The queue to take jobs from; repeat it for several, in order of preference
    #[arg(short, long = "queue", value_name = "QUEUE")]
    #[arg(default_value = "default", value_parser = name)]
    pub queues: Vec<String>,

    /// How many jobs to run at once
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = count_from(1))]
    pub jobs: usize,

    /// Post each job to this http:// or https:// URL, in place of running a program
    #[arg(long, group = "handler")]
    pub url: Option<String>,

    /// Reach the URL through this Unix socket, and not by its host and port
    #[arg(long, value_name = "PATH", conflicts_with = "program")]
    pub unix_socket: Option<PathBuf>,

    /// Add "Name: value" to each request, or each line of @FILE
    #[arg(short = 'H', long = "header", value_name = "HEADER", conflicts_with = "program")]
    pub headers: Vec<String>,

    /// Store the program's standard output, or the reply's body, as the job's result
    #[arg(long, value_name = "FORM", num_args = 0..=1, default_missing_value = "auto")]
    pub result: Option<ResultForm>,

    /// Exit when no job is left to run now
    #[arg(long)]
    pub once: bool,

    /// How long this worker's jobs stay its own if it dies, as in 30s [default: the queue's lease]
    #[arg(long, value_name = "DURATION", value_parser = lease)]
    pub lease: Option<Duration>,

    /// Stop a handler and fail the attempt after this long [default: only the job's own timeout]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    pub timeout: Option<Duration>,

    /// How long a program that is being stopped has between SIGTERM and SIGKILL
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    pub grace: Duration,

    /// How many jobs to claim ahead of those that run, which speeds up very short ones
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = count_from(0))]
    pub prefetch: usize,

    /// The worker's name [default: the host, the process id and a random word]
    #[arg(long, default_value_t = unique_name(), hide_default_value = true, value_parser = name)]
    pub name: String,

    /// Be the parent of one run of the program, on behalf of a worker
    #[arg(long, hide = true, conflicts_with = "url")]
    pub supervise: bool,

    /// The program to run for each job, with its arguments; the payload is on its standard input
    #[arg(trailing_var_arg = true, group = "handler")]
    pub program: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ResultForm {
    /// As JSON if it is JSON, or else as a string
    Auto,
    /// As JSON; anything else fails the attempt
    Json,
    /// As a string
    Text,
}

fn count_from(least: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=MOST_JOBS)
}

fn name(text: &str) -> Result<String, &'static str> {
    if (1..=255).contains(&text.len()) { Ok(text.into()) } else { Err("it must be 1 to 255 bytes") }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err("it must be at most 365 days"),
        Err(_) => Err("write a number and a unit, as in 500ms, 30s, 5m or 2h"),
    }
}

fn lease(text: &str) -> Result<Duration, &'static str> {
    let lease = duration(text)?;
    if lease >= Duration::from_secs(1) { Ok(lease) } else { Err("it must be at least 1s") }
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|it| !it.is_zero()).ok_or("it must be more than 0")
}

/// Containers often share both a host name and a process id.
fn unique_name() -> String {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    format!("{host}:{}:{:08x}", std::process::id(), rand::random::<u32>())
}
