//! Slows claims down while the handler is out of order, so that it does not run through the queue.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How many doubtful failures in a row it takes to blame the handler and not the jobs.
const DOUBTS: u32 = 10;

/// What one run says about the handler.
pub enum Health {
    Working,
    /// The job failed as every job would if the handler were down, say with a 502 from a proxy.
    Doubtful,
    /// The job never reached the handler, for this reason.
    Down(String),
    Unknown,
}

#[derive(Default)]
pub struct Brake {
    doubts: u32,
    /// While it is on: the pause between trials, and the time of the next.
    trials: Option<(Duration, Instant)>,
}

impl Brake {
    /// Returns what to tell the user, if anything.
    pub fn observe(&mut self, health: &Health, now: Instant) -> Option<String> {
        let reason = match health {
            Health::Unknown => return None,
            Health::Working => {
                return std::mem::take(self).trials.map(|_| "the handler works again".into());
            }
            Health::Down(reason) => reason,
            Health::Doubtful => {
                self.doubts = self.doubts.saturating_add(1);
                (self.doubts >= DOUBTS).then_some("the handler seems to be down")?
            }
        };
        if self.trials.is_some() {
            return None;
        }
        self.trials = Some((FIRST_PAUSE, now + FIRST_PAUSE));
        Some(format!("{reason}; trying one job at a time until it works"))
    }

    pub fn next_trial(&self) -> Option<Instant> {
        self.trials.map(|(_, at)| at)
    }

    /// How many of the jobs that there is room for may be claimed now.
    pub fn allowance(&self, room: usize, now: Instant) -> usize {
        self.next_trial().map_or(room, |at| room.min(usize::from(at <= now)))
    }

    pub fn note_claim(&mut self, now: Instant) {
        if let Some((pause, at)) = &mut self.trials {
            *pause = (*pause * 2).min(LONGEST_PAUSE);
            *at = now + *pause;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allows_one_job_after_each_pause_until_one_works() {
        let (mut brake, now) = (Brake::default(), Instant::now());
        assert!(brake.observe(&Health::Down("refused".into()), now).is_some());
        assert_eq!([now, now + FIRST_PAUSE].map(|at| brake.allowance(8, at)), [0, 1]);
        (0..100).for_each(|_| brake.note_claim(now));
        assert_eq!(brake.next_trial(), Some(now + LONGEST_PAUSE));
        assert!(brake.observe(&Health::Working, now).is_some());
        assert_eq!(brake.allowance(8, now), 8);
    }

    #[test]
    fn only_doubts_in_a_row_count() {
        let (mut brake, now) = (Brake::default(), Instant::now());
        for _ in 0..2 {
            brake.observe(&Health::Working, now);
            assert!((1..DOUBTS).all(|_| brake.observe(&Health::Doubtful, now).is_none()));
        }
        assert!(brake.observe(&Health::Doubtful, now).is_some());
    }
}
