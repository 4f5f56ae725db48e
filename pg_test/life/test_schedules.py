"""A tick never pushes twice, through crashes and beside queue_maintain()."""

from harness import Cluster, wait_until
from pg_test.faults import processes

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
        q = cluster.client("app")
        q.run("SELECT set_config('queue_ext.schedule_clock', %s, false)", clock)
        return q

    with Cluster(preload=False) as cluster:
        cluster.create_database("app")
        connect("2030-01-01 00:30").schedule("tick", "@hourly", "0", overlap=True)
        q = connect("2030-01-01 01:30")
        q.run("BEGIN; SELECT queue_maintain(); CHECKPOINT")
        assert q.count() == 1

        # The last step skips many ticks, which become one job.
        for clock, before, after in [("01:30", 0, 1), ("01:30", 1, 1), ("09:30", 1, 2)]:
            cluster.restart("immediate")
            q = connect(f"2030-01-01 {clock}")
            assert q.count() == before
            q.run("SELECT queue_maintain(); SELECT queue_maintain()")
            assert q.count() == after


def test_the_worker_ticks_once_a_second_through_crashes_and_beside_queue_maintain():
    def tick_again():
        with cluster.client("app") as q:
            ticks = q.value("SELECT count(*) FROM tick")
            query = "SELECT (SELECT count(*) FROM tick) FROM queue_maintain()"
            wait_until(lambda: q.value(query) > ticks, interval=0.002)

    with Cluster() as cluster:
        with cluster.client(cluster.create_database("app")) as q:
            q.run(NOTE_TICKS)
            q.schedule("tick", "* * * * * *", "0", overlap=True)
        for _ in range(2):
            processes.kill(cluster, f"{processes.WORKERS} AND wait_event = 'PgSleep'")
            tick_again()
            cluster.restart("immediate")
            tick_again()

        with cluster.client("app") as q:
            counts = """SELECT count(*), count(DISTINCT next_run_at),
                               (SELECT count(*) FROM queue_jobs) FROM tick"""
            ticks, distinct, jobs = q.run(counts)[0]
            assert ticks == distinct == jobs >= 4
