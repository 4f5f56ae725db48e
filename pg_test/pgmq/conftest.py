from contextlib import ExitStack

import pytest
from psycopg import sql

from pg_test.pgmq.support import Client


@pytest.fixture
def mq(db):
    """The superuser, in a database that has queue_ext_pgmq and the queue `mail`."""
    client = Client(db)
    client.run("CREATE EXTENSION queue_ext_pgmq; SELECT pgmq.create('mail')")
    client.queue = "mail"
    return client


@pytest.fixture
def another(mq, cluster, dbname):
    """Opens more connections: as the superuser, or as a new role with these rights."""
    with ExitStack() as stack:
        roles = []

        def open_client(*grants):
            role = f"{dbname}_{len(roles)}" if grants else "postgres"
            if grants:
                roles.append(role)
                mq.run(sql.SQL("CREATE ROLE {} LOGIN").format(sql.Identifier(role)))
                for grant in filter(None, grants):
                    mq.grant_on(role, *grant)
            client = stack.enter_context(Client(cluster.connect(dbname, role)))
            stack.callback(client.background.finish)
            client.queue = "mail"
            return client

        yield open_client
