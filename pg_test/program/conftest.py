from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from pg_test.program.secure_server import SecureServer, bare_environment
from pg_test.program.support import Folder, Worker
from pg_test.program.web import Web


@pytest.fixture
def folder(tmp_path) -> Folder:
    return Folder(tmp_path)


@pytest.fixture
def launch(folder) -> Iterator[Callable[..., Worker]]:
    """Starts `queue-ext work` in an environment, and kills it afterwards."""
    with ExitStack() as stack:
        # Ends the handlers of a worker that has failed to.
        stack.callback(folder.open_gate)
        yield lambda env, *arguments, **options: stack.enter_context(
            Worker(env, folder.path, *arguments, **options)
        )


@pytest.fixture
def work(cluster, dbname, launch) -> Callable[..., Worker]:
    """The same on the test's database, with any further variables in `env`."""
    return lambda *arguments, env=(), **options: launch(
        cluster.env(dbname) | dict(env), *arguments, **options
    )


@pytest.fixture
def web() -> Iterator[Web]:
    with Web() as server:
        yield server


@pytest.fixture(scope="package")
def secure() -> Iterator[SecureServer]:
    with SecureServer() as server:
        yield server


@pytest.fixture
def log_in(secure, launch) -> Callable[..., str]:
    """Runs a worker with only these settings. Returns the server's note of it, or its error."""

    def run(dbname=None, **variables) -> str:
        env = bare_environment() | {name: str(value) for name, value in variables.items()}
        worker = launch(env, *(["-d", dbname] if dbname else []), "--once", "true")
        status = worker.process.wait(30)
        assert "w\\ord" not in worker.output(), "it shows the password"
        return worker.output() if status else f"welcome {secure.last_login()}"

    return run
