"""How a Python worker talks to the benchmark, as protocol.mjs does for Node."""

import select
import sys
from collections import deque

#: The most jobs that a worker fetches at once.
BATCH = 500

_handled: deque[object] = deque()


def handle(job_id: object) -> None:
    """The empty handler. It only notes the job, so that the benchmark can check it ran once."""
    _handled.append(job_id)


def report_until_stopped() -> None:
    """Prints the handled ids as they come, and returns when standard input is closed."""
    stopped = False
    while not stopped:
        stopped = bool(select.select([sys.stdin], [], [], 0.02)[0])
        if ids := [str(_handled.popleft()) for _ in range(len(_handled))]:
            print(" ".join(ids), flush=True)
