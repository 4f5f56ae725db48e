//! Cron expressions, and their next tick in a time zone. `croner` does the syntax and the calendar.

use chrono::DateTime;
use croner::Cron;
use croner::parser::CronParser;

use crate::error::{Error, Result};
use crate::text::quoted;

const FIELDS: [&str; 6] = ["second", "minute", "hour", "day-of-month", "month", "day-of-week"];
const HOUR: usize = 2;
const DAY: i64 = 86_400;

const NICKNAMES: [(&str, &str); 7] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];
const FULL_NAMES: [&str; 19] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
    "sunday",
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
];

pub struct Expression {
    cron: Cron,
    /// Whether it names times of day, which run once however the clocks change.
    names_hours: bool,
}

fn parse_fields(fields: &[&str]) -> Option<Cron> {
    CronParser::builder().sloppy_ranges(true).build().parse(&fields.join(" ")).ok()
}

impl Expression {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let invalid = |problem: &str| {
            Error::invalid(format!("cron {problem}")).hint(
                "Give minute, hour, day of month, month and day of week, as in '30 2 * * mon-fri', \
                 with the second in front if you need it, or a name such as '@daily'.",
            )
        };
        // Other bytes become characters that no field allows.
        let mut text: String =
            text.iter().map(|&byte| char::from(byte.min(0x7f).to_ascii_lowercase())).collect();
        for name in FULL_NAMES {
            text = text.replace(name, &name[..3]);
        }
        let text = NICKNAMES
            .iter()
            .find(|(name, _)| *name == text.trim())
            .map_or(&*text, |(_, fields)| fields);

        let mut fields: Vec<&str> = text.split_whitespace().collect();
        match fields[..] {
            [word] if word.starts_with('@') => {
                return Err(invalid(&format!("has no {}", quoted(word.as_bytes()))));
            }
            [_, _, _, _, _] => fields.insert(0, "0"),
            [_, _, _, _, _, _] => {}
            _ => {
                return Err(invalid(&format!(
                    "must have five or six fields, not {}",
                    fields.len()
                )));
            }
        }
        for (place, field) in fields.iter().enumerate() {
            let mut alone = ["*"; 6];
            alone[place] = field;
            if field.split(',').any(str::is_empty) || parse_fields(&alone).is_none() {
                return Err(invalid(&format!(
                    "has an invalid {} field, {}",
                    FIELDS[place],
                    quoted(field.as_bytes())
                )));
            }
        }
        let cron =
            parse_fields(&fields).ok_or_else(|| invalid("has fields that do not go together"))?;
        let expression = Self { cron, names_hours: !fields[HOUR].starts_with('*') };
        match expression.next_local(0) {
            Some(_) => Ok(expression),
            None => {
                Err(invalid("can never fire: its day-of-month field names no day of its months"))
            }
        }
    }

    /// The first match after a reading of the wall clock, both in seconds since 1970.
    fn next_local(&self, after: i64) -> Option<i64> {
        let after = DateTime::from_timestamp(after, 0)?.naive_utc();
        Some(self.cron.find_next_occurrence(&after, false).ok()?.and_utc().timestamp())
    }

    /// The first tick after a Unix time, in a zone that is `offset(time)` seconds ahead of UTC.
    pub fn next_tick(&self, after: i64, offset: impl Fn(i64) -> i64) -> Option<i64> {
        if self.names_hours {
            // A time that the clocks skip runs when they jump, and one that they repeat runs the first time.
            let matches = std::iter::successors(self.next_local(after + offset(after)), |&local| {
                self.next_local(local)
            });
            return matches
                .map(|local| when_clock_reaches(local, &offset))
                .find(|&tick| tick > after);
        }
        // Every hour counts, a repeated one too. Each round covers a stretch with one offset.
        let mut from = after + 1;
        loop {
            let ahead = offset(from);
            let tick = self.next_local(from - 1 + ahead)? - ahead;
            if offset(tick) == ahead {
                return Some(tick);
            }
            from = first_where(from, tick, |time| offset(time) != ahead);
        }
    }
}

/// The first moment at which the wall clock reads `local` or later.
fn when_clock_reaches(local: i64, offset: impl Fn(i64) -> i64) -> i64 {
    let (before, after) = (offset(local - DAY), offset(local + DAY));
    let reached = |time: i64| time + offset(time) >= local;
    let earliest = local - before.max(after);
    if reached(earliest) {
        earliest
    } else {
        first_where(earliest, local - before.min(after), reached)
    }
}

/// Bisects between a time where the condition fails and a later one where it holds.
fn first_where(mut fails: i64, mut holds: i64, condition: impl Fn(i64) -> bool) -> i64 {
    while holds - fails > 1 {
        let middle = fails.midpoint(holds);
        if condition(middle) { holds = middle } else { fails = middle }
    }
    holds
}

#[cfg(test)]
mod tests;
