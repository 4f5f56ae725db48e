"""`queue_run_schedule`: one tick more, under the schedule's own rules."""

from harness import Queue, wait_until

NEVER = "0 0 29 2 *"


def test_it_pushes_the_job_and_leaves_the_next_tick(q):
    next_run = q.schedule("report", NEVER, '{"n": 1}', "reports", priority=-3)
    job = q.job(q.run_schedule("report"))
    assert (job.queue, job.payload, job.priority, job.state) == ("reports", {"n": 1}, -3, "ready")
    (row,) = q.view("schedules")
    assert (row.next_run_at, row.last_job_id) == (next_run, job.id)
    assert row.last_run_at <= q.now()


def test_it_overlaps_only_if_the_schedule_may(q):
    q.schedule("alone", NEVER, "1")
    q.schedule("together", NEVER, "2", "other", overlap=True)
    first = q.run_schedule("alone")
    assert (q.run_schedule("alone"), q.run_schedule("unknown")) == (None, None)
    assert q.view("schedules", name="alone")[0].last_job_id == first
    assert q.run_schedule("together") < q.run_schedule("together")
    q.work()
    assert q.run_schedule("alone") > first


def test_of_several_at_once_just_one_pushes(q, connect):
    q.schedule("alone", NEVER, "1")
    clients = [Queue(connect()) for _ in range(4)]
    q.begin()
    first = q.run_schedule("alone")
    waiting = [it.background.submit(it.run_schedule, "alone") for it in clients]
    blocked = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    wait_until(lambda: q.value(blocked) >= len(clients) or any(it.done() for it in waiting))
    q.commit()
    assert [it.result() for it in waiting] == [None] * len(clients)
    assert q.find() == [first]
