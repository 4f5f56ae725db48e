//! Renewing leases, which also tells us of a cancel or a timeout.

use std::time::Duration;

use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::session::Parameters;
use super::{Fault, Session};
use crate::work::held::Beat;

const HEARTBEAT: &str = "
    SELECT status, pg_catalog.date_part('epoch', lease_until - pg_catalog.clock_timestamp())
    FROM @schema@.queue_heartbeat($1, pg_catalog.make_interval(secs => $2))";

pub enum Status {
    /// With what is left of the lease.
    Held(Duration),
    Busy,
    /// With the server's word for it.
    Lost(String),
}

/// Returns a status for each receipt, in order.
pub async fn heartbeat(
    session: &mut Session,
    beat: &Beat,
    lease: Option<Duration>,
) -> Result<Vec<Status>, Fault> {
    let receipts: Vec<&str> = beat.receipts.iter().map(|receipt| &**receipt).collect();
    let seconds = lease.map(|lease| lease.as_secs_f64());
    let parameters: Parameters = &[(&receipts, Type::TEXT_ARRAY), (&seconds, Type::FLOAT8)];
    let rows = session.call(HEARTBEAT, parameters, Duration::ZERO, Some(beat.shortest)).await?;
    rows.iter().map(status).collect()
}

fn status(row: &Row) -> Result<Status, Fault> {
    Ok(match row.try_get(0)? {
        "held" => Status::Held(Duration::try_from_secs_f64(row.try_get(1)?).unwrap_or_default()),
        "busy" => Status::Busy,
        other => Status::Lost(other.replace('_', " ")),
    })
}
