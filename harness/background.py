"""Calls that run beside the test: to wait in one connection, or to race several."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, TypeVar

from harness.daemon import Connection

if TYPE_CHECKING:
    from harness.client import Queue

T = TypeVar("T")


class Background(ThreadPoolExecutor):
    """A connection's own thread, which starts with the first `submit`."""

    def __init__(self, db: Connection) -> None:
        super().__init__(max_workers=1)
        self._db = db

    def finish(self) -> None:
        """Interrupts whatever runs, so that the connection can be closed."""
        idle = self.submit(lambda: None)
        while not wait([idle], timeout=0.02).done:
            self._db.cancel()
        self.shutdown()


def together(clients: Iterable["Queue"], work: Callable[["Queue"], T]) -> list[T]:
    """Has every client do `work` at the same time. Raises the first client's error, if any."""
    futures = [client.background.submit(work, client) for client in clients]
    return [future.result() for future in futures]
