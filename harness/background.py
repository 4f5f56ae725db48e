"""Calls that run beside the test: a wait in one connection, or its part in a race."""

from concurrent.futures import ThreadPoolExecutor, wait

from harness.daemon import Connection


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
