//! One field of a cron expression, and the forms of it that `croner` does not read by itself.

use crate::error::Error;
use crate::text::quoted;

#[rustfmt::skip]
pub const MONTHS: [&str; 12] = [
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
];
pub const WEEKDAYS: [&str; 7] =
    ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

pub struct Field {
    pub name: &'static str,
    first: u32,
    /// How many values there are before they start over.
    count: u32,
    /// The names of the values, from the first on.
    words: &'static [&'static str],
}

pub const FIELDS: [Field; 6] = [
    Field { name: "second", first: 0, count: 60, words: &[] },
    Field { name: "minute", first: 0, count: 60, words: &[] },
    Field { name: "hour", first: 0, count: 24, words: &[] },
    Field { name: "day-of-month", first: 1, count: 31, words: &[] },
    Field { name: "month", first: 1, count: 12, words: &MONTHS },
    Field { name: "day-of-week", first: 0, count: 7, words: &WEEKDAYS },
];
pub const HOUR: usize = 2;

impl Field {
    /// Turns each range that wraps into a list: `22-2/2` into `22,0,2`.
    pub fn unwrap_ranges(&self, text: &str) -> String {
        // A `+` before the days of the week says that both day fields must match.
        let (plus, list) = text.split_at(usize::from(text.starts_with('+')));
        plus.to_owned() + &rewrite_items(list, |item| self.unwrap_range(item))
    }

    fn unwrap_range(&self, item: &str) -> Option<String> {
        let (item, nth) = item.split_at(item.find('#').unwrap_or(item.len()));
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let (from, to) = range.split_once('-')?;
        let (from, to, step) = (self.value(from)?, self.value(to)?, number(step)?);
        (from > to && step > 0).then(|| {
            let length = (to + self.count - from) % self.count;
            let values = (from..=from + length).step_by(step as usize);
            let values = values.map(|value| (value - self.first) % self.count + self.first);
            values.map(|value| format!("{value}{nth}")).collect::<Vec<_>>().join(",")
        })
    }

    fn value(&self, text: &str) -> Option<u32> {
        // Sunday is 7 as well as 0.
        let last = self.first + self.count - u32::from(self.words != WEEKDAYS);
        let named = (self.first..).zip(self.words).find(|(_, word)| &word[..3] == text);
        named.map(|(value, _)| value).or(number(text)).filter(|it| (self.first..=last).contains(it))
    }

    /// The warning for a step that never gets to a second value, as in `*/90` for minutes.
    pub fn doubt(&self, text: &str) -> Option<Error> {
        let mut steps = text.split([',', '#']).filter_map(|item| number(item.split_once('/')?.1));
        steps.find(|&step| step > self.count).map(|step| {
            Error::doubtful(format!(
                "cron has a step of {step} in its {} field, {}, which has only {} values",
                self.name,
                quoted(text.as_bytes()),
                self.count
            ))
            .detail("A step does not carry over into the next field: only its first value matches.")
            .hint("Every 90 minutes takes two schedules, '0 */3 * * *' and '30 1/3 * * *'.")
        })
    }
}

/// The day-of-month field for a month of this length, with pg_cron's `$` as `l`, and with each
/// `l-2` or `l-2w` counted back from the last day.
pub fn days_for_month(text: &str, length: u32) -> String {
    rewrite_items(text, |item| {
        let item = item.replace('$', "l");
        let Some(back) = item.strip_prefix("l-") else { return Some(item) };
        let (back, weekday) = back.strip_suffix('w').map_or((back, ""), |back| (back, "w"));
        let back = number(back).filter(|&back| back < 31)?;
        // A month that is too short to count back in has no 31st either.
        Some(format!("{}{weekday}", if back < length { length - back } else { 31 }))
    })
}

/// Replaces those items of a list for which `rewrite` has something.
fn rewrite_items(list: &str, rewrite: impl Fn(&str) -> Option<String>) -> String {
    let items = list.split(',').map(|item| rewrite(item).unwrap_or_else(|| item.into()));
    items.collect::<Vec<_>>().join(",")
}

/// Digits only, and no more than `croner` takes.
pub fn number(text: &str) -> Option<u32> {
    text.parse::<u16>().ok().filter(|_| !text.starts_with('+')).map(u32::from)
}
