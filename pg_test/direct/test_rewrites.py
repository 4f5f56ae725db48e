"""The locks that a lookup leaves, beside commands that give a table a new file."""

import pytest

from harness import wait_until

JOB = "queue_ext.job"
OTHERS = f"SELECT job::text FROM {JOB} WHERE queue = 'others' ORDER BY id"


def on_a_running_job(call, expected):
    def prepare(q):
        job = q.start_job()
        return lambda: call(q, job) == expected

    return prepare


def signal(q):
    job = q.start_job()
    q.wait_for(job, "go")
    return lambda: q.signal(job.id, "go") and q.take().id == job.id


def replace(q):
    first = q.push("old", dedupe_key="k")

    def call():
        q.push("new", dedupe_key="k", on_duplicate="replace")
        return q.job(first).payload == "new"

    return call


def pass_the_turn(q):
    _, second = q.push_many(2, group_key="g")
    job = q.take()
    return lambda: q.ack(job.receipt) and q.take().id == second


def unblock(q):
    job = q.start_job()
    dependent = q.push(depends_on=[job.id])
    return lambda: q.ack(job.receipt) and q.take().id == dependent


#: The index that a call is held up at, and what prepares it. The call says whether it has worked.
CALLS = {
    "heartbeat": ("job_pkey", on_a_running_job(lambda q, job: q.heartbeat(job), ["held"])),
    "extend": ("job_pkey", on_a_running_job(lambda q, job: q.extend(job.receipt, "1 h"), True)),
    "fail": ("job_pkey", on_a_running_job(lambda q, job: q.fail(job.receipt), "retry")),
    "release": ("job_pkey", on_a_running_job(lambda q, job: q.release(job.receipt), True)),
    "checkpoint": ("job_pkey", on_a_running_job(lambda q, job: q.checkpoint(job, "a"), True)),
    "cancel": ("job_pkey", on_a_running_job(lambda q, job: q.cancel(job.id), True)),
    "signal": ("job_pkey", signal),
    "replace": ("job_pkey", replace),
    "unblock": ("job_pkey", unblock),
    "pass the turn": ("job_group", pass_the_turn),
}


@pytest.mark.parametrize("others", [0, 600], ids=["past the end", "another job's"])
@pytest.mark.parametrize("name", CALLS)
def test_a_call_writes_its_own_job_though_a_rewrite_of_the_table_waits(
    server, new_database, name, others
):
    """A rewrite between the lookup and the write would leave the call with a wrong place."""
    index, prepare = CALLS[name]
    q = new_database()
    q.push_many(300, queue="gone")
    call = prepare(q)
    q.push_many(others, queue="others")
    q.run(f"DELETE FROM {JOB} WHERE queue = 'gone'")
    assert q.heartbeat(q.start_job(priority=-1)) == ["held"]  # First calls read the settings.
    before = q.column(OTHERS)

    with server.client(q.db.info.dbname) as gate, server.client(q.db.info.dbname) as admin:
        gate.run(f"BEGIN; ALTER INDEX queue_ext.{index} SET TABLESPACE pg_default")
        called = q.background.submit(call)
        gate.await_blocked(q)
        rewritten = admin.background.submit(admin.run, f"VACUUM FULL {JOB}")
        wait_until(lambda: gate.value("SELECT %s = ANY (pg_blocking_pids(%s))", q.pid, admin.pid))
        gate.rollback()
        rewritten.result()

    worked = called.result()
    assert q.column(OTHERS) == before
    assert worked


def test_a_claim_that_waits_for_the_job_table_does_not_hold_the_slots(server, new_database):
    """Or else it would deadlock with a TRUNCATE of both."""
    q = new_database()
    q.configure("default", concurrency=5)
    q.push_many(3)
    q.take()
    with server.client(q.db.info.dbname) as admin:
        admin.run(f"BEGIN; TRUNCATE {JOB}")
        claimed = q.background.submit(q.claim)
        admin.await_blocked(q)
        admin.run("LOCK queue_ext.slot NOWAIT; TRUNCATE queue_ext.slot; COMMIT")
    assert claimed.result() == []
