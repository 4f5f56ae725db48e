"""What these tests do to a client's backend: bound its waits, slow its commit, and end it."""

from harness import Connection, Queue, wait_until

#: Seconds after which something that should have happened at once counts as never.
PATIENCE = 30


def impatient(db: Connection) -> Queue:
    """No test waits for a lock on purpose for long, so for this client such a wait is an error."""
    db.execute(f"SET lock_timeout = '{PATIENCE} s'")
    return Queue(db)


def begin_lingering(client: Queue) -> None:
    """Begins a transaction that takes a moment between settling its work and showing it.

    That is when PostgreSQL empties such a table. Races with a commit are then much likelier.
    """
    table = "CREATE TEMP TABLE IF NOT EXISTS linger (x text PRIMARY KEY) ON COMMIT DELETE ROWS"
    client.run(f"BEGIN; {table}; TABLE linger")


def terminate(victim: Queue, by: Queue) -> None:
    """Ends a client's backend, and waits until it is gone."""
    by.run("SELECT pg_terminate_backend(%s)", victim.pid)
    wait_for_exit(by, victim)


def wait_for_exit(observer: Queue, client: Queue) -> None:
    alive = "SELECT FROM pg_stat_activity WHERE pid = %s"
    wait_until(lambda: not observer.run(alive, client.pid), PATIENCE, message="a backend to exit")
