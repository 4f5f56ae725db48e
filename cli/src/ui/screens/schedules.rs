//! The list of schedules, and of subscriptions to topics.

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::ui::db::Db;
use crate::ui::fields::Fields;
use crate::ui::link::Link;
use crate::ui::page::{Done, Page, Pager, render};
use crate::ui::problem::Result;
use crate::ui::words::Moment;

const SCHEDULES: &str = "
    SELECT name, cron, timezone, queue, next_run_at, last_run_at, last_job_id,
           (SELECT state FROM queue_jobs WHERE id = last_job_id) AS last_state,
           'admin' = ANY (queue_rights(queue)) AS may_admin
    FROM (SELECT name, cron, timezone, queue, next_run_at, last_run_at, last_job_id FROM queue_schedules
          WHERE strpos(lower(name COLLATE \"default\"), lower($1)) > 0
          ORDER BY name OFFSET $2::bigint LIMIT $3::int + 1) shown";
const SUBSCRIPTIONS: &str = "
    SELECT pattern, queue FROM queue_subscriptions WHERE strpos(lower(pattern COLLATE \"default\"), lower($1)) > 0
    ORDER BY pattern, queue OFFSET $2::bigint LIMIT $3::int + 1";

#[derive(Deserialize)]
struct Schedule {
    name: String,
    cron: String,
    timezone: String,
    queue: String,
    next_run_at: Moment,
    last_run_at: Option<Moment>,
    last_job_id: Option<i64>,
    last_state: Option<String>,
    may_admin: bool,
}

#[derive(Deserialize)]
struct Subscription {
    pattern: String,
    queue: String,
}

#[derive(Template)]
#[template(path = "schedules.html")]
struct Schedules {
    page: Page,
    search: String,
    rows: Vec<Schedule>,
    pager: Pager,
    subscriptions: Vec<Subscription>,
    topics_pager: Pager,
}

pub async fn show(State(db): State<Db>, page: Page, fields: Fields) -> Result<Response> {
    let search = fields.typed("search").unwrap_or_default();
    let offsets = [Pager::offset(&fields, "page")?, Pager::offset(&fields, "topics")?];
    let (skipped, most) = (offsets.map(|it| it.to_string()), Pager::ROWS.to_string());
    let params = skipped.each_ref().map(|skipped| [Some(search), Some(skipped), Some(&most)]);
    let (mut rows, mut subscriptions) =
        tokio::try_join!(db.rows(SCHEDULES, &params[0]), db.rows(SUBSCRIPTIONS, &params[1]))?;
    let here = Link::to("schedules").with("search", search);
    let pager = Pager::cut(&mut rows, offsets[0], &here, "page");
    let topics_pager = Pager::cut(&mut subscriptions, offsets[1], &here, "topics");
    render(Schedules { page, search: search.into(), rows, pager, subscriptions, topics_pager })
}

pub async fn run(State(db): State<Db>, fields: Fields) -> Result<Link> {
    let job = db
        .change("SELECT queue_run_schedule($1) AS value", &[Some(fields.required("name")?)])
        .await?;
    Ok(Link::to("schedules").reporting(job.map_or(Done("overlap", 0), |id| Done("push", id))))
}

pub async fn remove(State(db): State<Db>, fields: Fields) -> Result<Link> {
    db.change::<IgnoredAny>(
        "SELECT queue_unschedule($1) AS value",
        &[Some(fields.required("name")?)],
    )
    .await?;
    Ok(Link::to("schedules").reporting(Done("unschedule", 0)))
}
