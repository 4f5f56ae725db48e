//! A claimed job, and what may become of it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

pub struct Job {
    pub id: i64,
    pub receipt: Arc<str>,
    pub queue: String,
    pub attempt: i32,
    pub max_attempts: i32,
    /// JSON as the server wrote it. It is never parsed, so no number is rounded.
    pub payload: Bytes,
    /// A JSON object.
    pub headers: Option<Bytes>,
    /// What was left of the lease when the server sent the job.
    pub lease: Duration,
}

/// What to tell the database.
pub enum Verdict {
    /// With the result as JSON, if there is one.
    Done(Option<String>),
    Failed(Failure),
    /// The attempt is refunded.
    Released,
}

pub struct Failure {
    /// Such as "exit status 1".
    pub reason: String,
    /// The end of what the handler said.
    pub output: String,
    pub retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    Backoff,
    After(Duration),
    Never,
}

impl Failure {
    /// The server keeps only the first 8 KiB of an error.
    pub const LONGEST: usize = 8_000;

    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), output: String::new(), retry: Retry::Backoff }
    }

    /// The job's error. It gives up the start of the output, since the cause is usually at the end.
    pub fn text(&self) -> String {
        if self.output.is_empty() {
            return self.reason.clone();
        }
        let room = Self::LONGEST.saturating_sub(self.reason.len());
        let from = self.output.len().saturating_sub(room);
        let end = (from..).find_map(|from| self.output.get(from..)).unwrap_or_default();
        format!("{}: {end}", self.reason)
    }

    /// Escapes all that a database's encoding may lack, and says whether there was any.
    pub fn make_ascii(&mut self) -> bool {
        let was_ascii = self.reason.is_ascii() && self.output.is_ascii();
        for text in [&mut self.reason, &mut self.output] {
            let escape =
                |c: char| if c.is_ascii() { c.into() } else { c.escape_unicode().to_string() };
            *text = text.chars().map(escape).collect();
        }
        !was_ascii
    }
}

impl From<Failure> for Verdict {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_its_reason_and_the_end_of_the_output() {
        let mut failure = Failure { output: "€".repeat(5_000) + "end", ..Failure::new("why") };
        assert!(failure.text().starts_with("why: €"));
        assert!(failure.make_ascii() && !failure.make_ascii());
        assert!(failure.text().ends_with(r"\u{20ac}end"));
        assert!(failure.text().len() <= 8 * 1024);
    }
}
