//! The scan window: how far along a lane a claim is likely to have to look.
//!
//! An index scan checks all entries of a page before it returns the first, unless an upper bound
//! stops it. So a scan through a backlog first covers a stretch somewhat longer than this
//! connection's recent scans needed, and goes on from there only if that was not enough.

use std::cell::Cell;
use std::time::Duration;

use crate::shared::lane::{Key, Route, Span};
use crate::time::Time;

const MARGIN: u32 = 4;

thread_local! {
    /// The longest recent stretch of due times, fading with each scan.
    static WINDOW: Cell<Duration> = const { Cell::new(Duration::MAX) };
}

/// The same keys, split after the likely stretch where that may save work.
pub fn split(route: Route, now: Time) -> Route {
    let [Some(Span { first, last: Time::NEVER }), None] = route.0 else {
        return route;
    };
    let last = first.at + WINDOW.get().saturating_mul(MARGIN);
    if first == Key::START || last >= now {
        return route;
    }
    let rest = Key { at: last + Duration::from_micros(1), id: i64::MIN };
    Route([Some(Span { first, last }), Some(Span::from(rest))])
}

pub fn learn(start: Key, reached: Key, now: Time) {
    if start != Key::START {
        let faded =
            Some(WINDOW.get()).filter(|&old| old != Duration::MAX).map(|old| old - old / 16);
        WINDOW.set(reached.at.min(now).since(start.at).max(faded.unwrap_or_default()));
    }
}
