"""What a real release stored goes on in today's version, after an update or a restore."""

import re

import psycopg
import pytest

from harness import wait_until
from pg_test.life.specimen import TEAM, assert_kept, fill
from pg_test.life.visits import await_visits
from pg_test.security.scripts import DDL_LOG, assert_no_trap_is_sprung_or_bound, lay_traps
from pg_test.upgrade import uses
from pg_test.upgrade.checks import (
    assert_same_schema,
    roles_in_initial_privileges,
    schema,
    stored,
    update,
    version,
)
from pg_test.upgrade.releases import VERSION

with_and_without_preload = pytest.mark.parametrize(
    "preload", [True, False], ids=["preload", "plain"]
)

#: Every shelf of 0.1.0 but 'r', where only the worker puts a running job.
SHELVES = set("qspbdvDVxc")

#: What comes before CREATE EXTENSION.
SURROUNDINGS = {
    "public": "",
    "own schema": """
        CREATE SCHEMA "My Jobs";
        GRANT USAGE ON SCHEMA "My Jobs" TO PUBLIC;
        SET search_path = "My Jobs"
    """,
    "default privileges": "".join(
        f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO pg_monitor, PUBLIC;"
        for kind in ["TABLES", "SEQUENCES", "FUNCTIONS", "SCHEMAS"]
    ),
}


def keep_done_jobs(q):
    """Jobs that retention spares only because of their queue's settings."""
    q.configure("kept", keep_done="1 year")
    jobs = [q.push(queue="kept"), q.push(queue="kept", dedupe_key="k")]
    q.work(2, queue="kept")
    return jobs


def fill_every_shelf(server, q):
    keep_done_jobs(q)
    specimen = fill(q)
    wanted = SHELVES | ({"r"} if server.preload else set())
    shelves = "SELECT shelf FROM queue_ext.job"
    wait_until(lambda: set(q.column(shelves)) >= wanted, message="a job on every shelf")
    return specimen


def fill_like_a_release(q):
    """0.1.0 has no rights on some queues, and grants four functions that are now PUBLIC's."""
    fill(q)
    q.revoke(TEAM)
    q.run("""GRANT EXECUTE ON FUNCTION queue_ext.add_error, queue_ext.clock, queue_ext.counters,
                                       queue_ext.holds_key TO pg_signal_backend""")


def add_users_views(q):
    """One on every function and view, so that an update can drop none of them unnoticed."""
    q.run("CREATE SCHEMA app")
    for view in q.column(uses.VIEWS):
        q.run(f"CREATE VIEW app.on_{view} AS SELECT * FROM {view}")
    for function, count in q.run(uses.FUNCTIONS):
        nulls = ", ".join(["NULL"] * count)
        q.run(f"CREATE VIEW app.on_{function} AS SELECT FROM {function}({nulls})")
    q.run("CREATE VIEW app.next_job AS SELECT * FROM queue_claim('app', queue => 'viewed')")
    return users_views(q)


def users_views(q):
    return q.column("SELECT viewname FROM pg_views WHERE schemaname = 'app' ORDER BY 1")


def assert_goes_on(server, q, specimen, views):
    assert version(q) == VERSION
    assert q.health()["version"]
    specimen.check(q)

    assert users_views(q) == views
    job = q.push(queue="viewed")
    assert q.value("SELECT state FROM app.on_queue_jobs WHERE id = %s", job) == "ready"
    assert q.run("SELECT id, queue_ack(receipt) FROM app.next_job") == [(job, True)]
    if server.preload:
        q.await_worker()


def leave_chores(q):
    """Leaves work that a release without a worker puts off. Returns a check that it gets done."""
    q.push_many(8, queue="resized")
    q.configure("resized", buckets=4)
    q.run("SET queue_ext.schedule_clock = '2000-06-01'")
    q.schedule("overdue", "@yearly", '"tick"', "overdue")
    abandoned = q.abandon_last_attempt()
    q.push_many([1, 2], queue="turns", group_key="g")
    q.push("dependent", queue="steps", depends_on=[q.push(queue="steps")])
    receipts = [q.take(queue=queue).receipt for queue in ["turns", "steps"]]
    q.begin()
    q.ack_many(receipts)
    q.run("PREPARE TRANSACTION 'acks'")
    q.run("COMMIT PREPARED 'acks'")
    assert all(stored(q)[f"queue_ext.{table}"] for table in ["leftover", "resize"])

    def check(q):
        def outcome():
            ready = "SELECT payload FROM queue_jobs WHERE queue = %s AND state = 'ready'"
            return (
                [q.column(ready, queue) for queue in ["overdue", "turns", "steps"]],
                {job.bucket for job in q.view("jobs", queue="resized")},
                q.state(abandoned),
            )

        q.await_chores(lambda: outcome() == ([["tick"], [2], ["dependent"]], {0, 1, 2, 3}, "dead"))

    return check


@with_and_without_preload
def test_everything_goes_on_after_an_update(old_server, release):
    q = old_server.new_install()
    assert version(q) == release.version
    assert q.health()["version"], "the server does not run the release's library"
    specimen, views = fill_every_shelf(old_server, q), add_users_views(q)
    rows = stored(q)

    q = old_server.restart_with_todays_files(q)
    update(q)
    if not old_server.preload:
        assert_kept(rows, stored(q))
    assert_goes_on(old_server, q, specimen, views)


