//! `queue-ext`: a client of queue_ext that uses only its public SQL.

mod crypto;
mod database;
mod ui;
mod work;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    /// A database's name, a postgresql:// URL or key=value pairs; the PG* variables give the rest
    #[arg(short, long, global = true)]
    dbname: Option<String>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program for each job, or post each job to a URL
    Work(work::Options),
    /// Serve the dashboard
    Ui(ui::Options),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(Arguments::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "queue-ext: {}", database::describe(&*error));
            ExitCode::FAILURE
        }
    }
}

async fn run(arguments: Arguments) -> Result<()> {
    let dbname = arguments.dbname.as_deref();
    match arguments.command {
        Command::Work(options) => work::run(dbname, options).await,
        Command::Ui(options) => ui::run(dbname, options).await,
    }
}
