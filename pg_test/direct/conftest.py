import pytest

from harness import Cluster


@pytest.fixture(scope="module", params=["preload", "plain"])
def server(request):
    """It has no background worker, so only the test changes jobs, and it lists its statements."""
    libraries = ["pg_stat_statements"] + ["queue_ext"] * (request.param == "preload")
    settings = {
        "shared_preload_libraries": ", ".join(libraries),
        "pg_stat_statements.track": "all",
        "pg_stat_statements.track_planning": "on",
        "max_worker_processes": 0,
        "wal_level": "logical",
    }
    with Cluster(settings=settings) as cluster:
        yield cluster


@pytest.fixture
def new_database(server):
    clients = []

    def create():
        clients.append(server.client(server.create_database()))
        clients[-1].run("CREATE EXTENSION pg_stat_statements; CREATE EXTENSION amcheck")
        return clients[-1]

    yield create
    for q in clients:
        name = q.db.info.dbname
        q.db.close()
        server.drop_database(name)
