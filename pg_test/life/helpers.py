"""Short forms of the calls that these tests make most."""

from typing import Any

from psycopg.rows import namedtuple_row

from harness import Connection, wait_until


def value(db: Connection, query: str, *params: object) -> Any:
    [(result,)] = db.execute(query, params or None).fetchall()
    return result


def claim(db: Connection, queue: str = "default", n: int = 1, lease: str = "1 h") -> list[Any]:
    query = "SELECT * FROM queue_claim('w', %s, %s, %s)"
    return db.cursor(row_factory=namedtuple_row).execute(query, [n, queue, lease]).fetchall()


def work(db: Connection, queue: str = "default", n: int = 1) -> list[Any]:
    """Claims and acks, and returns the payloads."""
    jobs = claim(db, queue, n)
    assert value(db, "SELECT queue_ack_many(%s)", [job.receipt for job in jobs]) == len(jobs)
    return [job.payload for job in jobs]


def push_many(db: Connection, count: int, options: str = "queue => 'default'") -> None:
    payloads = "(SELECT jsonb_agg(n) FROM generate_series(1, %s) n)"
    assert value(db, f"SELECT count(*) FROM queue_push_many({payloads}, {options})", count) == count


def state(db: Connection, id: int) -> str:
    return str(value(db, "SELECT state FROM queue_result(%s)", id))


def health(db: Connection) -> dict[str, bool]:
    return dict(db.execute("SELECT name, ok FROM queue_health()").fetchall())


def abandon_last_attempt(db: Connection) -> int:
    """Returns a job that only a chore will end, since nobody claims from its queue again."""
    db.execute("SELECT queue_push('1', 'abandoned', max_attempts => 1)")
    return int(claim(db, "abandoned", lease="10 ms")[0].id)


def await_worker(db: Connection) -> None:
    """Returns when the background worker has done a chore in this database."""
    job = abandon_last_attempt(db)
    wait_until(lambda: state(db, job) == "dead", timeout=60, message="the worker")
