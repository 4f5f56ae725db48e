//! The form for a new schedule, or for changing one.

use askama::Template;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::ui::db::Db;
use crate::ui::fields::{Field, Fields, missing};
use crate::ui::json::{JsonText, SHOWN};
use crate::ui::link::Link;
use crate::ui::page::{Done, Page, render};
use crate::ui::problem::{Problem, Result};

const READ: &str = "
    SELECT cron, timezone, queue, left(payload::text, $2::int + 1) AS payload, nullif(priority, 0) AS priority, overlap
    FROM queue_schedules WHERE name = $1";
/// Without a payload it keeps the one that it has. A new schedule does not replace one of its name.
const SAVE: &str = "
    SELECT queue_schedule($1, $2, coalesce($3::jsonb, (SELECT payload FROM queue_schedules WHERE name = $1)),
                          coalesce($4, 'default'), coalesce($5, 'UTC'), coalesce($6::int, 0), $7 IS NOT NULL) AS value
    WHERE $8 IS NOT NULL OR NOT EXISTS (SELECT FROM queue_schedules WHERE name = $1)";

#[derive(Default, Deserialize)]
struct Stored {
    cron: Option<String>,
    timezone: Option<String>,
    queue: Option<String>,
    payload: Option<JsonText>,
    priority: Option<i64>,
    overlap: bool,
}

#[derive(Template)]
#[template(path = "schedule.html")]
struct Schedule {
    page: Page,
    /// `None` for a new one.
    name: Option<String>,
    /// What the server has said of the schedule that was just saved.
    warnings: Vec<String>,
    action: Link,
    fields: Vec<Field>,
    /// `None` if it is too large for a form, and stays as it is.
    payload: Option<String>,
}

pub async fn show(State(db): State<Db>, page: Page, fields: Fields) -> Result<Response> {
    if !page.may_admin {
        return Err(Problem::Denied(format!(
            "The role {} may not change schedules here.",
            page.role
        )));
    }
    form(&db, page, fields.exact("existing"), Vec::new()).await
}

async fn form(db: &Db, page: Page, name: Option<&str>, warnings: Vec<String>) -> Result<Response> {
    let it = match name {
        Some(name) => db.first(READ, &[Some(name), Some(&SHOWN.to_string())]).await?,
        None => Some(Stored::default()),
    };
    let it = it.ok_or_else(|| Problem::Missing("There is no such schedule.".into()))?;
    let new_name =
        name.is_none().then(|| Field::new("name", name, "").hint("Tells it from the others"));
    let rest = [
        Field::new("cron", it.cron, "").hint("Such as 30 2 * * mon-fri, @hourly or 30 seconds"),
        Field::new("timezone", it.timezone, "UTC").hint("Such as Europe/Berlin or +02:00"),
        Field::new("queue", it.queue, "default").hint("Where its jobs go"),
        Field::new("priority", it.priority, "0").hint("Lower runs first"),
        Field::new("overlap", it.overlap.then_some("yes"), "no")
            .among(&["yes"])
            .hint("Push while the last job is unfinished"),
    ];
    let is_large = it.payload.as_ref().is_some_and(JsonText::is_cut);
    render(Schedule {
        page,
        warnings,
        name: name.map(String::from),
        action: Link::to("schedule").with("existing", name.unwrap_or_default()),
        fields: new_name.into_iter().chain(rest).collect(),
        payload: (!is_large).then(|| it.payload.map_or("{}".into(), |it| it.indented())),
    })
}

pub async fn save(State(db): State<Db>, page: Page, fields: Fields) -> Result<Response> {
    let (existing, payload) = (fields.exact("existing"), fields.json("payload")?);
    if payload.is_none() && (existing.is_none() || fields.all("payload").next().is_some()) {
        return Err(missing("payload"));
    }
    let params = [
        Some(existing.or(fields.typed("name")).ok_or_else(|| missing("name"))?),
        Some(fields.typed("cron").ok_or_else(|| missing("cron"))?),
        payload,
        fields.typed("queue"),
        fields.typed("timezone"),
        fields.integer("priority")?,
        fields.typed("overlap"),
        existing,
    ];
    match db.change_with_warnings::<IgnoredAny>(SAVE, &params).await? {
        (None, _) => Err(Problem::Refused("There is a schedule of that name already.".into())),
        (_, warnings) if !warnings.is_empty() => form(&db, page, params[0], warnings).await,
        _ => Ok(Link::to("schedules").reporting(Done("schedule", 0)).into_response()),
    }
}
