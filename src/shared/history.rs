//! What a queue has done since the worker last wrote its history: counts, and how long jobs took.

use std::time::Duration;

use smallvec::SmallVec;

use super::counts::Counts;
use crate::pg::shareable::shareable;
use crate::time::Time;

const MINUTE: Duration = Duration::from_secs(60);

/// A histogram has three bins for each doubling, from 4 µs to 300 days. No duration is further
/// than 15% from the value of its bin.
const BINS: usize = 128;
/// The bits of an `f32` grow about as its logarithm does, and by this much for each bin.
const BIN_WIDTH: u32 = (1 << 23) / 3;
const SHORTEST: u32 = 4f32.to_bits();

#[derive(Clone, Copy)]
pub enum Timing {
    /// From when a job was due until it was claimed.
    Wait,
    /// From a claim until the attempt was acked or failed.
    Run,
}

/// The durations of one transaction, as counts for bins. It mostly has one or two.
#[derive(Debug, Default)]
pub struct Timings(SmallVec<[(u8, u32); 2]>);

impl Timings {
    pub fn add(&mut self, timing: Timing, from: Time, to: Time) {
        let micros = to.0.saturating_sub(from.0).max(0) as f32;
        let bin = (micros.to_bits().saturating_sub(SHORTEST) / BIN_WIDTH).min(BINS as u32 - 1);
        self.add_to(timing as u8 * BINS as u8 + bin as u8, 1);
    }

    pub fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|&(bin, count)| self.add_to(bin, count));
    }

    fn add_to(&mut self, bin: u8, count: u32) {
        match self.0.iter_mut().rfind(|(known, _)| *known == bin) {
            Some((_, total)) => *total = total.saturating_add(count),
            None => self.0.push((bin, count)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Minute {
    pub start: Time,
    pub counts: Counts,
    /// A histogram for each [`Timing`], one after the other.
    bins: [u32; 2 * BINS],
}

shareable!(Minute { start, counts, bins });

impl Minute {
    pub fn around(now: Time) -> Self {
        let start = Time(now.0 - now.0.rem_euclid(MINUTE.as_micros() as i64));
        Self { start, counts: Counts::default(), bins: [0; _] }
    }

    pub fn end(&self) -> Time {
        self.start + MINUTE
    }

    /// A minute is over, too, if the clock has been set back.
    pub fn is_over(&self, now: Time) -> bool {
        !(self.start..self.end()).contains(&now)
    }

    pub fn add(&mut self, counts: Counts, timings: &Timings) {
        self.counts += counts;
        for &(bin, count) in &timings.0 {
            self.bins[usize::from(bin)] = self.bins[usize::from(bin)].saturating_add(count);
        }
    }

    pub fn add_later(&mut self, later: &Self) {
        self.counts += later.counts;
        self.bins
            .iter_mut()
            .zip(later.bins)
            .for_each(|(bin, more)| *bin = bin.saturating_add(more));
    }

    /// As `percentile_disc` has it. `None` if nothing was timed.
    pub fn percentile(&self, timing: Timing, percent: u64) -> Option<Duration> {
        let bins = self.bins[timing as usize * BINS..][..BINS].iter().map(|&it| u64::from(it));
        let rank = (bins.clone().sum::<u64>() * percent).div_ceil(100).max(1);
        let mut totals = bins.scan(0, |total, count| {
            *total += count;
            Some(*total)
        });
        let bin = totals.position(|total| total >= rank)? as u32;
        let [low, high] = [bin, bin + 1].map(|it| f32::from_bits(SHORTEST + it * BIN_WIDTH));
        // The harmonic mean is as far from the one end as from the other, in per cent.
        Some(Duration::from_micros((2.0 * low * high / (low + high)).round() as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_random::Random;

    fn minute_with(timing: Timing, micros: &[i64]) -> Minute {
        let (mut minute, mut timings) = (Minute::around(Time(0)), Timings::default());
        micros.iter().for_each(|&it| timings.add(timing, Time(7), Time(7 + it)));
        minute.add(Counts::default(), &timings);
        minute
    }

    #[test]
    fn percentiles_are_within_a_sixth() {
        let mut random = Random(1);
        for _ in 0..2000 {
            let (count, scale) = (1 + random.below(300), 8 + random.below(37));
            let mut micros =
                Vec::from_iter((0..count).map(|_| 16 + random.below(1 << scale) as i64));
            let minute = minute_with(Timing::Run, &micros);
            micros.sort_unstable();
            for percent in [50, 99] {
                let exact = micros[(count * percent).div_ceil(100) - 1] as f64;
                let given = minute.percentile(Timing::Run, percent as u64).unwrap().as_micros();
                assert!((given as f64 / exact - 1.0).abs() < 1.0 / 6.0, "{given} for {exact}");
            }
            assert_eq!(minute.percentile(Timing::Wait, 50), None);
        }
    }

    #[test]
    fn what_is_out_of_range_goes_to_the_nearest_bin() {
        let minute = minute_with(Timing::Wait, &[-5, i64::MAX - 7]);
        assert!(minute.percentile(Timing::Wait, 50).unwrap() < Duration::from_micros(6));
        assert!(minute.percentile(Timing::Wait, 99).unwrap() > Duration::from_secs(250 * 86_400));
        assert_eq!(minute.percentile(Timing::Run, 50), None);
    }
}
