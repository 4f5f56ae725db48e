//! A few stretches of an index, which together cover every entry that matters.
//!
//! What lies between them is known to hold only dead entries, so scans skip it. The set has a fixed
//! size: when it is full, the two nearest spans become one. Covering too much is slower, never wrong.

use crate::pg::shareable::shareable;
use crate::time::Time;

/// A place in an index.
pub trait Point: Copy + Ord {
    const START: Self;
    const END: Self;

    /// A guess at how many dead entries lie between this and a `later` place. 0 if they are too
    /// few to be worth another scan.
    fn distance(self, later: Self, now: Time) -> u64;
}

/// So few dead entries cost about as much as another scan.
pub const FEW_ENTRIES: u64 = 64;

/// A job's id.
impl Point for i64 {
    const START: Self = Self::MIN;
    const END: Self = Self::MAX;

    fn distance(self, later: Self, _: Time) -> u64 {
        self.abs_diff(later).saturating_sub(FEW_ENTRIES)
    }
}

/// From `first` up to and including `last`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span<P> {
    pub first: P,
    pub last: P,
}

impl<P: Point> Span<P> {
    pub const ALL: Self = Self { first: P::START, last: P::END };

    pub fn of(point: P) -> Self {
        Self { first: point, last: point }
    }

    pub fn from(first: P) -> Self {
        Self { first, last: P::END }
    }

    /// The least span that covers both.
    pub fn union(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    fn distance(self, other: Self, now: Time) -> u64 {
        let (end, start) = (self.last.min(other.last), self.first.max(other.first));
        if start <= end { 0 } else { end.distance(start, now) }
    }
}

/// Up to `N` spans, apart and in order.
#[derive(Clone, Copy, Debug)]
pub struct Spans<P, const N: usize> {
    spans: [Span<P>; N],
    len: u8,
}

shareable!(Span<P> { first, last });
shareable!(Spans<P, const N> { spans, len });

impl<P: Point, const N: usize> Default for Spans<P, N> {
    fn default() -> Self {
        Self::NONE
    }
}

impl<P: Point, const N: usize> Spans<P, N> {
    pub const NONE: Self = Self { spans: [Span::ALL; N], len: 0 };
    pub const ALL: Self = Self { len: 1, ..Self::NONE };

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Span<P>> {
        self.spans[..self.len.into()].iter().copied()
    }

    /// Nothing lies below this.
    pub fn floor(&self) -> P {
        self.iter().next().map_or(P::END, |span| span.first)
    }

    pub fn covers(&self, point: P) -> bool {
        self.iter().any(|span| span.first <= point && point <= span.last)
    }

    pub fn add(&mut self, span: Span<P>) {
        self.add_at(span, Time::NEVER);
    }

    pub fn add_all<const M: usize>(&mut self, other: &Spans<P, M>) {
        other.iter().for_each(|span| self.add(span));
    }

    /// The same as `add`, where the distances depend on the time.
    pub fn add_at(&mut self, mut span: Span<P>, now: Time) {
        // As for each job of a batch.
        if let [only] = &mut self.spans[..self.len.into()]
            && only.distance(span, now) == 0
        {
            return *only = only.union(span);
        }
        let mut place = 0;
        while let Some(&known) = self.spans[..self.len.into()].get(place) {
            if known.distance(span, now) == 0 {
                (span, place) = (span.union(self.remove(place)), 0);
            } else {
                place += 1;
            }
        }
        if usize::from(self.len) == N {
            let mut all: Vec<_> = self.iter().chain([span]).collect();
            all.sort_unstable_by_key(|span| span.first);
            let nearest = (0..N).min_by_key(|&i| all[i].distance(all[i + 1], now)).unwrap_or(0);
            all[nearest] = all[nearest].union(all.remove(nearest + 1));
            return self.spans.copy_from_slice(&all);
        }
        let place = self.iter().take_while(|known| known.first < span.first).count();
        self.spans.copy_within(place..self.len.into(), place + 1);
        (self.spans[place], self.len) = (span, self.len + 1);
    }

    /// With `END`, nothing is left.
    pub fn remove_below(&mut self, point: P) {
        while !self.is_empty() && (self.spans[0].last < point || point == P::END) {
            self.remove(0);
        }
        if !self.is_empty() {
            self.spans[0].first = self.spans[0].first.max(point);
        }
    }

    fn remove(&mut self, place: usize) -> Span<P> {
        let span = self.spans[place];
        self.spans.copy_within(place + 1..self.len.into(), place);
        self.len -= 1;
        span
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_random::Random;

    #[test]
    fn covers_all_that_was_added_and_not_removed() {
        for seed in 0..2_000 {
            let (mut random, mut spans) = (Random(seed), Spans::<i64, 3>::NONE);
            let mut points: Vec<i64> = Vec::new();
            for _ in 0..20 {
                let first = random.below(2_000) as i64;
                if random.below(5) == 0 {
                    spans.remove_below(first);
                    points.retain(|&point| point >= first);
                } else {
                    let last = first + [0, 0, 5, 500][random.below(4)];
                    spans.add(Span { first, last });
                    points.extend([first, first.midpoint(last), last]);
                }
                assert!(points.iter().all(|&point| spans.covers(point)));
                assert!(spans.iter().is_sorted_by(|a, b| a.last < b.first));
            }
        }
    }

    #[test]
    fn the_widest_gaps_are_kept() {
        let mut spans = Spans::<i64, 3>::NONE;
        [0, 50_000, 1_000, 90_000].into_iter().for_each(|id| spans.add(Span::of(id)));
        assert_eq!([500, 20_000, 70_000].map(|id| spans.covers(id)), [true, false, false]);
    }
}
