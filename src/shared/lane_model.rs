//! Random interleavings of producers and claimers over one lane, checked for a stranded job.

use super::*;
use crate::test_random::Random;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum State {
    Uncommitted,
    Ready,
    Locked,
    Running(Time),
    Gone,
}

/// What a client does next. Each step is atomic, as it is under the real locks.
enum Step {
    Idle,
    Commit(usize),
    Publish(usize),
    Snapshot(u64, Route),
    Scan(u64, Route, Vec<usize>),
    End(u64, Key, UnindexedLeases, Option<usize>),
    Finish(usize),
    Running(usize, Time),
}

/// A rule to leave out, to show that the model notices.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    NoMeanwhile,
    NoPublishOnAbort,
    NoUnindexedLeases,
}

struct World {
    lane: Lane,
    jobs: Vec<(Key, State)>,
    now: Time,
    tickets: u64,
    random: Random,
    flaw: Flaw,
}

impl World {
    fn claimable(&self, job: usize) -> bool {
        match self.jobs[job].1 {
            State::Running(until) => until <= self.now,
            state => state == State::Ready,
        }
    }

    fn start(&mut self) -> Step {
        if self.random.below(3) == 0 {
            let age = [0, 0, 2, 30][self.random.below(4)];
            let key = Key { at: self.now - SECOND * age, id: self.jobs.len() as i64 };
            self.jobs.push((key, State::Uncommitted));
            return Step::Commit(self.jobs.len() - 1);
        }
        self.tickets += 1;
        Step::Snapshot(self.tickets, self.lane.begin(Some(self.tickets), self.now))
    }

    fn scan(&mut self, ticket: u64, route: Route, mut visible: Vec<usize>) -> Step {
        visible.retain(|&job| route.covers(self.jobs[job].0));
        visible.sort_by_key(|&job| self.jobs[job].0);
        let (mut leases, mut taken) = (UnindexedLeases::NONE, None);
        for job in visible {
            let (key, state) = self.jobs[job];
            if self.claimable(job) {
                if taken.is_some() {
                    return Step::End(ticket, key, leases, taken);
                }
                self.jobs[job].1 = State::Locked;
                taken = Some(job);
            } else if let State::Running(until) = state {
                leases.add(Span::of(key), until);
            }
        }
        Step::End(ticket, Key::END, leases, taken)
    }

    fn finish(&mut self, job: usize) -> Step {
        let until = self.now + SECOND * 3;
        let (state, step) = match self.random.below(3) {
            0 if self.flaw == Flaw::NoPublishOnAbort => (State::Ready, Step::Idle),
            0 => (State::Ready, Step::Publish(job)),
            1 => (State::Running(until), Step::Running(job, until)),
            _ => (State::Gone, Step::Idle),
        };
        self.jobs[job].1 = state;
        step
    }

    fn step(&mut self, step: Step) -> Step {
        match step {
            Step::Idle => return self.start(),
            Step::Commit(job) => {
                self.jobs[job].1 = State::Ready;
                return Step::Publish(job);
            }
            Step::Publish(job) => self.lane.publish(Span::of(self.jobs[job].0), self.now),
            Step::Snapshot(ticket, route) => {
                let visible =
                    (0..self.jobs.len()).filter(|&job| self.jobs[job].1 != State::Uncommitted);
                return Step::Scan(ticket, route, visible.collect());
            }
            Step::Scan(ticket, route, visible) => return self.scan(ticket, route, visible),
            Step::End(ticket, reached, leases, taken) => {
                if let (Flaw::NoMeanwhile, Some((_, meanwhile))) =
                    (self.flaw, &mut self.lane.ticket)
                {
                    *meanwhile = Spans::NONE;
                }
                self.lane.end(ticket, reached, false, self.now);
                self.lane.add_leases(&leases);
                return taken.map_or(Step::Idle, Step::Finish);
            }
            Step::Finish(job) => return self.finish(job),
            Step::Running(_, _) if self.flaw == Flaw::NoUnindexedLeases => {}
            Step::Running(job, until) => {
                let mut leases = UnindexedLeases::NONE;
                leases.add(Span::of(self.jobs[job].0), until);
                self.lane.add_leases(&leases);
            }
        }
        Step::Idle
    }
}

/// Whether, once all clients have finished, the next claim would miss a claimable job.
fn strands_a_job(seed: u64, flaw: Flaw) -> bool {
    let mut world = World {
        lane: Lane::EMPTY,
        jobs: Vec::new(),
        now: Time(0),
        tickets: 0,
        random: Random(seed),
        flaw,
    };
    let mut clients = [Step::Idle, Step::Idle, Step::Idle];
    for _ in 0..20 + world.random.below(150) {
        world.now = world.now + SECOND * u32::from(world.random.below(5) == 0);
        let client = &mut clients[world.random.below(3)];
        *client = world.step(std::mem::replace(client, Step::Idle));
    }
    for mut step in clients {
        while !matches!(step, Step::Idle) {
            step = world.step(step);
        }
    }
    let route = world.lane.begin(None, world.now);
    (0..world.jobs.len()).any(|job| world.claimable(job) && !route.covers(world.jobs[job].0))
}

#[test]
fn no_interleaving_strands_a_job() {
    assert_eq!((0..20_000).find(|&seed| strands_a_job(seed, Flaw::None)), None);
}

#[test]
fn each_rule_is_needed() {
    for flaw in [Flaw::NoMeanwhile, Flaw::NoPublishOnAbort, Flaw::NoUnindexedLeases] {
        assert!((0..2_000).any(|seed| strands_a_job(seed, flaw)));
    }
}

#[test]
fn an_old_job_that_comes_back_does_not_bring_back_everything_since() {
    let key = |seconds| Key { at: Time(0) + SECOND * seconds, id: 1 };
    let mut lane = Lane::EMPTY;
    lane.publish(Span::of(key(300)), key(300).at);
    lane.publish(Span::of(key(1)), key(300).at);
    let route = lane.begin(Some(1), key(300).at);
    assert_eq!([1, 150, 300].map(|seconds| route.covers(key(seconds))), [true, false, true]);
}
