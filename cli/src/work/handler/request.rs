//! The URL, and the request that carries a job to it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::BytesMut;
use http::Uri;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::facts::{ascii_json, plain_headers};
use crate::work::job::Job;

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'+');
/// Web servers refuse a request with more than about 100 headers.
const MOST_PLAIN_HEADERS: usize = 50;

pub struct Url {
    pub is_secure: bool,
    pub host: String,
    pub port: u16,
    /// The host and the port as they were written.
    authority: String,
    credentials: Option<String>,
    path: String,
}

impl Url {
    /// No error quotes the text, which may hold a secret.
    pub fn parse(text: &str) -> Result<Self> {
        let uri: Uri = text.parse().context("invalid --url")?;
        let (is_secure, authority) = match (uri.scheme_str(), uri.authority()) {
            (Some(scheme @ ("http" | "https")), Some(it)) => (scheme == "https", it),
            _ => bail!("--url must begin with http:// or https://"),
        };
        let host = authority.host();
        ensure!(!host.is_empty(), "--url has no host");
        let (credentials, server) = match authority.as_str().rsplit_once('@') {
            Some((credentials, server)) => (Some(credentials.into()), server),
            None => (None, authority.as_str()),
        };
        let port = match server.strip_prefix(host).unwrap_or(server).trim_start_matches(':') {
            "" => Some(if is_secure { 443 } else { 80 }),
            port => port.parse().ok().filter(|&port| port != 0),
        };
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        Ok(Self {
            is_secure,
            host: host.trim_matches(['[', ']']).into(),
            port: port.context("the port in --url must be a number from 1 to 65535")?,
            authority: server.into(),
            credentials,
            path: format!("{}{query}", uri.path()),
        })
    }
}

/// What all requests have in common.
pub struct Template(BytesMut);

impl Template {
    pub fn new(url: &Url, given: &[String]) -> Result<Self> {
        let mut headers = HeaderMap::new();
        headers.insert(header::HOST, url.authority.parse()?);
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers
            .insert(header::USER_AGENT, concat!("queue-ext/", env!("CARGO_PKG_VERSION")).parse()?);
        if let Some(credentials) = &url.credentials {
            let colon = if credentials.contains(':') { "" } else { ":" };
            let pair: Vec<u8> = percent_decode_str(credentials).chain(colon.bytes()).collect();
            let value = format!("Basic {}", BASE64_STANDARD.encode(pair));
            headers.insert(header::AUTHORIZATION, value.parse()?);
        }
        headers.extend(parse_headers(given)?);
        let mut start = BytesMut::from(format!("POST {} HTTP/1.1\r\n", url.path).as_str());
        for (name, value) in &headers {
            line(&mut start, name.as_str(), value.as_bytes());
        }
        Ok(Self(start))
    }

    pub fn write_request(&self, job: &Job, out: &mut BytesMut) {
        out.extend_from_slice(&self.0);
        for (name, number) in [
            ("content-length", job.payload.len() as i64),
            ("queue-job-id", job.id),
            ("queue-job-attempt", job.attempt.into()),
            ("queue-job-max-attempts", job.max_attempts.into()),
        ] {
            line(out, name, itoa::Buffer::new().format(number).as_bytes());
        }
        add(out, "queue-job-receipt", &job.receipt);
        add(out, "queue-job-queue", &Cow::from(utf8_percent_encode(&job.queue, ESCAPED)));
        match &job.headers {
            Some(json) => add_job_headers(out, &String::from_utf8_lossy(json)),
            None => add(out, "queue-job-headers", "{}"),
        }
        out.extend_from_slice(b"\r\n");
        out.extend_from_slice(&job.payload);
    }
}

/// The prefix keeps a producer from setting a header that means something, such as Authorization.
fn add_job_headers(out: &mut BytesMut, json: &str) {
    add(out, "queue-job-headers", &ascii_json(json));
    // Web servers drop a header that has "_" in its name, and join those that differ only in case.
    let plain: BTreeMap<_, _> = (plain_headers(json).take(MOST_PLAIN_HEADERS))
        .map(|(name, value)| (name.to_lowercase().replace('_', "-"), value))
        .collect();
    for (name, value) in plain {
        add(out, &format!("queue-header-{name}"), &value);
    }
}

/// All of a job's text goes through here, which leaves out a value that would not arrive as it is.
fn add(out: &mut BytesMut, name: &str, value: &str) {
    let is_printable = value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if is_printable && value.trim_ascii().len() == value.len() {
        line(out, name, value.as_bytes());
    }
}

fn line(out: &mut BytesMut, name: &str, value: &[u8]) {
    for part in [name.as_bytes(), b": ", value, b"\r\n"] {
        out.extend_from_slice(part);
    }
}

fn parse_headers(given: &[String]) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for argument in given {
        let lines = match argument.strip_prefix('@') {
            Some(file) => {
                let text = std::fs::read_to_string(file);
                let text = text.with_context(|| format!("cannot read headers from {file}"))?;
                text.lines().filter(|line| !line.trim().is_empty()).map(String::from).collect()
            }
            None => vec![argument.clone()],
        };
        for line in lines {
            let (name, value) =
                line.split_once(':').context("write a --header as \"Name: value\"")?;
            let name: HeaderName = name.parse().context("invalid --header")?;
            let frames = [header::CONTENT_LENGTH, header::TRANSFER_ENCODING].contains(&name);
            ensure!(
                !frames && !name.as_str().starts_with("queue-job-"),
                "--header cannot set {name}"
            );
            let value = value.trim().parse().with_context(|| format!("invalid --header {name}"))?;
            headers.try_append(name, value)?;
        }
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_a_url_apart() {
        let url = Url::parse("https://ann:a%40b@[::1]?x=1#part").unwrap();
        assert_eq!((url.is_secure, url.host.as_str(), url.port), (true, "::1", 443));
        let template = Template::new(&url, &["Content-Type: text/plain".into()]).unwrap();
        let lines: Vec<_> = str::from_utf8(&template.0).unwrap().lines().collect();
        assert_eq!(lines[..3], ["POST /?x=1 HTTP/1.1", "host: [::1]", "content-type: text/plain"]);
        assert_eq!(lines[4..], ["authorization: Basic YW5uOmFAYg=="]);
    }

    #[test]
    fn refuses_what_is_not_a_web_address() {
        for text in ["localhost:80", "ftp://a/", "http://", "http://:80/", "http://a:99999/", "/a"]
        {
            assert!(Url::parse(text).is_err(), "{text}");
        }
    }
}
