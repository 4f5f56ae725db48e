"""A tick never pushes twice, through crashes and beside queue_maintain()."""

from harness import Cluster, wait_until
from pg_test.faults import processes
from pg_test.life.helpers import value

#: At the commit of each job, notes the time to which its tick moved the schedule.
NOTE_TICKS = """
    CREATE TABLE tick (next_run_at timestamptz);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO public.tick SELECT next_run_at FROM public.queue_schedules;
        PERFORM pg_catalog.pg_sleep(0.05);
        RETURN NULL;
    END $$;
    CREATE CONSTRAINT TRIGGER note AFTER INSERT ON queue_ext.job INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION note()
"""


def test_a_tick_is_pushed_once_whether_a_crash_comes_before_or_after_its_commit():
    def connect(clock):
        db = cluster.connect("app")
        db.execute("SELECT set_config('queue_ext.schedule_clock', %s, false)", [clock])
        return db

    with Cluster(preload=False) as cluster:
        cluster.create_database("app")
        connect("2030-01-01 00:30").execute(
            "SELECT queue_schedule('tick', '@hourly', '0', overlap => true)"
        )
        db = connect("2030-01-01 01:30")
        db.execute("BEGIN; SELECT queue_maintain(); CHECKPOINT")
        assert value(db, "SELECT count(*) FROM queue_jobs") == 1

        # The last step skips many ticks, which become one job.
        for clock, before, after in [("01:30", 0, 1), ("01:30", 1, 1), ("09:30", 1, 2)]:
            cluster.restart("immediate")
            db = connect(f"2030-01-01 {clock}")
            assert value(db, "SELECT count(*) FROM queue_jobs") == before
            db.execute("SELECT queue_maintain(); SELECT queue_maintain()")
            assert value(db, "SELECT count(*) FROM queue_jobs") == after


def test_the_worker_ticks_once_a_second_through_crashes_and_beside_queue_maintain():
    def tick_again():
        with cluster.connect("app") as db:
            ticks = value(db, "SELECT count(*) FROM tick")
            query = "SELECT (SELECT count(*) FROM tick) FROM queue_maintain()"
            wait_until(lambda: value(db, query) > ticks, interval=0.002)

    with Cluster() as cluster:
        with cluster.connect(cluster.create_database("app")) as db:
            db.execute(NOTE_TICKS)
            db.execute("SELECT queue_schedule('tick', '* * * * * *', '0', overlap => true)")
        for _ in range(2):
            processes.kill(cluster, f"{processes.WORKERS} AND wait_event = 'PgSleep'")
            tick_again()
            cluster.restart("immediate")
            tick_again()

        with cluster.connect("app") as db:
            counts = """SELECT count(*), count(DISTINCT next_run_at),
                               (SELECT count(*) FROM queue_jobs) FROM tick"""
            ticks, distinct, jobs = db.execute(counts).fetchone()
            assert ticks == distinct == jobs >= 4
