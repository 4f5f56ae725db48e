//! Posting a job to a URL.

use anyhow::Result;
use http::StatusCode;

use super::exchange::Connection;
use super::output::{Capture, Tail};
use super::pool::Pool;
use super::request::{Template, Url};
use super::{Outcome, Stop};
use crate::database::describe;
use crate::work::brake::Health;
use crate::work::job::{Failure, Job, Retry, Verdict};
use crate::work::options::{Options, ResultForm};

const DO_NOT_RETRY: u16 = 422;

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

    /// A request is never sent twice, since one that got no reply may have run.
    async fn post(&self, job: &Job, is_connecting: &mut bool) -> Outcome {
        let connection = match self.pool.take() {
            Some(connection) => connection,
            None => {
                *is_connecting = true;
                // Boxed, since it is large and seldom needed.
                match Box::pin(self.pool.connect()).await {
                    Ok(connection) => connection,
                    Err(error) => return Outcome::unreached(describe(&*error)),
                }
            }
        };
        *is_connecting = false;
        self.exchange(job, connection).await.unwrap_or_else(|error| {
            let failure = Failure::new(format!("no complete reply: {}", describe(&*error)));
            Outcome { verdict: failure.into(), health: Health::Doubtful }
        })
    }

    async fn exchange(&self, job: &Job, mut connection: Connection) -> Result<Outcome> {
        self.template.write_request(job, &mut connection.output);
        let head = connection.head().await?;
        let succeeded = (200..300).contains(&head.status);
        let (mut capture, mut tail) = (Capture::new(self.result), Tail::default());
        let keep = |bytes: &[u8]| if succeeded { capture.push(bytes) } else { tail.push(bytes) };
        let body = connection.body(head.framing, keep).await;
        if body.is_ok() && head.keeps_alive {
            self.pool.put_back(connection);
        }
        if succeeded {
            // A handler may send its status first, and die in the middle of its work.
            return body.map(|()| Outcome { verdict: capture.verdict(), health: Health::Working });
        }
        let retry = match head.status {
            DO_NOT_RETRY => Retry::Never,
            _ => head.retry_after.map_or(Retry::Backoff, Retry::After),
        };
        let words = StatusCode::from_u16(head.status).ok().and_then(|it| it.canonical_reason());
        let reason = format!("HTTP {} {}", head.status, words.unwrap_or("")).trim_end().into();
        // These are what a proxy answers for a server that is down, unless a time is given.
        let is_doubtful = (502..=504).contains(&head.status) && retry == Retry::Backoff;
        Ok(Outcome {
            verdict: Failure { reason, output: tail.text(), retry }.into(),
            health: if is_doubtful { Health::Doubtful } else { Health::Working },
        })
    }
}
