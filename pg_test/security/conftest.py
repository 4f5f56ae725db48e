import pytest
from psycopg import sql

from harness import Queue


@pytest.fixture
def owner(db):
    """The superuser who installed the extension."""
    return Queue(db)


@pytest.fixture
def role(db, dbname):
    """A new role with no rights, whose name needs quoting."""
    name = f'Role "of"; {dbname}'
    db.execute(sql.SQL("CREATE ROLE {} LOGIN").format(sql.Identifier(name)))
    return name


@pytest.fixture
def user(cluster, dbname, role):
    """A connection logged in as `role`."""
    with cluster.connect(dbname, user=role) as db:
        yield Queue(db)
