//! Who holds which jobs.

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;

use crate::ui::db::Db;
use crate::ui::fields::Fields;
use crate::ui::link::Link;
use crate::ui::page::{Done, Page, Pager, render};
use crate::ui::problem::Result;
use crate::ui::words::{Moment, count, jobs};

const WORKERS: &str = "
    SELECT worker AS name, sum(running)::bigint AS running, min(next_lease_end) AS next_lease_end,
           (array_agg(json_build_array(queue, running) ORDER BY running DESC, queue))[:8] AS queues,
           bool_or('work' = ANY (queue_rights(queue))) AS may_work
    FROM queue_workers WHERE strpos(lower(worker COLLATE \"default\"), lower($1)) > 0
    GROUP BY worker ORDER BY worker OFFSET $2::bigint LIMIT $3::int + 1";

#[derive(Deserialize)]
struct Worker {
    name: String,
    running: i64,
    next_lease_end: Moment,
    queues: Vec<(String, i64)>,
    may_work: bool,
}

#[derive(Template)]
#[template(path = "workers.html")]
struct Workers {
    page: Page,
    search: String,
    rows: Vec<Worker>,
    pager: Pager,
}

pub async fn show(State(db): State<Db>, page: Page, fields: Fields) -> Result<Response> {
    let (search, offset) =
        (fields.typed("search").unwrap_or_default(), Pager::offset(&fields, "page")?);
    let [skipped, most] = [offset, Pager::ROWS].map(|it| it.to_string());
    let mut rows = db.rows(WORKERS, &[Some(search), Some(&skipped), Some(&most)]).await?;
    let pager = Pager::cut(&mut rows, offset, &Link::to("workers").with("search", search), "page");
    render(Workers { page, search: search.into(), rows, pager })
}

pub async fn declare_crashed(State(db): State<Db>, fields: Fields) -> Result<Link> {
    let held = db
        .change("SELECT queue_expire_worker($1) AS value", &[Some(fields.required("worker")?)])
        .await?;
    Ok(Link::to("workers").reporting(Done("crash", held.unwrap_or(0))))
}
