//! Acking, failing and releasing jobs, any number in one commit.

use std::time::Duration;

use tokio_postgres::types::Type;

use super::session::Parameters;
use super::{Fault, Session};
use crate::work::job::{Retry, Verdict};
use crate::work::outbox::Report;

// The `lock_timeout` keeps a job that somebody has locked from holding up the other reports.
const REPORT: &str = "
    SELECT pg_catalog.set_config('lock_timeout', '1s', true),
           CASE action
               WHEN 'ack' THEN @schema@.queue_ack(receipt, body::jsonb)::text
               WHEN 'release' THEN @schema@.queue_release(receipt)::text
               ELSE @schema@.queue_fail(receipt, body,
                                        pg_catalog.make_interval(secs => seconds), action)
           END
    FROM ROWS FROM (pg_catalog.unnest($1), pg_catalog.unnest($2),
                    pg_catalog.unnest($3), pg_catalog.unnest($4))
         AS r (receipt, action, body, seconds)";

pub async fn report(
    session: &mut Session,
    reports: &[Report],
    lease: Option<Duration>,
) -> Result<(), Fault> {
    let receipts: Vec<&str> = reports.iter().map(|report| &*report.receipt).collect();
    let (actions, bodies, delays): (Vec<_>, Vec<_>, Vec<_>) =
        reports.iter().map(|report| arguments(&report.verdict)).collect();
    let parameters: Parameters = &[
        (&receipts, Type::TEXT_ARRAY),
        (&actions, Type::TEXT_ARRAY),
        (&bodies, Type::TEXT_ARRAY),
        (&delays, Type::FLOAT8_ARRAY),
    ];
    session.call(REPORT, parameters, Duration::ZERO, lease).await.map(drop)
}

fn arguments(verdict: &Verdict) -> (&'static str, Option<String>, Option<f64>) {
    match verdict {
        Verdict::Done(result) => ("ack", result.clone(), None),
        Verdict::Released => ("release", None, None),
        Verdict::Failed(failure) => match failure.retry {
            Retry::Backoff => ("retry", Some(failure.text()), None),
            Retry::After(delay) => ("retry", Some(failure.text()), Some(delay.as_secs_f64())),
            Retry::Never => ("dead", Some(failure.text()), None),
        },
    }
}
