"""Waiting for a condition, in place of sleeping."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(
    predicate: Callable[[], T | None],
    timeout: float = 30,
    interval: float = 0.02,
    message: str | None = None,
) -> T:
    """Calls `predicate` until its result is true and returns that, or raises TimeoutError."""
    deadline = time.monotonic() + timeout
    while not (result := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {message or predicate}")
        time.sleep(interval)
    return result
