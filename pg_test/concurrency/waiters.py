"""Tells a waiting call that was woken from one that merely looked again.

A waiting call looks again by itself after `NAP` seconds, so a lost wake-up would still end well,
only late. But one that returns within `NAP` of its start must have been woken. A busy machine can
make any one attempt late, so `assert_woken` repeats a scenario until one attempt proves the point.
"""

import os
import re
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from harness import Job, Queue, wait_until
from pg_test.concurrency.backends import PATIENCE

T = TypeVar("T")

NAP = 1.0
ATTEMPTS = 10

#: Longer than anyone waits for the call to return.
LONG = "60 s"


def is_asleep(observer: Queue, waiter: Queue) -> bool:
    observer.run("SELECT pg_stat_clear_snapshot()")
    asleep = "SELECT FROM pg_stat_activity WHERE pid = %s AND wait_event_type = 'Extension'"
    return bool(observer.run(asleep, waiter.pid))


def once_asleep(observer: Queue, waiter: Queue, call: Future[T]) -> Future[T]:
    """Returns the waiter's call once it sleeps, or has ended without our seeing it sleep."""
    wait_until(lambda: call.done() or is_asleep(observer, waiter), PATIENCE, 0.002, "a waiter")
    return call


def sleeping_claim(observer: Queue, waiter: Queue, **options: Any) -> Future[list[Job]]:
    claim = waiter.background.submit(waiter.claim, wait=LONG, **options)
    return once_asleep(observer, waiter, claim)


def sleeping_result(observer: Queue, waiter: Queue, id: int) -> Future[tuple[Any, ...]]:
    return once_asleep(observer, waiter, waiter.background.submit(waiter.outcome, id, wait=LONG))


def in_fresh_queues(clients: Sequence[Queue], attempt: Callable[[], bool], failure: str) -> None:
    """Repeats `attempt` until it succeeds, with the clients on a new queue each time."""
    for number in range(ATTEMPTS):
        for client in clients:
            client.queue = f"attempt {number}"
        if attempt():
            return
    raise AssertionError(f"{failure}, in each of {ATTEMPTS} attempts")


def assert_woken(clients: Sequence[Queue], scenario: Callable[[], None]) -> None:
    """`scenario` starts waiting calls, does what should wake them, and checks what they return."""

    def within_a_nap() -> bool:
        start = time.monotonic()
        scenario()
        return time.monotonic() - start < NAP

    in_fresh_queues(clients, within_a_nap, "nothing woke the waiter")


def times_slept(client: Queue) -> int:
    """How often the client's backend has given up the CPU, as it does after each wake-up."""
    status = Path(f"/proc/{client.pid}/status").read_text()
    return int(re.findall(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.MULTILINE)[0])


@contextmanager
def frozen(client: Queue) -> Iterator[None]:
    """Keeps a sleeping backend from acting on whatever happens meanwhile."""
    os.kill(client.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(client.pid, signal.SIGCONT)
