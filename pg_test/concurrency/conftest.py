from collections.abc import Callable, Iterator

import pytest

from harness import Connection, Queue
from pg_test.concurrency.backends import impatient


@pytest.fixture
def clients(connect: Callable[..., Connection]) -> Iterator[Callable[[int], list[Queue]]]:
    """`producer, worker = clients(2)` opens that many connections to the test's database."""
    opened: list[Queue] = []

    def open_clients(count: int) -> list[Queue]:
        opened.extend(impatient(connect()) for _ in range(count))
        return opened[-count:]

    yield open_clients
    for client in opened:
        client.background.finish()
