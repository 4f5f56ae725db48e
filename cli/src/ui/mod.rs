//! `queue-ext ui`: the dashboard.
//!
//! Each screen is a page that the server renders whole, and `assets/app.js` keeps it up to date. All
//! pages lie in one folder and every link is relative, so a proxy can serve them under any path.

mod assets;
mod chart;
mod db;
mod fields;
mod guard;
mod json;
mod link;
mod metrics;
mod page;
mod problem;
mod screens;
mod words;

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::extract::DefaultBodyLimit;
use axum::response::Redirect;
use axum::routing::get;
use axum::{Router, middleware};
use tokio::net::{TcpListener, lookup_host};
use tokio::signal::unix::{SignalKind, signal};

use self::db::Db;
use self::guard::Guard;
use self::problem::Problem;
use crate::database::Target;

const PASSWORD_VARIABLE: &str = "QUEUE_EXT_UI_PASSWORD";
/// A form can take three times the size of the payload in it.
const LARGEST_FORM: usize = 48 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// Where to listen; any address but loopback needs a password
    #[arg(long, default_value = "127.0.0.1:8080", value_name = "ADDRESS:PORT")]
    listen: String,

    /// A file with the password to ask for; QUEUE_EXT_UI_PASSWORD can have it instead
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,

    /// A host name by which browsers come, besides localhost and IP addresses; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,

    /// The path under which to serve, for a proxy that does not strip it
    #[arg(long, default_value = "/", value_name = "PATH")]
    prefix: String,

    /// When a screen's queries are cut off; raise it for a slow or distant database
    #[arg(long, default_value = "800ms", value_name = "DURATION", value_parser = query_timeout)]
    query_timeout: Duration,
}

pub async fn run(dbname: Option<&str>, options: Options) -> Result<()> {
    let db = Db::new(Target::from_environment(dbname, "queue-ext ui")?, options.query_timeout);
    let (address, password) = (options.address().await?, options.password()?);
    ensure!(
        password.is_some() || address.ip().to_canonical().is_loopback(),
        "others can reach {address}, so it needs a password\n\
         HINT: Give --password-file, or set {PASSWORD_VARIABLE}."
    );
    let guard = Arc::new(Guard::new(password, &options.allow_host)?);
    let prefix = options.prefix()?;
    let app = routes(&prefix).layer(middleware::from_fn_with_state(guard, guard::check));

    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let url = format!("http://{}{prefix}/", listener.local_addr()?);
    let _ = writeln!(std::io::stdout(), "The dashboard of {} is at {url}", db.target());
    tokio::select! {
        served = axum::serve(listener, app.with_state(db)) => Ok(served?),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

fn routes(prefix: &str) -> Router<Db> {
    let pages = screens::routes().merge(assets::routes()).route("/metrics", get(metrics::show));
    let all = match prefix.rsplit_once('/') {
        None => pages,
        Some((_, folder)) => {
            // Relative links work only from within the folder.
            let inside = Redirect::temporary(&format!("./{folder}/"));
            Router::new().nest(&format!("{prefix}/"), pages).route(prefix, get(async || inside))
        }
    };
    all.fallback(async || Problem::Missing("There is no such page.".into()))
        .layer(DefaultBodyLimit::max(LARGEST_FORM))
}

fn query_timeout(text: &str) -> Result<Duration> {
    let (duration, allowed) =
        (humantime::parse_duration(text)?, Duration::from_millis(10)..=db::PATIENT);
    ensure!(allowed.contains(&duration), "it must be between 10ms and 30s");
    Ok(duration)
}

impl Options {
    async fn address(&self) -> Result<SocketAddr> {
        let found = lookup_host(&self.listen).await.map(|mut all| all.next());
        found.ok().flatten().with_context(|| {
            format!(
                "--listen must be an address and a port, like 127.0.0.1:8080, not {:?}",
                self.listen
            )
        })
    }

    fn password(&self) -> Result<Option<String>> {
        let Some(path) = &self.password_file else {
            return Ok(std::env::var(PASSWORD_VARIABLE).ok().filter(|it| !it.is_empty()));
        };
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let line = text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default();
        ensure!(!line.is_empty(), "the first line of {} must be the password", path.display());
        Ok(Some(line.into()))
    }

    /// Empty, or with a slash at its start and none at its end.
    fn prefix(&self) -> Result<String> {
        let folders = self.prefix.split('/').filter(|it| !it.is_empty());
        let is_plain = |it: &str| {
            !it.starts_with('.')
                && it.chars().all(|it| it.is_ascii_alphanumeric() || "-_.~".contains(it))
        };
        ensure!(
            folders.clone().all(is_plain),
            "--prefix must be a path like /queues, not {:?}",
            self.prefix
        );
        Ok(folders.flat_map(|folder| ["/", folder]).collect())
    }
}
