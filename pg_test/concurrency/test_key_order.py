"""A batch of pushes and a batch of retries take the dedupe keys of several queues in one order."""

import itertools

import pytest

from harness import Queue, wait_until

WAITING = "SELECT count(*) FROM pg_stat_activity WHERE pid = ANY (%s) AND wait_event_type = 'Lock'"


@pytest.mark.preload_only
def test_a_push_and_a_retry_do_not_deadlock(q, connect):
    pusher, retrier, holder = (Queue(connect()) for _ in range(3))
    # Enough for some to be in another order by their hashes than by their names.
    for n, queues in enumerate(itertools.pairwise("abcdef")):
        jobs = [{"queue": queue, "dedupe_key": str(n)} for queue in queues]
        cancelled = [job_id for job_id, _ in q.push_jobs(*jobs)]
        q.cancel_many(cancelled)
        with holder.db.transaction(force_rollback=True):
            holder.push_jobs(jobs[0])
            retried = retrier.background.submit(retrier.retry_many, cancelled)
            wait_until(lambda: q.value(WAITING, [retrier.pid]) == 1)
            pushed = pusher.background.submit(pusher.push_jobs, *jobs)
            wait_until(lambda: q.value(WAITING, [pusher.pid, retrier.pid]) == 2)
        assert (len(pushed.result()), retried.result()) == (2, 2)
