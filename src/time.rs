//! Moments and durations, in PostgreSQL's units.
//!
//! A [`Time`] is read from the wall clock, which can be set back or forward. It is for what users
//! see: when a job is due, or a lease ends. Whatever only has to last a while, such as a wait or a
//! pause, uses an [`Instant`] of the monotonic clock, which all processes of a server share.

use std::ops::{Add, Sub};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i128 = 86_400_000_000;
/// 2000-01-01, where PostgreSQL's clock starts, in Unix seconds.
const EPOCH: i64 = 946_684_800;

/// A `timestamptz`: microseconds since 2000-01-01 UTC. Arithmetic saturates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

impl Time {
    pub const DAWN: Self = Self(i64::MIN);
    pub const NEVER: Self = Self(i64::MAX);

    pub fn is_finite(self) -> bool {
        self != Self::DAWN && self != Self::NEVER
    }

    /// Zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    /// When the wall clock will show this, unless it is set meanwhile. The present if that is past.
    pub fn instant(self) -> Instant {
        let unix = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Instant::now() + self.since(Self::from_unix(0) + unix)
    }

    pub fn from_unix(seconds: i64) -> Self {
        Self((seconds - EPOCH).saturating_mul(MICROS_PER_SECOND))
    }

    pub fn unix(self) -> i64 {
        self.0.div_euclid(MICROS_PER_SECOND) + EPOCH
    }
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

/// An `interval`.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    pub const SECOND: Self = Self { months: 0, days: 0, micros: MICROS_PER_SECOND };
    pub const CENTURY: Self = Self { months: 1200, days: 0, micros: 0 };

    pub fn seconds(seconds: i32) -> Self {
        Self { micros: i64::from(seconds) * MICROS_PER_SECOND, ..Self::SECOND }
    }

    /// In microseconds, as `extract(epoch FROM ...)` counts: a year is 365.25 days, a month 30.
    pub fn length(self) -> i128 {
        let (years, months) = (i128::from(self.months / 12), i128::from(self.months % 12));
        years * (MICROS_PER_DAY * 1461 / 4)
            + (months * 30 + i128::from(self.days)) * MICROS_PER_DAY
            + i128::from(self.micros)
    }

    pub fn duration(self) -> Duration {
        Duration::from_micros(self.length().max(0).try_into().unwrap_or(u64::MAX))
    }
}
