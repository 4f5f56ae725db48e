import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from harness import Cluster, Connection
from harness.daemon import Daemon
from pg_test.examples.support import Program, WebServer, small_pool


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """For every day, the pooler is tried in front of only one of the two servers."""
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if (params.get("endpoint"), params.get("cluster")) == ("pooled", "plain"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(params=["direct", "pooled"])
def endpoint(request: pytest.FixtureRequest, cluster: Cluster, dbname: str) -> Iterator[Daemon]:
    """What the examples connect to: the server itself, and then a PgBouncer in front of it."""
    if request.param == "direct":
        yield cluster
    else:
        with small_pool(cluster) as pooler:
            yield pooler


@pytest.fixture
def start(endpoint: Daemon, dbname: str) -> Iterator[Callable[..., Program]]:
    """Starts a command in examples/, pointed at the test's database, and kills it afterwards."""
    with ExitStack() as stack:
        yield lambda *command: stack.enter_context(Program(endpoint.env(dbname), *command))


@pytest.fixture
def connect_as_example(endpoint: Daemon, dbname: str) -> Iterator[Callable[[], Connection]]:
    """Opens connections as the examples do, for their functions that take one."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(endpoint.connect(dbname, prepare_threshold=None))


@pytest.fixture
def web() -> Iterator[WebServer]:
    with WebServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.hurry.set()
        server.shutdown()
