//! A queue's busiest groups, and the form for one group's limits.

use axum::extract::State;
use serde::Deserialize;

use super::counts::Counts;
use super::settings::{Changes, Kind, Setting};
use crate::ui::db::Db;
use crate::ui::fields::{Field, Fields};
use crate::ui::link::Link;
use crate::ui::problem::{Result, unless_cut_off};
use crate::ui::words::Seconds;

/// `queue_groups` reads every job of the groups that it shows, so it is used up to this many blocked ones.
const MOST_READ: i64 = 50_000;

const BUSIEST: &str = "
    SELECT group_key AS key, waiting, running, extract(epoch FROM oldest_waiting_age) AS oldest,
           concurrency, rate_limit, extract(epoch FROM rate_period) AS rate_period, paused
    FROM queue_groups WHERE queue = $1
    ORDER BY group_key = '' DESC, waiting + running DESC, group_key LIMIT 15";
const BUSIEST_OF_SOME: &str = "
    SELECT group_key AS key, count(*) FILTER (WHERE state <> 'running') AS waiting,
           count(*) FILTER (WHERE state = 'running') AS running,
           bool_or(waiting_for = 'paused' AND state = 'blocked') IS TRUE AS paused
    FROM queue_jobs
    WHERE group_key IS NOT NULL AND id = ANY (ARRAY(
        SELECT queue_find(jsonb_build_object('queue', $1, 'state', state), NULL::bigint, 2000)
        FROM unnest('{blocked,ready,running}'::text[]) state))
    GROUP BY group_key ORDER BY count(*) DESC, group_key LIMIT 15";
const READ: &str = "
    SELECT concurrency, rate_limit, extract(epoch FROM rate_period) AS rate_period, paused
    FROM queue_groups WHERE queue = $1 AND group_key = $2";
const SAVE: &str = "
    SELECT queue_configure_group($1, $2, $3::int, $4::int, $5::interval, $6::boolean, $7::text[]) AS value";

/// In the order of the parameters of [`SAVE`].
const LIMITS: [Setting; 4] = [
    Setting("concurrency", Kind::Number, "default", "Its jobs running at once"),
    Setting("rate_limit", Kind::Number, "default", "Its claims in each rate period"),
    Setting("rate_period", Kind::Duration, "default", "The period of the rate limit"),
    Setting("paused", Kind::Choice(&["yes", "no"]), "default", "Whether it hands out nothing"),
];

#[derive(Deserialize)]
pub struct Group {
    /// Empty for the defaults.
    pub key: String,
    pub waiting: i64,
    pub running: i64,
    pub paused: bool,
    pub oldest: Option<Seconds>,
    pub concurrency: Option<i64>,
    pub rate_limit: Option<i64>,
    pub rate_period: Option<Seconds>,
}

pub struct Groups {
    pub rows: Vec<Group>,
    /// If not, only some of the jobs were read, and the limits are not known.
    pub is_whole: bool,
}

/// The counts do not say how many of the other jobs have a group, so the whole may still be cut off.
pub async fn busiest(db: &Db, queue: &str, counts: Option<&Counts>) -> Result<Groups> {
    let db = db.within(db.quick() * 3 / 8);
    if counts.is_some_and(|it| it.of("blocked") <= MOST_READ)
        && let Some(rows) = unless_cut_off(db.rows(BUSIEST, &[Some(queue)]).await)?
    {
        return Ok(Groups { rows, is_whole: true });
    }
    Ok(Groups { rows: db.rows(BUSIEST_OF_SOME, &[Some(queue)]).await?, is_whole: false })
}

/// With what is in force, if that can be read in time.
pub async fn fields(db: &Db, queue: &str, key: Option<&str>) -> Result<Vec<Field>> {
    let row = match key {
        Some(key) => unless_cut_off(db.first(READ, &[Some(queue), Some(key)]).await)?.flatten(),
        None => None,
    };
    Ok(LIMITS.iter().map(|limit| limit.field(row.as_ref())).collect())
}

pub async fn save(State(db): State<Db>, fields: Fields) -> Result<Link> {
    let queue = fields.required("name")?;
    let key = fields.exact("group").or(fields.typed("group_key")).unwrap_or_default();
    let done = Changes::read(&LIMITS, &fields)?.save(&db, SAVE, &[Some(queue), Some(key)]).await?;
    Ok(Link::queue(queue).reporting(done))
}
