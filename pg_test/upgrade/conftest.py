"""Each test starts a server of its own, on a copy of PostgreSQL with the files that it asks for."""

from collections.abc import Iterator

import pytest

from pg_test.upgrade.postgres import Postgres, Server
from pg_test.upgrade.releases import RELEASES, Release, build


@pytest.fixture(scope="session", params=RELEASES)
def release(request: pytest.FixtureRequest) -> Release:
    return build(request.param)


@pytest.fixture
def preload() -> bool:
    """For a test to parametrize."""
    return True


@pytest.fixture
def old_server(postgres: Postgres, release: Release, preload: bool) -> Iterator[Server]:
    """A server that has a release's library and SQL, and nothing of today's."""
    postgres.install_only(release.files)
    with Server(postgres, preload) as server:
        yield server


@pytest.fixture
def server(postgres: Postgres, preload: bool) -> Iterator[Server]:
    """A server with today's files."""
    postgres.install_only(postgres.todays_files)
    with Server(postgres, preload) as server:
        yield server
