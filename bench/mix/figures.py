"""A run's metrics and its series over time."""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from bench.mix.ledger import Ledger
from bench.mix.workload import GROUPED, LIMITED, Shape
from bench.model import Run

STEP_SECONDS = 10
#: Steps in the first and in the last minute. A run of under three minutes has thirds instead.
WINDOW_STEPS = 6


@dataclass(frozen=True)
class Sample:
    """CPU seconds so far."""

    second: float
    server: float
    driver: float


def sample_times(shape: Shape) -> list[float]:
    steps = max(3, round(shape.seconds / STEP_SECONDS))
    return [shape.seconds * step / steps for step in range(steps + 1)]


class Timeline:
    """`end` is when the driver was stopped. A job that was never claimed waited until then."""

    def __init__(self, ledger: Ledger, end: float) -> None:
        self._done = sorted(ledger.done.values())
        #: (due, milliseconds until its first claim), apart for the queues that make jobs wait.
        self._waits: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
        for job in ledger.jobs:
            claimed = ledger.starts.get(job.number, [end])[0]
            wait = (job.due, (claimed - job.due) * 1000)
            self._waits[job.queue in (LIMITED, GROUPED)].append(wait)

    def jobs(self, first: Sample, last: Sample) -> int:
        """Those that were done, not those that were asked for; and 1 where there was none."""
        before, after = (bisect.bisect(self._done, each.second) for each in (first, last))
        return max(after - before, 1)

    def server_us(self, first: Sample, last: Sample) -> float:
        return (last.server - first.server) / self.jobs(first, last) * 1e6

    def driver_us(self, first: Sample, last: Sample) -> float:
        return (last.driver - first.driver) / self.jobs(first, last) * 1e6

    def wait_ms(
        self, first: Sample, last: Sample, share: float = 0.99, held: bool = False
    ) -> float:
        """A percentile over the jobs that fell due in between, whenever they were claimed."""
        waits = sorted(ms for due, ms in self._waits[held] if first.second <= due < last.second)
        return waits[math.ceil(share * len(waits)) - 1] if waits else 0


def summarize(ledger: Ledger, samples: Sequence[Sample], end: float) -> Run:
    timeline = Timeline(ledger, end)
    steps = list(itertools.pairwise(samples))
    width = min(WINDOW_STEPS, len(steps) // 3)
    early, late = (samples[0], samples[width]), (samples[-1 - width], samples[-1])
    metrics = {
        "last_cpu_us": timeline.server_us(*late),
        "first_cpu_us": timeline.server_us(*early),
        "cpu_growth": timeline.server_us(*late) / timeline.server_us(*early),
        "last_p99_ms": timeline.wait_ms(*late),
        "first_p99_ms": timeline.wait_ms(*early),
        "p99_growth": timeline.wait_ms(*late) / timeline.wait_ms(*early),
        "last_median_ms": timeline.wait_ms(*late, share=0.5),
        "last_held_ms": timeline.wait_ms(*late, share=0.5, held=True),
        "last_driver_us": timeline.driver_us(*late),
        "last_done": timeline.jobs(*late) / (late[1].second - late[0].second),
        "never_claimed": ledger.never_claimed(),
        "extra_runs": ledger.extra_runs(),
    }
    series = {
        "seconds": [last.second for _, last in steps],
        "server_us": [timeline.server_us(*step) for step in steps],
        "due_p99_ms": [timeline.wait_ms(*step) for step in steps],
    }
    return Run(metrics, series)
