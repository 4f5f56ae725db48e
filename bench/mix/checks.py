"""Whether a contender did the work that the schedule asked of it. It may be late."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable

from bench.fixture import CheckFailed
from bench.mix.ledger import Ledger
from bench.mix.workload import LIMIT, LIMITED, Feature, Job, Shape

#: Some contenders keep time in whole milliseconds.
CLOCK_ERROR = 0.005


def check_census(ledger: Ledger, stored: int) -> None:
    """Each pushed job is done or still stored, and nothing else is.

    The driver stopped in mid-stride, so a push or an ack may have been on its way.
    """
    owed = sum(number not in ledger.done for number in ledger.pushes)
    if stored < owed:
        raise CheckFailed(f"{owed} pushed jobs are not done, but only {stored} are stored")
    if ledger.is_complete() and stored:
        raise CheckFailed(f"every job is done, but {stored} are stored as unfinished")


def check_features(ledger: Ledger, features: Collection[Feature], shape: Shape) -> None:
    """That what the driver asked for was in force."""
    claimed = [job for job in ledger.jobs if job.number in ledger.starts]
    if early := sum(ledger.starts[job.number][0] < job.due - CLOCK_ERROR for job in claimed):
        raise CheckFailed(f"{early} jobs ran before they were due")
    if not ledger.depth_polls:
        raise CheckFailed("the depth was never read")

    limited = [job for job in claimed if job.queue == LIMITED]
    if Feature.LIMIT in features and (most := _most_at_once(ledger, limited, shape)) > LIMIT:
        raise CheckFailed(f"{most} jobs ran at once under a limit of {LIMIT}")

    groups = defaultdict(list)
    for job in claimed:
        if job.group:
            groups[job.group].append(job)
    if crowded := sum(_most_at_once(ledger, jobs, shape) > 1 for jobs in groups.values()):
        raise CheckFailed(f"{crowded} groups had two jobs running at once")

    # A producer that has fallen behind may rightly push a duplicate after the job is over.
    keyed = [job for job in claimed if job.key]
    if keyed and all(len(ledger.starts[job.number]) > len(job.attempts) for job in keyed):
        raise CheckFailed("no duplicate was dropped")


def _most_at_once(ledger: Ledger, jobs: Iterable[Job], shape: Shape) -> int:
    """Among first attempts that ended well within their lease."""
    changes = []
    for job in jobs:
        start, stops = ledger.starts[job.number][0], ledger.stops.get(job.number)
        if stops and stops[0] - start < 0.8 * shape.lease:
            changes += [(start, 1), (stops[0], -1)]
    return max(itertools.accumulate(change for _, change in sorted(changes)), default=0)
