//! What the frame around every screen needs: who is looking, what they may do, and what they just did.

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use serde::Deserialize;

use super::db::Db;
use super::fields::Fields;
use super::link::Link;
use super::problem::{Problem, Result};
use super::words::{Moment, jobs};

const WHO: &str = "
    SELECT current_database() AS database, current_user AS role, clock_timestamp() AS now, is_read_only,
           'watch' = ANY (rights) AS may_watch, 'push' = ANY (queue_rights($1)) AND NOT is_read_only AS may_push,
           'work' = ANY (rights) AND NOT is_read_only AS may_work,
           'admin' = ANY (rights) AND NOT is_read_only AS may_admin
    FROM queue_rights(NULL::text) rights,
         LATERAL (SELECT pg_is_in_recovery() OR current_setting('default_transaction_read_only')::boolean) _ (is_read_only)";

/// The rights are those on any queue, but for pushing if the address names one.
#[derive(Default, Deserialize)]
pub struct Page {
    pub database: String,
    pub role: String,
    pub now: Moment,
    pub is_read_only: bool,
    pub may_watch: bool,
    pub may_push: bool,
    pub may_work: bool,
    pub may_admin: bool,
    #[serde(skip)]
    pub notice: Option<String>,
}

impl FromRequestParts<Db> for Page {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, db: &Db) -> Result<Self> {
        let query = Fields::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let page: Self = db.first(WHO, &[query.exact("queue")]).await?.unwrap_or_default();
        Ok(Self { notice: notice(&query), ..page })
    }
}

impl Page {
    pub fn without_database() -> Self {
        Self::default()
    }

    pub fn ago(&self, moment: &Moment) -> String {
        moment.seen_from(&self.now)
    }
}

pub fn render(screen: impl Template) -> Result<Response> {
    let html = screen.render().map_err(|error| Problem::Failed(error.to_string()))?;
    Ok(Html(html).into_response())
}

/// What a change reports on the page that follows it. The address has only its name and a number,
/// so that nobody can make a link that puts their own words there.
#[derive(Clone, Copy)]
pub struct Done(pub &'static str, pub i64);

impl Link {
    pub fn reporting(&self, Done(what, number): Done) -> Self {
        self.with("done", what).with("n", number)
    }
}

fn notice(query: &Fields) -> Option<String> {
    let number: i64 = query.number("n").ok()??;
    Some(match (query.exact("done")?, number) {
        ("retry", 0) => {
            "No job was retried. Only dead, cancelled and scheduled jobs can be.".into()
        }
        ("cancel", 0) => "No job was cancelled. Only unfinished jobs can be.".into(),
        ("retry", _) => format!("Retried {}.", jobs(number)),
        ("cancel", _) => format!("Cancelled {}.", jobs(number)),
        ("delete", _) => format!("Deleted {}.", jobs(number)),
        ("push", _) => format!("Pushed job {number}."),
        ("duplicate", _) => format!("Nothing was pushed: job {number} holds that dedupe key."),
        ("signal", _) => "The signal is sent.".into(),
        ("pause", _) => "The queue is paused. Running jobs go on.".into(),
        ("resume", _) => "The queue is resumed.".into(),
        ("configure", 0) => "Nothing was changed.".into(),
        ("configure", _) => "The settings are saved.".into(),
        ("crash", _) => format!("Took back {} from the worker.", jobs(number)),
        ("schedule", _) => "The schedule is saved.".into(),
        ("unschedule", _) => "The schedule is removed.".into(),
        ("overlap", _) => {
            "Nothing was pushed: the schedule's last job is unfinished, or the schedule is gone."
                .into()
        }
        _ => return None,
    })
}

/// The ways to the pages before and after this one, in a list that is paged by number.
pub struct Pager {
    pub previous: Option<Link>,
    pub next: Option<Link>,
}

impl Pager {
    pub const ROWS: usize = 50;

    /// How many rows come before the page that the parameter `name` asks for.
    pub fn offset(fields: &Fields, name: &str) -> Result<usize> {
        Ok(fields.number::<u32>(name)?.unwrap_or(1).saturating_sub(1) as usize * Self::ROWS)
    }

    /// `rows` are those from the offset on, of which it keeps a page.
    pub fn cut<T>(rows: &mut Vec<T>, offset: usize, here: &Link, name: &'static str) -> Self {
        let (number, has_more) = (offset / Self::ROWS + 1, rows.len() > Self::ROWS);
        rows.truncate(Self::ROWS);
        Self {
            previous: (number > 1).then(|| here.with(name, number - 1)),
            next: has_more.then(|| here.with(name, number + 1)),
        }
    }
}