@with_and_without_preload
def test_everything_goes_on_after_a_restore(old_server):
    q = old_server.new_install()
    specimen, views = fill_every_shelf(old_server, q), add_users_views(q)
    rows, dump = stored(q, dumped_only=True), old_server.dump(q)

    old_server.restart_with_todays_files(q)
    q, fresh = old_server.restore(dump), old_server.new_install()
    if not old_server.preload:
        assert_kept(rows, stored(q))
    fill_like_a_release(fresh)
    assert_same_schema("the restore", q, fresh)
    assert_goes_on(old_server, q, specimen, views)


def test_the_worker_removes_nothing_from_a_releases_dump_that_is_half_restored(old_server):
    """A restore commits the jobs before the settings, and the worker may visit in between."""
    q = old_server.new_install()
    jobs = keep_done_jobs(q)
    first, copy, rest = old_server.dump(q).partition("COPY queue_ext.setting ")

    old_server.restart_with_todays_files(q)
    # psql's guard against its own commands in a dump would have to span both halves.
    first, rest = (re.sub(r"(?m)^\\(un)?restrict .*$", "", half) for half in (first, rest))
    q = old_server.restore(first)
    await_visits(old_server, q)
    old_server.run("psql", "-Xv", "ON_ERROR_STOP=1", dbname=q.db.info.dbname, input=copy + rest)
    wait_until(lambda: not q.run("TABLE queue_ext.arrival"), message="the hold to end")
    assert q.states(*jobs) == ["done", "done"]


@pytest.mark.parametrize("preload", [False], ids=["plain"])
@pytest.mark.parametrize("by", ["the worker", "queue_maintain"])
def test_the_chores_that_a_release_left_get_done(old_server, by):
    q = old_server.new_install()
    check_chores = leave_chores(q)
    dump = old_server.dump(q)

    old_server.preload = by == "the worker"
    q = old_server.restart_with_todays_files(q)
    update(q)
    restored = old_server.restore(dump)
    check_chores(q)
    check_chores(restored)


@with_and_without_preload
def test_a_transaction_that_the_release_prepared_can_be_committed(old_server):
    q = old_server.new_install()
    q.push_many([1, 2], queue="turns", group_key="g")
    first = q.take(queue="turns")
    q.begin()
    q.ack(first.receipt)
    q.push("pushed", queue="steps", depends_on=[first.id])
    q.run("PREPARE TRANSACTION 'ack and push'")

    q = old_server.restart_with_todays_files(q)
    assert [job.state for job in q.view("jobs")] == ["running", "blocked"]
    # First, since its locks would make an ALTER TABLE in the update wait.
    q.run("COMMIT PREPARED 'ack and push'")
    update(q)
    q.await_chores(lambda: q.count("ready") == 2)
    assert (q.work(9, queue="turns"), q.work(9, queue="steps")) == ([2], ["pushed"])


@pytest.mark.parametrize("surroundings", SURROUNDINGS)
def test_an_update_and_its_restore_equal_a_fresh_install(old_server, surroundings):
    before = SURROUNDINGS[surroundings]
    q = old_server.new_install(before=before)
    specimen = fill(q)

    q = old_server.restart_with_todays_files(q)
    update(q)
    fresh = old_server.new_install(before=before)
    fill_like_a_release(fresh)
    assert_same_schema("the update", q, fresh)
    assert [line for line in schema(q) if "to pg_monitor" in line] == []

    restored = old_server.restore(old_server.dump(q))
    assert_same_schema("the restore", restored, fresh)
    for copy in [q, restored]:
        copy.run('SET search_path = public, "My Jobs"')
        specimen.check(copy)
        assert copy.health()["version"]


def test_users_grants_on_private_objects_are_still_dumped_after_an_update(old_server):
    """The update grants on them too, which would make PostgreSQL take all grants for its own."""
    q = old_server.new_install()
    q.run("GRANT USAGE ON SCHEMA queue_ext TO pg_monitor")
    q.run("GRANT SELECT ON queue_ext.job, queue_ext.job_id TO pg_monitor")
    q = old_server.restart_with_todays_files(q)
    update(q)
    restored = old_server.restore(old_server.dump(q))
    restored.run("SET ROLE pg_monitor; TABLE queue_ext.job; TABLE queue_ext.job_id")
    assert roles_in_initial_privileges(q) == set()


@with_and_without_preload
def test_an_update_is_refused_while_the_releases_library_is_loaded(old_server, postgres):
    q = old_server.new_install()
    specimen, before = fill(q), schema(q)

    postgres.install(postgres.todays_files)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState) as refusal:
        update(q)
    assert "restart" in refusal.value.diag.message_hint.lower()
    assert schema(q) == before
    specimen.check(q)


def test_the_update_runs_event_triggers_and_uses_no_look_alike(old_server):
    q = old_server.new_install()
    lay_traps(q)
    q.run("DISCARD TEMP")
    q.run(DDL_LOG)
    q = old_server.restart_with_todays_files(q)
    q.run("ALTER EXTENSION queue_ext UPDATE")
    assert "CREATE VIEW" in q.column("TABLE ddl_log")
    assert_no_trap_is_sprung_or_bound(q)
