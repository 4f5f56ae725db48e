//! The worker's survey, in the table `survey`.
//!
//! Each batch adds a row with what it has found and how far it has come. The last replaces all rows
//! with one that has the estimate.

use std::time::{Duration, Instant};

use super::cells::Cells;
use super::survey::{Effort, Place};
use crate::pg::array::Array;
use crate::pg::row::Row;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::value::Value;
use crate::pg::varlena::LazyText;
use crate::pg::{catalog, clock, xact};
use crate::shared;
use crate::time::Time;

/// An estimate is used until this long after its survey began, and the next begins half-way.
const GOOD_FOR: Duration = Duration::from_secs(60);

statements! {
    ESTIMATE: whole_table = "
        SELECT queues, numbers FROM queue_ext.survey WHERE stage = 'f' AND began_at BETWEEN $1 AND $2";
    LAST: whole_table = "SELECT began_at, batch,", Place::columns(), "FROM queue_ext.survey ORDER BY batch DESC LIMIT 1";
    FINDINGS: whole_table = "SELECT queues, numbers FROM queue_ext.survey WHERE began_at = $1";
    ADD = "INSERT INTO queue_ext.survey (began_at, batch, queues, numbers,", Place::columns(), ")
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
    REMOVE: whole_table = "DELETE FROM queue_ext.survey WHERE stage <> 'f' OR $1";
}

/// The settled cells. `None` if there are none that are recent.
pub(super) fn latest() -> Option<Cells> {
    // A standby cannot read the table, which is not logged.
    if xact::is_standby() {
        return None;
    }
    let now = clock::now();
    ESTIMATE.first(Latest, &[&(now - GOOD_FOR), &now], read)
}

/// Has the worker go on with its surveys, or begin them.
pub(super) fn ask_for_more(is_urgent: bool) {
    let now = Instant::now();
    shared::with_database(|database| database.throttle.survey_wanted_at = Some(now));
    if is_urgent {
        shared::call_worker(catalog::current_database(), clock::now());
    }
}

/// One batch of the worker's. Returns when the next is due.
pub fn go_on(until: Instant) -> Time {
    let now = clock::now();
    let last =
        LAST.first(Latest, &[], |row| (row.get::<Time>(), row.get::<i64>(), Place::read(row)));
    let batch = last.as_ref().map_or(0, |(_, batch, _)| batch + 1);
    let is_within = |time: Time, age: Duration| (now - age..=now).contains(&time);
    let (began_at, mut place) = match last {
        Some((at, _, place)) if !place.is_finished() && is_within(at, GOOD_FOR) => (at, place),
        Some((at, ..)) if is_within(at, GOOD_FOR / 2) => return at + GOOD_FOR / 2,
        _ => {
            REMOVE.run(Latest, &[&false]);
            (now, Place::start(Effort::THOROUGH))
        }
    };

    let mut cells = Cells::default();
    let mut has_more = place.step(&mut cells);
    while has_more && Instant::now() < until {
        has_more = place.step(&mut cells);
    }
    if !has_more || place.is_finished() {
        // What is known so far goes into one row.
        FINDINGS.each(Latest, &[&began_at], |row| cells.add_all(read(row)));
        REMOVE.run(Latest, &[&place.is_finished()]);
        if place.is_sampling() {
            place = Place::after_sample(Effort::THOROUGH, cells.len());
        } else {
            cells = cells.settled();
        }
    }
    let (queues, numbers) = cells.to_columns();
    let findings: [&dyn Value; 4] = [&began_at, &batch, &queues, &numbers];
    ADD.run(Latest, &[&findings[..], &place.writable()].concat());
    Time::DAWN
}

fn read(row: &Row) -> Cells {
    let (queues, numbers): (Array<LazyText>, Array<i64>) = (row.get(), row.get());
    let queues = queues.elements().into_iter().flatten().map(|it| it.bytes().into());
    Cells::from_columns(queues.collect(), &Vec::from_iter(numbers.elements().into_iter().flatten()))
}
