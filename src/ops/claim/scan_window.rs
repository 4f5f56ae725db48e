//! The scan window: how far along a lane a claim is likely to have to look.
//!
//! An index scan checks all entries of a page before it returns the first, unless an upper bound
//! stops it. So a scan through a backlog first covers a stretch somewhat longer than this
//! connection's recent scans needed, and goes on from there only if that was not enough. Among the
//! jobs of one large push, which are all due at the same time, that stretch is one of ids.

use std::cell::Cell;
use std::time::Duration;

use crate::shared::lane::{Key, Span};
use crate::shared::spans::Point;

const MARGIN: u32 = 4;
/// After so many scans in a row that stayed within one due time, the next is taken to do so too.
const STREAK: u32 = 4;

/// The longest recent stretches, which fade with each scan.
#[derive(Clone, Copy)]
struct Window {
    time: Option<Duration>,
    ids: u64,
    streak: u32,
}

thread_local! {
    static WINDOW: Cell<Window> = const { Cell::new(Window { time: None, ids: 0, streak: 0 }) };
}

/// The same keys, split after the likely stretch where that may save work.
pub fn split(span: Span) -> impl Iterator<Item = Span> {
    let (Window { time, ids, streak }, first) = (WINDOW.get(), span.first);
    let end = time.filter(|_| first != Key::START).map(|time| match streak {
        STREAK.. if first.id > 0 => {
            Key { id: first.id.saturating_add_unsigned(ids.saturating_mul(MARGIN.into())), ..first }
        }
        _ => Key::last_at(first.at + time.saturating_mul(MARGIN)),
    });
    let parts = match end.filter(|end| *end < span.last) {
        Some(last) => [Some(Span { last, ..span }), Some(Span { first: after(last), ..span })],
        None => [Some(span), None],
    };
    parts.into_iter().flatten()
}

fn after(key: Key) -> Key {
    key.id.checked_add(1).map_or(Key::first_after(key.at), |id| Key { id, ..key })
}

/// A scan that began at `start` needed the keys up to `reached`.
pub fn learn(start: Key, reached: Key) {
    if start != Key::START {
        let Window { time, ids, streak } = WINDOW.get();
        let needed = reached.at.since(start.at);
        // One pause between two pushes is no reason to read far ahead for a long time.
        let most = |old: Duration| old.saturating_mul(2).max(Duration::from_micros(16));
        let time = Some(time.map_or(needed, |old| needed.clamp(old - old / 16, most(old))));
        // The two ends of a due time say nothing of its ids.
        let is_in_one_push = reached.at == start.at && start.id > 0 && reached.id < i64::MAX;
        let (ids, streak) = match reached.id.abs_diff(start.id) {
            _ if !is_in_one_push => (0, 0),
            0 => (ids, streak),
            needed => (needed.max(ids - ids.div_ceil(16)), streak.saturating_add(1)),
        };
        WINDOW.set(Window { time, ids, streak });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_random::Random;
    use crate::time::Time;

    #[test]
    fn the_parts_hold_each_key_of_the_span_once() {
        let mut random = Random(1);
        let mut key = || {
            let id = [i64::MIN, 1, 2, 9, 50, i64::MAX - 1, i64::MAX][random.below(7)];
            Key { at: Time([5, 5, 5, 5, 5, 5, 5, 6, 90][random.below(9)]), id }
        };
        for _ in 0..100_000 {
            let (a, b) = (key(), key());
            let span = Span { first: a.min(b), last: a.max(b) };
            let parts: Vec<Span> = split(span).collect();
            assert!(parts.iter().all(|part| part.first <= part.last));
            assert!(parts[0].first == span.first && parts[parts.len() - 1].last == span.last);
            assert!(parts.windows(2).all(|pair| after(pair[0].last) == pair[1].first));
            learn(span.first, span.last);
        }
    }

    #[test]
    fn a_few_claims_within_one_push_narrow_the_scan_to_its_next_ids() {
        let key = |id| Key { at: Time(5), id };
        (1..=4).for_each(|id| learn(key(id), key(id + 1)));
        let first = split(Span::from(key(5))).next().unwrap();
        assert!(first == Span { first: key(5), last: key(9) });
    }
}
