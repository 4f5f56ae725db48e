from collections.abc import Callable, Iterator

import pytest

from harness import Connection
from pg_test.concurrency.client import Client


@pytest.fixture
def clients(connect: Callable[..., Connection]) -> Iterator[Callable[[int], list[Client]]]:
    """`producer, worker = clients(2)` opens that many connections to the test's database."""
    opened: list[Client] = []

    def open_clients(count: int) -> list[Client]:
        opened.extend(Client(connect()) for _ in range(count))
        return opened[-count:]

    yield open_clients
    for client in opened:
        client.finish()
