//! Which readings of a wall clock match six fields. A reading is in seconds since 1970.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime};
use croner::Cron;
use croner::parser::CronParser;

use super::field::days_for_month;

const SHORTEST_MONTH: u32 = 28;
/// A date falls on each day of the week within 40 years, even 29 February around 2100.
const LONGEST_GAP_IN_DAYS: usize = 41 * 366;

pub enum Calendar {
    Plain(Box<Cron>),
    /// For `L-2`, which `croner` lacks: the days that match in months of 28, 29, 30 and 31 days.
    FromMonthsEnd {
        times: Box<Cron>,
        days: Vec<Cron>,
    },
}

impl Calendar {
    pub fn parse([second, minute, hour, day, month, weekday]: [&str; 6]) -> Option<Self> {
        let parse = |fields: [&str; 6]| {
            CronParser::builder().sloppy_ranges(true).build().parse(&fields.join(" ")).ok()
        };
        let days: Vec<String> = (SHORTEST_MONTH..=31).map(|it| days_for_month(day, it)).collect();
        if days.iter().all(|it| *it == days[0]) {
            return Some(Self::Plain(
                parse([second, minute, hour, &days[0], month, weekday])?.into(),
            ));
        }
        let days = days.iter().map(|day| parse(["*", "*", "*", day, month, weekday]));
        Some(Self::FromMonthsEnd {
            times: parse([second, minute, hour, "*", "*", "*"])?.into(),
            days: days.collect::<Option<_>>()?,
        })
    }

    /// The first match after a reading.
    pub fn next(&self, after: i64) -> Option<i64> {
        let after = DateTime::from_timestamp(after, 0)?.naive_utc();
        let next = match self {
            Self::Plain(cron) => cron.find_next_occurrence(&after, false).ok()?,
            Self::FromMonthsEnd { times, days } => {
                let soonest = times.find_next_occurrence(&after, false).ok()?;
                let mut dates = soonest.date().iter_days().take(LONGEST_GAP_IN_DAYS);
                let date = dates.find(|&date| has_date(days, date))?;
                times.find_next_occurrence(&soonest.max(midnight(date)), true).ok()?
            }
        };
        Some(next.and_utc().timestamp())
    }
}

fn has_date(days: &[Cron], date: NaiveDate) -> bool {
    let days = &days[(u32::from(date.num_days_in_month()) - SHORTEST_MONTH) as usize];
    days.is_time_matching(&midnight(date)).unwrap_or(false)
}

fn midnight(date: NaiveDate) -> NaiveDateTime {
    date.and_time(NaiveTime::MIN)
}
