import pytest

from harness import Queue
from pg_test.flat.costs import INSTALL


@pytest.fixture
def q(db):
    db.execute(INSTALL)
    return Queue(db)


@pytest.fixture
def old_snapshot(q, connect):
    connect().execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class")
