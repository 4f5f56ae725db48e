//! `/metrics` for Prometheus, with the names of `monitoring/queries.yml`.

use std::fmt::Write;
use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde_json::{Map, Value};

use super::db::Db;
use super::problem::Result;

/// Half of how long Prometheus waits by default.
const LIMIT: Duration = Duration::from_secs(5);

struct Family {
    prefix: &'static str,
    kind: &'static str,
    /// Its columns are `datname`, the label, and the metrics.
    sql: &'static str,
    label: &'static str,
    metrics: &'static [(&'static str, &'static str)],
}

const FAMILIES: [Family; 3] = [
    Family {
        prefix: "queue_ext_queue",
        kind: "gauge",
        sql: "SELECT current_database() AS datname, queue, scheduled, blocked, ready, running, done, dead, cancelled,
                     coalesce(extract(epoch FROM oldest_ready_age), 0) AS oldest_ready_age_seconds,
                     paused::int AS paused
              FROM queue_summary",
        label: "queue",
        metrics: &[
            ("scheduled", "Jobs that are not due yet"),
            ("blocked", "Jobs that wait for their group or for other jobs"),
            ("ready", "Jobs that can be claimed"),
            ("running", "Jobs under a lease"),
            ("done", "Acked jobs that are still stored"),
            ("dead", "Dead jobs that are still stored"),
            ("cancelled", "Cancelled jobs that are still stored"),
            ("oldest_ready_age_seconds", "How long the oldest ready job has waited"),
            ("paused", "1 if the queue is paused"),
        ],
    },
    Family {
        prefix: "queue_ext_jobs",
        kind: "counter",
        sql: "SELECT current_database() AS datname, queue, pushed AS pushed_total, claimed AS claimed_total,
                     done AS done_total, retried AS retried_total, dead AS dead_total
              FROM queue_counters",
        label: "queue",
        metrics: &[
            ("pushed_total", "Jobs pushed"),
            ("claimed_total", "Jobs handed to a worker"),
            ("done_total", "Jobs acked"),
            ("retried_total", "Attempts that ended in a retry"),
            ("dead_total", "Jobs that ended dead"),
        ],
    },
    Family {
        prefix: "queue_ext_health",
        kind: "gauge",
        sql: "SELECT current_database() AS datname, name, ok::int AS ok FROM queue_health()",
        label: "name",
        metrics: &[("ok", "1 if the check passes")],
    },
];

pub async fn show(State(db): State<Db>) -> Response {
    match text(&db.within(LIMIT)).await {
        Ok(text) => {
            ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
        }
        Err(problem) => {
            (problem.status_and_title().0, format!("{}\n", problem.message())).into_response()
        }
    }
}

async fn text(db: &Db) -> Result<String> {
    let mut text = String::new();
    for Family { prefix, kind, sql, label, metrics } in FAMILIES {
        let rows: Vec<Map<String, Value>> = db.rows(sql, &[]).await?;
        for (name, help) in metrics {
            _ = writeln!(text, "# HELP {prefix}_{name} {help}\n# TYPE {prefix}_{name} {kind}");
            for row in &rows {
                let [database, which] = ["datname", label].map(|it| escaped(&row[it]));
                _ = writeln!(
                    text,
                    "{prefix}_{name}{{datname=\"{database}\",{label}=\"{which}\"}} {}",
                    row[*name]
                );
            }
        }
    }
    Ok(text)
}

fn escaped(label: &Value) -> String {
    label
        .as_str()
        .unwrap_or_default()
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
}
