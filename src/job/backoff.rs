//! How long a failed job waits for its next attempt.

use std::time::Duration;

use super::row::Job;
use super::settings;
use crate::pg;

const MOST_JITTER: f64 = 0.2;

impl Job {
    /// After its latest attempt, by its queue's settings.
    pub fn backoff(&self) -> Duration {
        let settings = settings::of(&self.queue);
        delay(settings.backoff, settings.max_backoff, self.attempt, pg::random())
    }
}

/// `first × 2^(attempt-1)`, capped, less up to a fifth at random.
fn delay(first: Duration, cap: Duration, attempt: i32, random: u64) -> Duration {
    // 64 doublings take a microsecond past any cap.
    let doublings = attempt.saturating_sub(1).clamp(0, 64);
    let full = (first.as_secs_f64() * 2f64.powi(doublings)).min(cap.as_secs_f64());
    Duration::from_secs_f64(full * (1.0 - MOST_JITTER * (random as f64 / u64::MAX as f64)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn doubles_up_to_the_cap() {
        let delays =
            [1, 2, 3, 4, i32::MAX].map(|attempt| delay(SECOND, SECOND * 5, attempt, 0).as_secs());
        assert_eq!(delays, [1, 2, 4, 5, 5]);
    }

    #[test]
    fn jitter_takes_off_at_most_a_fifth() {
        assert_eq!(delay(SECOND * 10, SECOND * 60, 1, u64::MAX), SECOND * 8);
    }

    #[test]
    fn extremes_do_not_overflow() {
        let century = SECOND * 3_110_400_000;
        assert_eq!(delay(century, century, i32::MAX, 0), century);
        assert_eq!(delay(Duration::ZERO, century, i32::MAX, 0), Duration::ZERO);
    }
}
