import pytest

from harness import Queue


@pytest.fixture(scope="module")
def shared_q(cluster):
    """One install for a whole table of cases, none of which depends on what the others left."""
    name = cluster.create_database()
    with cluster.connect(name) as db:
        yield Queue(db)
    cluster.drop_database(name)
