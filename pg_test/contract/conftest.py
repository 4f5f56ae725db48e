import pytest

from harness import Queue


@pytest.fixture(scope="session")
def reused_database(cluster):
    name = cluster.create_database()
    yield name
    cluster.drop_database(name)


@pytest.fixture
def dbname(cluster, reused_database):
    """A new install in an old database, which takes a quarter of the time of a new database."""
    with cluster.connect(reused_database) as db:
        db.execute("DROP EXTENSION IF EXISTS queue_ext; CREATE EXTENSION queue_ext")
    return reused_database


@pytest.fixture(scope="module")
def shared_q(cluster):
    """One install for a whole table of cases, none of which depends on what the others left."""
    name = cluster.create_database()
    with cluster.connect(name) as db:
        yield Queue(db)
    cluster.drop_database(name)
