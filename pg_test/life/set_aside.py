"""Making a job impossible to write, and checking that it is reported and can recover."""

import pytest

from harness import wait_until

MARKED_DEAD, PASSED_OVER = "marked dead", "passed over"

#: What a user's trigger refuses. A job that was not about to end is passed over either way.
either_way = pytest.mark.parametrize("when", ["new.shelf <> 'x'", "true"])


def refuse(q, job, when="true", event="UPDATE", action="RAISE 'not this one'"):
    q.run(f"""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {action}; END $$;
        CREATE TRIGGER refuse BEFORE {event} ON queue_ext.job FOR EACH ROW
        WHEN (old.id = {job} AND {when}) EXECUTE FUNCTION refuse()
    """)


def chores(q):
    return q.run("SELECT ok, detail FROM queue_health() WHERE name = 'chores'")[0]


def assert_reported(q, job, fate, cause="not this one"):
    ok, detail = chores(q)
    assert not ok
    assert detail.startswith(f"job {job} could not be written and was {fate}: "), detail
    assert cause in detail
    if fate == MARKED_DEAD:
        state, _, error = q.outcome(job)
        assert (state, error.startswith("set aside: "), cause in error) == ("dead", True, True)


def eventually(q, condition):
    is_template = "SELECT datistemplate FROM pg_database WHERE datname = current_database()"
    by_hand = not q.health()["preload"] or q.value(is_template)

    def check():
        if by_hand:
            q.maintain()
        return condition()

    return wait_until(check)


def start(q, lease="1 ms"):
    """Claims all jobs without reading their payloads."""
    q.run("SELECT id FROM queue_claim('gone', 100, lease => %s)", lease)


def recover(q, job):
    """The operator removes the cause. Returns the job once it is claimed."""
    q.run("DROP TRIGGER refuse ON queue_ext.job")
    (claimed,) = eventually(q, lambda: q.claim(10))
    assert claimed.id == job
    assert chores(q)[0]
    return claimed


def push_with_refused_reply(q):
    q.run("""ALTER TABLE queue_ext.job
             ADD CONSTRAINT no_such_reply CHECK (payload -> 'payload' <> '"bad"')""")
    return q.push("bad", reply_to="replies", max_attempts=1)
