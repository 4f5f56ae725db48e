"""Making a job impossible to write, and checking that it is reported and can recover."""

from collections.abc import Callable
from typing import Any

import pytest

from harness import Queue, wait_until

MARKED_DEAD, PASSED_OVER = "marked dead", "passed over"

#: What a user's trigger refuses. A job that was not about to end is passed over either way.
either_way = pytest.mark.parametrize("when", ["new.shelf <> 'x'", "true"])


def refuse(
    q: Queue,
    job: int,
    when: str = "true",
    event: str = "UPDATE",
    action: str = "RAISE 'not this one'",
) -> None:
    q.run(f"""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {action}; END $$;
        CREATE TRIGGER refuse BEFORE {event} ON queue_ext.job FOR EACH ROW
        WHEN (old.id = {job} AND {when}) EXECUTE FUNCTION refuse()
    """)


def chores(q: Queue) -> tuple[Any, ...]:
    return q.run("SELECT ok, detail FROM queue_health() WHERE name = 'chores'")[0]


def assert_reported(q: Queue, job: int, fate: str, cause: str = "not this one") -> None:
    ok, detail = chores(q)
    assert not ok
    assert detail.startswith(f"job {job} could not be written and was {fate}: "), detail
    assert cause in detail
    if fate == MARKED_DEAD:
        state, _, error = q.outcome(job)
        assert (state, error.startswith("set aside: "), cause in error) == ("dead", True, True)


def eventually(q: Queue, condition: Callable[[], Any]) -> Any:
    is_template = "SELECT datistemplate FROM pg_database WHERE datname = current_database()"
    by_hand = not q.health()["preload"] or q.value(is_template)

    def check() -> Any:
        if by_hand:
            q.maintain()
        return condition()

    return wait_until(check)


def start(q: Queue, lease: str = "1 ms") -> None:
    """Claims all jobs without reading their payloads."""
    q.run("SELECT id FROM queue_claim('gone', 100, lease => %s)", lease)


def recover(q: Queue, job: int) -> Any:
    """The operator removes the cause. Returns the job once it is claimed."""
    q.run("DROP TRIGGER refuse ON queue_ext.job")
    (claimed,) = eventually(q, lambda: q.claim(10))
    assert claimed.id == job
    assert chores(q)[0]
    return claimed


def push_with_refused_reply(q: Queue) -> int:
    q.run("""ALTER TABLE queue_ext.job
             ADD CONSTRAINT no_such_reply CHECK (payload -> 'payload' <> '"bad"')""")
    return q.push("bad", reply_to="replies", max_attempts=1)
