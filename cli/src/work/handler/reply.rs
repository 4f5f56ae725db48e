//! What matters in the head of an HTTP reply.

use std::mem::MaybeUninit;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use httparse::{Header, ParserConfig, Response, Status};

const MOST_HEADERS: usize = 200;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// What ends the body, by section 6.3 of RFC 9112.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    Length(u64),
    Chunks,
    Close,
}

pub struct Head {
    pub status: u16,
    pub framing: Framing,
    /// Whether the connection may carry another request.
    pub keeps_alive: bool,
    pub retry_after: Option<Duration>,
}

impl Head {
    /// With its length, or None if it is not all there yet.
    pub fn parse(bytes: &[u8]) -> Result<Option<(Self, usize)>> {
        let mut room = [MaybeUninit::uninit(); MOST_HEADERS];
        let mut reply = Response::new(&mut []);
        let parsed = ParserConfig::default()
            .parse_response_with_uninit_headers(&mut reply, bytes, &mut room);
        let Status::Complete(length) = parsed.context("it is not HTTP")? else { return Ok(None) };
        let status = reply.code.unwrap_or_default();
        let framing = framing(status, reply.headers)?;
        let closes = words(reply.headers, "connection").any(|it| it.eq_ignore_ascii_case(b"close"));
        let keeps_alive =
            reply.version == Some(1) && !closes && framing != Framing::Close && status != 101;
        let retry_after = retry_after(reply.headers);
        Ok(Some((Self { status, framing, keeps_alive, retry_after }, length)))
    }

    /// Such as 103 Early Hints. After 101, no other reply would follow.
    pub fn is_interim(&self) -> bool {
        (100..200).contains(&self.status) && self.status != 101
    }
}

fn values<'a>(headers: &'a [Header], name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    headers.iter().filter(move |it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value)
}

/// The items of a header that is a list, which may take several lines.
fn words<'a>(headers: &'a [Header], name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    values(headers, name).flat_map(|it| it.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// One that is too large counts as the largest.
fn number(text: &[u8]) -> Option<u64> {
    let is_number = !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    is_number.then(|| String::from_utf8_lossy(text).parse().unwrap_or(u64::MAX))
}

fn framing(status: u16, headers: &[Header]) -> Result<Framing> {
    if matches!(status, 100..200 | 204 | 304) {
        return Ok(Framing::Length(0));
    }
    if let Some(coding) = words(headers, "transfer-encoding").last() {
        let is_chunked = coding.eq_ignore_ascii_case(b"chunked");
        return Ok(if is_chunked { Framing::Chunks } else { Framing::Close });
    }
    let mut lengths = words(headers, "content-length").map(number);
    let Some(length) = lengths.next() else { return Ok(Framing::Close) };
    ensure!(lengths.all(|other| other == length), "it has two lengths");
    Ok(Framing::Length(length.context("its length is not a number")?))
}

/// A date counts from the reply's own, so that the endpoint's clock need not agree with ours.
fn retry_after(headers: &[Header]) -> Option<Duration> {
    let date = |text| httpdate::parse_http_date(str::from_utf8(text).ok()?).ok();
    let value = values(headers, "retry-after").next()?;
    let delay = match number(value) {
        Some(seconds) => Duration::from_secs(seconds),
        None => {
            let now = values(headers, "date").find_map(date).unwrap_or_else(SystemTime::now);
            date(value)?.duration_since(now).unwrap_or_default()
        }
    };
    Some(delay.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_retry_after() {
        let seconds = |value: &str| {
            let date = "Date: Mon, 01 Jan 2024 00:01:00 GMT";
            let text = format!("HTTP/1.1 503 No\r\n{date}\r\nRetry-After: {value}\r\n\r\n");
            Head::parse(text.as_bytes()).unwrap().unwrap().0.retry_after.map(|it| it.as_secs())
        };
        assert_eq!(seconds("120"), Some(120));
        assert_eq!(seconds("Mon, 01 Jan 2024 00:01:30 GMT"), Some(30));
        assert_eq!(seconds("Mon, 01 Jan 2024 00:00:00 GMT"), Some(0));
        assert_eq!(seconds(&"9".repeat(30)), Some(LONGEST_RETRY_AFTER.as_secs()));
        assert_eq!(["", "-1", "1.5", "soon"].map(seconds), [None; 4]);
    }
}
