"""Runs the clients, and then has the queues drained."""

import re
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Self

from harness import wait_until
from pg_test.history.drain import drain
from pg_test.history.queues import QUEUES
from pg_test.history.record import History
from pg_test.history.role import Shared
from pg_test.history.session import Session
from pg_test.history.site import Site
from pg_test.history.workload import Workload

#: Lines of the server's log that no injected fault explains. The harness looks for crashes.
BUG_IN_LOG = re.compile(
    r"^.*(?:panicked|\bleak(?:ed)?\b|was not closed|still active).*$", re.MULTILINE
)


class Load:
    """The clients run, each in a thread, for as long as the `with` block."""

    def __init__(
        self,
        site: Site,
        seed: int | str,
        clients: int = 8,
        batch: int = 20,
        queues: Iterable[str] = QUEUES,
    ) -> None:
        self.site = site
        self.history = History()
        shared = Shared([QUEUES[name] for name in queues], clients, batch)
        self._clients = [
            Workload(number, seed, Session(site, self.history), shared) for number in range(clients)
        ]
        self._stop = threading.Event()
        self._go = threading.Event()
        self._go.set()
        self._busy = {client: threading.Lock() for client in self._clients}
        self._threads = ThreadPoolExecutor(clients)
        self._running: list[Future[None]] = []

    def __enter__(self) -> Self:
        self._running = [self._threads.submit(self._run, client) for client in self._clients]
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._stop.set()
        if error is None:
            self._threads.shutdown()
            self._raise_errors()
            return
        # The server may never come back, so the clients must not wait for it.
        for client in self._clients:
            client.session.abandoned = True

    @property
    def commits(self) -> int:
        return sum(client.commits for client in self._clients)

    @property
    def jobs(self) -> int:
        """At least this many jobs were pushed and committed."""
        return sum(client.pushes for client in self._clients)

    def advance(self, commits: int) -> None:
        """Waits until the clients have committed that many more transactions."""
        goal = self.commits + commits

        def reached() -> bool:
            self._raise_errors()
            return self.commits >= goal

        wait_until(reached, timeout=240, message=f"{commits} more commits")

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No client is in a transaction during the block. They keep their jobs and receipts."""
        with ExitStack() as stack:
            self._go.clear()
            stack.callback(self._go.set)
            for busy in self._busy.values():
                stack.enter_context(busy)
            yield

    def finish(self, patience: float = 30) -> History:
        """Works off what is left, giving up after `patience` seconds without one claim."""
        session = Session(self.site, self.history)
        drain(session, patience)
        self.history.errors += BUG_IN_LOG.findall(self.site.log())
        session.close()
        return self.history

    def _run(self, client: Workload) -> None:
        try:
            while not self._stop.is_set():
                self._go.wait()
                with self._busy[client]:
                    client.run_transaction()
        finally:
            client.session.close()

    def _raise_errors(self) -> None:
        for future in self._running:
            if future.done():
                future.result()
