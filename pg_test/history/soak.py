"""Runs the random clients under random faults on a durable server, and checks the history."""

import argparse
import gc
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator

from harness import Cluster
from pg_test.faults import catalog
from pg_test.history.checker import Verdict, check
from pg_test.history.load import Load
from pg_test.history.site import Site

#: A history is held in memory, so a long soak is cut into rounds, each on a new server.
ROUND_SECONDS = 300
BATCH = 500


def shuffled_faults(seed: int, preload: bool) -> Iterator[catalog.Fault]:
    """Every fault twice, or once if it is slow, in random order, again and again."""
    faults, shuffler = catalog.faults(preload), random.Random(seed)
    faults += [fault for fault in faults if fault not in catalog.SLOW]
    while True:
        yield from shuffler.sample(faults, len(faults))


def run_round(seed: int, preload: bool, seconds: float, jobs: int, faults: int) -> bool:
    """Runs until the time is up and both counts are reached. Returns whether all rules held."""
    print(f"seed {seed}", flush=True)
    started = time.monotonic()
    struck: Counter[str] = Counter()
    with Cluster(preload, catalog.SETTINGS, durable=True) as cluster:
        with Load(Site(cluster, cluster.create_database()), seed, batch=BATCH) as load:
            for fault in shuffled_faults(seed, preload):
                load.advance(100)
                # Spread the jobs evenly between the faults.
                while faults and load.jobs < jobs * min(struck.total() / faults, 1):
                    load.advance(20)
                elapsed = time.monotonic() - started
                if elapsed >= seconds and load.jobs >= jobs and struck.total() >= faults:
                    break
                struck[fault.__name__] += 1
                progress = f"{elapsed:5.0f} s {load.jobs:10,} jobs  fault {struck.total()}"
                print(f"{progress}: {fault.__name__}", flush=True)
                fault(load)
                for server in load.site.clusters:
                    server.check()
        print("draining the queues", flush=True)
        history = load.finish()
    print(f"{time.monotonic() - started:5.0f} s checking the history", flush=True)
    verdict = check(history)
    report(verdict, struck, time.monotonic() - started)
    return not verdict.violations


def report(verdict: Verdict, faults: Counter[str], seconds: float) -> None:
    transactions = verdict.history.transactions
    counts = {
        "faults": faults,
        "jobs": verdict.jobs,
        "transactions": Counter(
            ("committed" if t.committed else "rolled back")
            + (" unknown to the client" if t.told is None else "")
            for t in transactions
        ),
        "prepared": Counter(t.isolation for t in transactions if t.prepared),
        "broken off": Counter(t.error for t in transactions if t.error),
    }
    for name, count in counts.items():
        parts = ", ".join(f"{kind} {n:,}" for kind, n in count.most_common())
        print(f"{name}: {count.total():,} ({parts})")
    print(f"violations: {len(verdict.violations)}, after {seconds:.0f} s")
    print(verdict.explain(), end="\n" if verdict.violations else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=0, help="run at least this long")
    parser.add_argument("--jobs", type=int, default=0, help="push at least this many jobs")
    parser.add_argument("--faults", type=int, default=0, help="inject at least this many faults")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--no-preload", dest="preload", action="store_false")
    options = parser.parse_args()
    if not (options.minutes or options.jobs or options.faults):
        parser.error("give --minutes, --jobs or --faults")

    deadline = time.monotonic() + 60 * options.minutes
    seed, jobs, faults = options.seed, options.jobs, options.faults
    # The collector would walk the growing history over and over, so it runs between rounds only.
    gc.disable()
    while True:
        gc.collect()
        passed = False
        try:
            seconds = min(deadline - time.monotonic(), ROUND_SECONDS)
            passed = run_round(seed, options.preload, seconds, jobs, faults)
        finally:
            if not passed:
                print(f"FAILED with --seed {seed}", file=sys.stderr)
        if not passed or time.monotonic() >= deadline:
            sys.exit(not passed)
        seed, jobs, faults = seed + 1, 0, 0


if __name__ == "__main__":
    main()
