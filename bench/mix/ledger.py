"""What a driver has reported of each job, in seconds from the end of the warm-up."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from bench.mix.workload import Job


class Ledger:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs = jobs
        #: How many of a job's pushes have been answered.
        self.pushes: Counter[int] = Counter()
        #: When each attempt reached its handler, and when a handler was through.
        self.starts: dict[int, list[float]] = defaultdict(list)
        self.stops: dict[int, list[float]] = defaultdict(list)
        #: When a handler first had a job ready to ack.
        self.done: dict[int, float] = {}
        self.depth_polls = 0

    def enter(self, line: str) -> None:
        """workers/mix/script.mjs lists the events."""
        event, job, at = line.split()
        number, second = int(job), float(at)
        match event:
            case "pushed":
                self.pushes[number] += 1
            case "started":
                self.starts[number].append(second)
            case "stopped":
                self.stops[number].append(second)
            case "done":
                self.stops[number].append(second)
                self.done.setdefault(number, second)
            case "polled":
                self.depth_polls += 1
            case _:
                raise ValueError(f"a driver printed {line!r}")

    def is_complete(self) -> bool:
        return len(self.done) == len(self.jobs)

    def never_claimed(self) -> int:
        return sum(job.number not in self.starts for job in self.jobs)

    def extra_runs(self) -> int:
        """Attempts beyond the schedule's: a lease ran out early, or a duplicate came too late."""
        return sum(
            max(0, len(starts) - len(self.jobs[number].attempts))
            for number, starts in self.starts.items()
        )
