//! The arithmetic of a rate limit: `limit` tokens, of which as many come back in each `period`.

use std::time::Duration;

use crate::time::Time;

#[derive(Clone, Copy)]
pub struct Rate {
    pub limit: i32,
    pub period: Duration,
}

/// How many tokens were missing from the token bucket at a moment.
#[derive(Clone, Copy)]
pub struct Level {
    pub at: Time,
    pub spent: f64,
}

impl Level {
    pub const FULL: Self = Self { at: Time::DAWN, spent: 0.0 };
}

impl Rate {
    fn per_second(self) -> f64 {
        f64::from(self.limit) / self.period.as_secs_f64()
    }

    /// The level at `now`, also if `earlier` was reached under another rate.
    pub fn refilled(self, earlier: Level, now: Time) -> Level {
        let back = now.since(earlier.at).as_secs_f64() * self.per_second();
        Level { at: now, spent: (earlier.spent.min(self.limit.into()) - back).max(0.0) }
    }

    pub fn available(self, level: Level) -> usize {
        (f64::from(self.limit) - level.spent) as usize
    }

    /// When there is a whole token again.
    pub fn next_token(self, level: Level) -> Time {
        self.when_it_has(1, level)
    }

    /// When there are so many tokens, which must not be more than the limit.
    pub fn when_it_has(self, tokens: usize, level: Level) -> Time {
        let missing = (level.spent + tokens as f64 - f64::from(self.limit)).max(0.0);
        level.at + Duration::from_secs_f64(missing / self.per_second()) + Duration::from_micros(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: Rate = Rate { limit: 10, period: Duration::from_secs(1) };

    #[test]
    fn a_greedy_claimer_gets_the_burst_and_then_the_rate() {
        let (mut level, mut claimed) = (Level::FULL, 0);
        for millis in (0..=5_050).step_by(7) {
            level = RATE.refilled(level, Time(millis * 1000));
            claimed += RATE.available(level);
            level.spent += RATE.available(level) as f64;
        }
        assert_eq!(claimed, 10 + 50);
    }

    #[test]
    fn the_next_token_is_there_when_promised() {
        let empty = Level { at: Time(0), spent: 10.0 };
        let promised = RATE.next_token(empty);
        assert_eq!(RATE.available(RATE.refilled(empty, promised)), 1);
        assert_eq!(RATE.available(RATE.refilled(empty, promised - Duration::from_millis(1))), 0);
    }
}
