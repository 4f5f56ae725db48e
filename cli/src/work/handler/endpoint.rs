//! Posting a job to a URL.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{DATE, HeaderMap, RETRY_AFTER};
use hyper::{Response, StatusCode};

use super::output::{Capture, Tail};
use super::pool::{Connection, Pool};
use super::request::{Template, Url};
use super::{Outcome, Stop};
use crate::database::describe;
use crate::work::brake::Health;
use crate::work::job::{Failure, Job, Retry, Verdict};
use crate::work::options::{Options, ResultForm};

const DO_NOT_RETRY: StatusCode = StatusCode::UNPROCESSABLE_ENTITY;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub struct Endpoint {
    template: Template,
    pool: Pool,
    result: Option<ResultForm>,
}

impl Endpoint {
    pub fn new(url: &str, options: &Options) -> Result<Self> {
        let url = Url::parse(url)?;
        let template = Template::new(&url, &options.headers)?;
        Ok(Self {
            template,
            pool: Pool::new(&url, options.unix_socket.clone())?,
            result: options.result,
        })
    }

    pub async fn run(&self, job: &Job, mut stop: Stop) -> Outcome {
        let mut is_connecting = false;
        let verdict = tokio::select! {
            biased;
            outcome = self.post(job, &mut is_connecting) => return outcome,
            verdict = stop.ordered() => verdict,
        };
        match verdict {
            Verdict::Failed(failure) if is_connecting => {
                Outcome::unreached(format!("cannot connect to the endpoint: {}", failure.reason))
            }
            verdict => Outcome { verdict, health: Health::Unknown },
        }
    }

    async fn post(&self, job: &Job, is_connecting: &mut bool) -> Outcome {
        loop {
            let (mut connection, is_new) = match self.pool.take() {
                Some(connection) => (connection, false),
                None => {
                    *is_connecting = true;
                    // Boxed, since it is large and seldom needed.
                    match Box::pin(self.pool.connect()).await {
                        Ok(connection) => (connection, true),
                        Err(error) => return Outcome::unreached(describe(&*error)),
                    }
                }
            };
            *is_connecting = false;
            if connection.sender.ready().await.is_ok() {
                match connection.sender.try_send_request(self.template.request(job)).await {
                    Ok(reply) => return self.read(reply, connection).await,
                    Err(error) if error.message().is_none() => return broken(error.error()),
                    // The connection was closed before anything was sent on it.
                    Err(_) => {}
                }
            }
            if is_new {
                return Outcome::unreached("the endpoint hangs up before it is asked".into());
            }
        }
    }

    async fn read(&self, reply: Response<Incoming>, connection: Connection) -> Outcome {
        let (head, mut body) = reply.into_parts();
        let succeeded = head.status.is_success();
        let (mut capture, mut tail) = (Capture::new(self.result), Tail::default());
        loop {
            match body.frame().await.map(|frame| frame.map(|it| it.into_data().unwrap_or_default()))
            {
                Some(Ok(bytes)) if succeeded => capture.push(&bytes),
                Some(Ok(bytes)) => tail.push(&bytes),
                // A handler may send its status first, and die in the middle of its work.
                Some(Err(error)) if succeeded => return broken(&error),
                Some(Err(_)) => break,
                None => break self.pool.put_back(connection),
            }
        }
        if succeeded {
            return Outcome { verdict: capture.verdict(), health: Health::Working };
        }
        let retry = match head.status {
            DO_NOT_RETRY => Retry::Never,
            _ => retry_after(&head.headers).map_or(Retry::Backoff, Retry::After),
        };
        let (code, words) = (head.status.as_u16(), head.status.canonical_reason().unwrap_or(""));
        let reason = format!("HTTP {code} {words}").trim_end().into();
        // These are what a proxy answers for a server that is down, unless a time is given.
        let is_doubtful = (502..=504).contains(&code) && retry == Retry::Backoff;
        Outcome {
            verdict: Failure { reason, output: tail.text(), retry }.into(),
            health: if is_doubtful { Health::Doubtful } else { Health::Working },
        }
    }
}

fn broken(error: &hyper::Error) -> Outcome {
    let failure = Failure::new(format!("no complete reply: {}", describe(error)));
    Outcome { verdict: failure.into(), health: Health::Doubtful }
}

/// A date counts from the reply's own, so that the endpoint's clock need not agree with ours.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let value = text(RETRY_AFTER).filter(|value| !value.is_empty())?;
    let delay = if value.bytes().all(|byte| byte.is_ascii_digit()) {
        Duration::from_secs(value.parse().unwrap_or(u64::MAX))
    } else {
        let now = date(DATE).unwrap_or_else(SystemTime::now);
        date(RETRY_AFTER)?.duration_since(now).unwrap_or_default()
    };
    Some(delay.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_retry_after() {
        let seconds = |value: &str| {
            let headers = [(RETRY_AFTER, value), (DATE, "Mon, 01 Jan 2024 00:01:00 GMT")];
            let headers = headers.into_iter().map(|(name, it)| (name, it.parse().unwrap()));
            retry_after(&headers.collect()).map(|delay| delay.as_secs())
        };
        assert_eq!(seconds("120"), Some(120));
        assert_eq!(seconds("Mon, 01 Jan 2024 00:01:30 GMT"), Some(30));
        assert_eq!(seconds("Mon, 01 Jan 2024 00:00:00 GMT"), Some(0));
        assert_eq!(seconds(&"9".repeat(30)), Some(LONGEST_RETRY_AFTER.as_secs()));
        assert_eq!(["", "-1", "1.5", "soon"].map(seconds), [None; 4]);
    }
}
