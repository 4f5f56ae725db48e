//! The scan window: how far along a lane a claim is likely to have to look.
//!
//! An index scan checks all entries of a page before it returns the first, unless an upper bound
//! stops it. So a scan through a backlog first covers a stretch somewhat longer than this
//! connection's recent scans needed, and goes on from there only if that was not enough.

use std::cell::Cell;
use std::time::Duration;

use crate::shared::lane::{Key, Span};
use crate::shared::spans::Point;
use crate::time::Time;

const MARGIN: u32 = 4;

thread_local! {
    /// The longest recent stretch of due times, fading with each scan.
    static WINDOW: Cell<Duration> = const { Cell::new(Duration::MAX) };
}

/// The same keys, split after the likely stretch where that may save work.
pub fn split(span: Span) -> impl Iterator<Item = Span> {
    let end = span.first.at + WINDOW.get().saturating_mul(MARGIN);
    let parts = if span.first == Key::START || end >= span.last.at {
        [Some(span), None]
    } else {
        let first = Span { last: Key::last_at(end), ..span };
        [Some(first), Some(Span { first: Key::first_after(end), ..span })]
    };
    parts.into_iter().flatten()
}

/// A scan that began at `start` needed the keys up to the time `reached`.
pub fn learn(start: Key, reached: Time) {
    if start != Key::START {
        let faded =
            Some(WINDOW.get()).filter(|&old| old != Duration::MAX).map(|old| old - old / 16);
        WINDOW.set(reached.since(start.at).max(faded.unwrap_or_default()));
    }
}
