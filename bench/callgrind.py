"""Counting what a server's client backends execute, with valgrind's callgrind."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

from bench.peers import Unavailable
from harness import Cluster

#: The functions of the extension that run for exactly as long as a lock on shared memory is held.
LOCKS = {"partition": "under_a_partitions_lock", "any": "under_a_lock"}


def count(cluster: Cluster, dbname: str, work: Callable[[], object], keep: Path) -> dict[str, int]:
    """Starts the stopped server for `work`, and stops it again. The largest profile is kept."""
    if not shutil.which("valgrind"):
        raise Unavailable("it needs valgrind")
    cluster.wrapper = [
        "valgrind",
        "--tool=callgrind",
        "--quiet",
        "--toggle-collect=PostgresMain",
        "--compress-strings=no",
        f"--callgrind-out-file={cluster.dir}/callgrind.%p",
    ]
    try:
        cluster.start()
        # The first connection after a start fills a cache for all later ones, and is not counted.
        with cluster.connect(dbname) as first:
            uncounted = cluster.dir / f"callgrind.{first.info.backend_pid}"
        work()
    finally:
        cluster.stop()
        cluster.wrapper = []
    uncounted.unlink()
    files = list(cluster.dir.glob("callgrind.*"))
    keep.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(max(files, key=lambda file: file.stat().st_size), keep)
    profiles = "".join(file.read_text(errors="replace") for file in files)
    for file in files:
        file.unlink()

    counts = {"instructions": sum(map(int, re.findall(r"^totals: (\d+)", profiles, re.MULTILINE)))}
    for name, function in LOCKS.items():
        calls = re.findall(rf"^cfn=.*::{function}\b.*\ncalls=(\d+).*\n\S+ (\d+)", profiles, re.M)
        counts[f"{name}_holds"] = sum(int(times) for times, _ in calls)
        counts[f"{name}_held"] = sum(int(cost) for _, cost in calls)
    return counts
