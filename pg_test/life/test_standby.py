"""A standby answers questions and runs nothing, until it is promoted."""

import psycopg
import pytest

from harness import Cluster, Queue, wait_until
from pg_test.life.helpers import await_worker, claim, health, state, value
from pg_test.life.specimen import contents, fill

VIEWS = ["jobs", "stats", "counters", "workers", "settings", "schedules"]


@pytest.mark.parametrize("preload", [True, False], ids=["preload", "plain"])
def test_a_standby_can_be_read_and_has_everything_when_promoted(preload):
    with Cluster(preload, {"synchronous_commit": "remote_apply"}) as primary:
        primary.create_database("app")
        standby = primary.standby()
        with primary.connect("app") as db:
            specimen = fill(Queue(db))

        with standby.connect("app") as db:
            assert contents(Queue(db)) == specimen.contents
            for view in VIEWS:
                db.execute(f"SELECT * FROM queue_{view}")
            assert value(db, "SELECT queue_depth()") == 2
            assert state(db, specimen.ids["done"]) == "done"
            assert health(db)["version"]
            with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
                claim(db)
            with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
                db.execute("SELECT queue_push('1')")

            primary.kill()
            standby.promote()
            specimen.check(Queue(db))


def test_what_was_read_on_a_standby_hides_no_job_after_its_promotion():
    with Cluster(settings={"synchronous_commit": "remote_apply"}) as primary:
        db = primary.connect(primary.create_database("app"))
        standby = primary.standby()
        with standby.connect("app") as reader:
            for count in range(1, 4):
                # Replay tells shared memory nothing of these, each earlier than the one before.
                push = (
                    "SELECT queue_push('1', priority => %s, run_at => now() - %s * interval '1 h')"
                )
                db.execute(push, [count // 3, count])
                assert value(reader, "SELECT queue_depth()") == count
            primary.kill()
            standby.promote()
            assert len(claim(reader, n=10)) == 3


def test_no_chore_runs_on_a_standby_until_it_is_promoted():
    with Cluster() as primary:
        db = primary.connect(primary.create_database("app"))
        db.execute("SELECT queue_schedule('tick', '* * * * * *', '0', overlap => true)")
        standby = primary.standby()
        primary.stop()

        with standby.connect("app") as db:
            ticks = value(db, "SELECT count(*) FROM queue_jobs")
            overdue = "SELECT next_run_at < clock_timestamp() - interval '2 s' FROM queue_schedules"
            workers = "SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'queue_ext%'"
            wait_until(lambda: value(db, overdue) or value(db, workers))
            assert value(db, workers) == 0
            assert value(db, "SELECT count(*) FROM queue_jobs") == ticks
            assert "ERROR" not in standby.log()

            standby.promote()
            wait_until(lambda: value(db, "SELECT count(*) FROM queue_jobs") > ticks)
            await_worker(db)
