//! What every request must pass, and the headers that every answer gets.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

/// No password is checked for this long, which makes guessing slow.
const AFTER_A_WRONG_PASSWORD: Duration = Duration::from_millis(200);

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

pub struct Guard {
    password: Option<String>,
    hosts: Vec<Authority>,
    next_try: Mutex<Instant>,
}

pub async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let mut response = if !guard.knows_host(headers) {
        let remedy = "This host name is not allowed. If it is yours, start the dashboard with --allow-host.\n";
        (StatusCode::FORBIDDEN, remedy).into_response()
    } else if !request.method().is_safe() && !guard.is_from_our_page(headers) {
        (StatusCode::FORBIDDEN, "This request did not come from the dashboard's own pages.\n")
            .into_response()
    } else if !guard.has_password(headers).await {
        let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="queue_ext", charset="UTF-8""#)];
        (
            StatusCode::UNAUTHORIZED,
            challenge,
            "Give the dashboard's password, with any user name.\n",
        )
            .into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

impl Guard {
    pub fn new(password: Option<String>, hosts: &[String]) -> Result<Self> {
        let parse = |host: &String| {
            host.parse().ok().with_context(|| {
                format!("--allow-host must be a name like queues.example.com, not {host:?}")
            })
        };
        Ok(Self {
            password,
            hosts: hosts.iter().map(parse).collect::<Result<_>>()?,
            next_try: Mutex::new(Instant::now()),
        })
    }

    /// Another site can point a name of its own at our address, and its pages could then read ours.
    /// It cannot do that with an IP address.
    fn knows_host(&self, headers: &HeaderMap) -> bool {
        text(headers, "host").and_then(|it| it.parse::<Authority>().ok()).is_some_and(|given| {
            let name = given.host();
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || name.eq_ignore_ascii_case("localhost")
                || self.hosts.iter().any(|known| known.host().eq_ignore_ascii_case(name))
        })
    }

    /// Browsers set both headers themselves. They send the first only to HTTPS and to localhost.
    fn is_from_our_page(&self, headers: &HeaderMap) -> bool {
        if let Some(site) = text(headers, "sec-fetch-site") {
            return site == "same-origin";
        }
        let origin = text(headers, "origin")
            .and_then(|it| it.split_once("://")?.1.parse::<Authority>().ok());
        origin.is_some_and(|origin| {
            text(headers, "host").is_some_and(|host| origin == host) || self.hosts.contains(&origin)
        })
    }

    async fn has_password(&self, headers: &HeaderMap) -> bool {
        let Some(wanted) = &self.password else { return true };
        let Some(given) = password_in(headers) else { return false };
        // A right one waits its turn too, or a quick answer would tell it from the wrong ones.
        let mut next_try = self.next_try.lock().await;
        sleep_until(*next_try).await;
        let is_right: bool = given.ct_eq(wanted.as_bytes()).into();
        if !is_right {
            *next_try = Instant::now() + AFTER_A_WRONG_PASSWORD;
        }
        is_right
    }
}

fn password_in(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, encoded) = text(headers, "authorization")?.split_once(' ')?;
    let both = BASE64_STANDARD
        .decode(encoded.trim())
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some(both.splitn(2, |&byte| byte == b':').nth(1)?.to_vec())
}
