//! What the `timezone` of a schedule means.
//!
//! `AT TIME ZONE` surprises people in three ways: `+02:00` is west of Greenwich, `CET` has no
//! summer time, and any word with a number after it is a zone. So a text is tried as a bare offset,
//! a zone's name, an abbreviation and a POSIX rule, in that order.

use crate::error::{Error, Result};
use crate::pg::time_zone::{self, Rules, without_session_zone};
use crate::text::quoted;

const HOUR: i64 = 3600;
/// PostgreSQL's limit for the offset of a timestamp.
const OFFSET_LIMIT: i64 = 16 * HOUR;

pub enum Zone<'a> {
    Fixed(i64),
    Rules(Rules),
    Abbreviation(&'a [u8]),
    /// Whatever `AT TIME ZONE` makes of it, as in 0.1.0.
    Legacy(&'a [u8]),
}

impl<'a> Zone<'a> {
    pub fn parse(text: &'a [u8]) -> Result<Self> {
        ascii(text).and_then(Self::find).ok_or_else(|| unknown(text))
    }

    pub fn parse_legacy(text: &'a [u8]) -> Result<Self> {
        time_zone::is_known_to_sql(text).then_some(Self::Legacy(text)).ok_or_else(|| unknown(text))
    }

    fn find(text: &'a str) -> Option<Self> {
        if text.starts_with(starts_offset) {
            return iso_offset(text).map(Self::Fixed);
        }
        Rules::named(text)
            .map(Self::Rules)
            .or_else(|| Self::abbreviation(text))
            .or_else(|| posix(text).map(Self::Rules))
    }

    fn abbreviation(word: &'a str) -> Option<Self> {
        let word = word.trim_ascii().as_bytes();
        let is_known = word.iter().all(u8::is_ascii_alphabetic)
            && without_session_zone(|| time_zone::is_known_to_sql(word));
        is_known.then_some(Self::Abbreviation(word))
    }

    /// By how many seconds the zone is ahead of UTC at a Unix time.
    pub fn offset(&self, time: i64) -> i64 {
        match *self {
            Self::Fixed(offset) => offset,
            Self::Rules(rules) => rules.offset(time),
            Self::Abbreviation(word) => without_session_zone(|| time_zone::sql_offset(word, time)),
            Self::Legacy(text) => time_zone::sql_offset(text, time),
        }
    }
}

/// The warning for a word and an offset that POSIX's sign puts somewhere else than the word alone:
/// `UTC+2` and `Etc/GMT+2`, but not `UTC+0` or `JST-9`.
pub fn doubt(text: &[u8], now: i64) -> Option<Error> {
    let text = ascii(text)?;
    let (word, number) = text.split_at(text.find(starts_offset)?);
    if number.contains(|it: char| it.is_ascii_alphabetic()) {
        return None;
    }
    let word = Zone::abbreviation(word.rsplit('/').next()?)?;
    let offset = Zone::find(text)?.offset(now);
    (offset != word.offset(now)).then(|| {
        let side = if offset < 0 { "west" } else { "east" };
        let (hours, minutes) = (offset.abs() / HOUR, offset.abs() % HOUR / 60);
        Error::doubtful(format!(
            "timezone {} is {hours:02}:{minutes:02} {side} of Greenwich",
            quoted(text.as_bytes())
        ))
        .detail("After a word, an offset has POSIX's sign, which is the opposite of ISO 8601's.")
        .hint("Give a name such as 'Europe/Athens', or a bare offset: '+02:00' is east, '-02:00' west.")
    })
}

fn ascii(text: &[u8]) -> Option<&str> {
    str::from_utf8(text.trim_ascii()).ok().filter(|text| text.is_ascii() && !text.is_empty())
}

fn unknown(text: &[u8]) -> Error {
    Error::invalid("timezone must be a time zone that PostgreSQL knows")
        .detail(format!("It is {}.", quoted(text)))
        .hint("The view pg_timezone_names lists them.")
}

fn starts_offset(character: char) -> bool {
    matches!(character, '+' | '-' | '0'..='9')
}

/// Reads `+2`, `+02`, `-0530`, `5:30` or `+05:30:15`.
fn iso_offset(text: &str) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text).trim_ascii_start();
    let parts: Vec<&str> = match digits.len() {
        length @ (3 | 4) if !digits.contains(':') => {
            vec![&digits[..length - 2], &digits[length - 2..]]
        }
        _ => digits.split(':').collect(),
    };
    let mut units = [HOUR, 60, 1].into_iter();
    let mut seconds = 0;
    for part in parts {
        let is_number = part.len() <= 2 && part.bytes().all(|byte| byte.is_ascii_digit());
        seconds += part.parse().ok().filter(|&n: &i64| is_number && n < 60)? * units.next()?;
    }
    (seconds < OFFSET_LIMIT).then_some(sign * seconds)
}

/// A POSIX rule. Only one that gives the dates of summer time, or has its words in angle brackets,
/// may make up its own words: in any other, an unknown word is more likely a mistake.
fn posix(text: &str) -> Option<Rules> {
    let is_explicit = text.contains(',') || text.starts_with('<');
    let mut words = text.split(|it| starts_offset(it) || it == ':').filter(|it| !it.is_empty());
    if !is_explicit && !words.all(|word| Zone::abbreviation(word).is_some()) {
        return None;
    }
    // POSIX reads `UTC+0100` as a hundred hours.
    Rules::named_or_posix(text).filter(|rules| rules.offset(0).abs() < OFFSET_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_offset_is_east_of_greenwich() {
        for text in ["+2", "2", "+02", "+0200", "+200", "+2:00", "02:00", "+02:00:00", "+ 2"] {
            assert_eq!(iso_offset(text), Some(2 * HOUR), "{text}");
        }
        assert_eq!(iso_offset("-0530"), Some(-5 * HOUR - 1800));
        assert_eq!(iso_offset("-00:30:15"), Some(-1815));
        for text in ["+", "+16", "+2:60", "+2:", "+-2", "+2:+1", "+5.5", "+02000", "1:1:1:1", "2h"]
        {
            assert_eq!(iso_offset(text), None, "{text}");
        }
    }
}
