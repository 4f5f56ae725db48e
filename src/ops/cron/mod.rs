//! Cron expressions, and their next tick in a time zone. `croner` does most of the syntax.

mod calendar;
mod field;
pub mod zone;

use self::calendar::Calendar;
use self::field::{FIELDS, HOUR, MONTHS, WEEKDAYS};
use crate::error::{Error, Result};
use crate::text::quoted;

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

pub struct Expression {
    ticks: Ticks,
    /// The warnings for whoever saves it.
    pub doubts: Vec<Error>,
}

enum Ticks {
    /// pg_cron's `45 seconds`. Counted from 1970, so that the beat is even and needs no memory.
    Every(i64),
    Fields {
        calendar: Calendar,
        /// Whether it names times of day, which run once however the clocks change.
        names_hours: bool,
    },
}

fn invalid(problem: &str) -> Error {
    Error::invalid(format!("cron {problem}")).hint(
        "Give minute, hour, day of month, month and day of week, as in '30 2 * * mon-fri', \
         with the second in front if you need it, or a name such as '@daily'.",
    )
}

impl Expression {
    pub fn parse(text: &[u8]) -> Result<Self> {
        // Other bytes become characters that no field allows.
        let mut text: String =
            text.iter().map(|&byte| char::from(byte.min(0x7f).to_ascii_lowercase())).collect();
        for name in MONTHS.iter().chain(&WEEKDAYS) {
            text = text.replace(name, &name[..3]);
        }
        let text = text.trim();
        let text = NICKNAMES.iter().find(|(name, _)| *name == text).map_or(text, |(_, it)| it);

        if text.split_once('=').is_some_and(|(before, _)| before.trim_end().ends_with("tz")) {
            return Err(invalid("must not name a time zone").hint(
                "Give the zone in the argument timezone, as in timezone => 'Europe/Berlin'.",
            ));
        }
        if let Some(count) = text.strip_suffix("seconds").or(text.strip_suffix("second")) {
            let seconds = field::number(count.trim_end()).filter(|it| (1..60).contains(it));
            let seconds = seconds.ok_or_else(|| invalid("must count from 1 to 59 seconds"))?;
            return Ok(Self { ticks: Ticks::Every(seconds.into()), doubts: Vec::new() });
        }
        match *text.split_whitespace().collect::<Vec<_>>() {
            [word] if word.starts_with('@') => {
                Err(invalid(&format!("has no {}", quoted(word.as_bytes()))))
            }
            [a, b, c, d, e] => Self::from_fields(["0", a, b, c, d, e]),
            [a, b, c, d, e, f] => Self::from_fields([a, b, c, d, e, f]),
            ref fields => {
                Err(invalid(&format!("must have five or six fields, not {}", fields.len())))
            }
        }
    }

    fn from_fields(typed: [&str; 6]) -> Result<Self> {
        let mut fields = typed.map(String::from);
        for (place, (field, text)) in FIELDS.iter().zip(&mut fields).enumerate() {
            let is_valid = |text: &str| {
                let mut alone = ["*"; 6];
                alone[place] = text;
                !text.split(',').any(str::is_empty) && Calendar::parse(alone).is_some()
            };
            // What `croner` reads by itself stays as it is, and so means what it meant to 0.1.0.
            if is_valid(text) {
                continue;
            }
            *text = field.unwrap_ranges(text);
            if !is_valid(text) {
                let typed = quoted(typed[place].as_bytes());
                return Err(invalid(&format!("has an invalid {} field, {typed}", field.name)));
            }
        }
        let calendar = Calendar::parse(fields.each_ref().map(String::as_str))
            .ok_or_else(|| invalid("has fields that do not go together"))?;
        if calendar.next(0).is_none() {
            return Err(invalid(
                "can never fire: its day-of-month field names no day of its months",
            ));
        }
        Ok(Self {
            ticks: Ticks::Fields { calendar, names_hours: !typed[HOUR].starts_with('*') },
            doubts: FIELDS.iter().zip(typed).filter_map(|(it, text)| it.doubt(text)).collect(),
        })
    }

    /// The first tick after a Unix time, in a zone that is `offset(time)` seconds ahead of UTC.
    pub fn next_tick(&self, after: i64, offset: impl Fn(i64) -> i64) -> Option<i64> {
        let (calendar, names_hours) = match &self.ticks {
            Ticks::Every(seconds) => return Some((after.div_euclid(*seconds) + 1) * seconds),
            Ticks::Fields { calendar, names_hours } => (calendar, *names_hours),
        };
        if names_hours {
            // A time that the clocks skip runs when they jump, and one that they repeat runs the first time.
            let matches = std::iter::successors(calendar.next(after + offset(after)), |&local| {
                calendar.next(local)
            });
            return matches
                .map(|local| when_clock_reaches(local, &offset))
                .find(|&tick| tick > after);
        }
        // Every hour counts, a repeated one too. Each round covers a stretch with one offset.
        let mut from = after + 1;
        loop {
            let ahead = offset(from);
            let tick = calendar.next(from - 1 + ahead)? - ahead;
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
