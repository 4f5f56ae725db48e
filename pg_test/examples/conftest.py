import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from harness import Cluster
from pg_test.examples.support import Program, WebServer


@pytest.fixture
def start(cluster: Cluster, dbname: str) -> Iterator[Callable[..., Program]]:
    """Starts a command in examples/, pointed at the test's database, and kills it afterwards."""
    with ExitStack() as stack:
        yield lambda *command: stack.enter_context(Program(cluster.env(dbname), *command))


@pytest.fixture
def web() -> Iterator[WebServer]:
    with WebServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.hurry.set()
        server.shutdown()
