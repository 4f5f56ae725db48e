"""The limits on large values: both sides of each boundary, and the cost of a refusal."""

import re
from pathlib import Path
from random import Random

import pytest
from psycopg.errors import ProgramLimitExceeded

from harness import Queue

pytestmark = pytest.mark.preload_only  # Sizes are checked before preload makes a difference.

MIB = 1024 * 1024
JSON_STRING = "to_jsonb(repeat('x', %s))"


@pytest.mark.parametrize(
    ("argument", "call"),
    [
        ("payload", f"queue_push({JSON_STRING})"),
        ("payloads", f"count(*) FROM queue_push_many(jsonb_build_array(1, {JSON_STRING}))"),
        ("payload", f"queue_schedule('big', '@yearly', {JSON_STRING})"),
        ("result", f"queue_ack(receipt, {JSON_STRING}) FROM queue_claim('w')"),
    ],
    ids=["push", "push_many", "schedule", "ack"],
)
def test_json_of_16_mib(shared_q, argument, call):
    shared_q.push(priority=-1)
    with pytest.raises(ProgramLimitExceeded, match=argument):
        shared_q.value(f"SELECT {call}", 16 * MIB + 1)
    assert shared_q.value(f"SELECT {call}", 16 * MIB - 16)


def test_a_reply_may_be_larger_than_a_payload(q):
    q.value(f"SELECT queue_push({JSON_STRING}, reply_to => 'replies')", 9 * MIB)
    assert q.value(f"SELECT queue_ack(receipt, {JSON_STRING}) FROM queue_claim('w')", 8 * MIB)
    lengths = """SELECT ARRAY[length(payload->>'payload'), length(payload->>'result')]
                 FROM queue_claim('w', queue => 'replies')"""
    assert q.value(lengths) == [9 * MIB, 8 * MIB]


def test_the_size_limit_is_on_each_payload_and_not_on_the_batch(q):
    batch = f"jsonb_build_array({JSON_STRING}, {JSON_STRING})"
    assert len(q.column(f"SELECT queue_push_many({batch})", 9 * MIB, 9 * MIB)) == 2


def test_the_largest_batches(q):
    with pytest.raises(ProgramLimitExceeded, match="payloads"):
        q.push_many(100_001)
    ids = q.push_many(100_000)
    assert ids == sorted(set(ids))
    assert len(ids) == q.depth() == 100_000

    with pytest.raises(ProgramLimitExceeded, match="depends_on"):
        q.push(depends_on=ids[:10_001])
    with pytest.raises(ProgramLimitExceeded, match="depends_on"):
        q.push_many(1, depends_on=ids[:10_001])
    join = q.push(queue="joins", depends_on=ids[:10_000])

    jobs = q.claim(2**63 - 1)
    assert [(job.payload, job.id) for job in jobs] == list(enumerate(ids[:10_000]))
    receipts = [job.receipt for job in jobs]
    with pytest.raises(ProgramLimitExceeded, match="receipts"):
        q.ack_many([*receipts, q.take().receipt])
    assert q.ack_many(receipts) == 10_000
    q.await_chores(lambda: q.states(join) == ["ready"])


def test_a_claim_over_several_queues_is_capped_as_a_whole(q):
    q.push_many(9_999)
    q.push_many(2, queue="more")
    assert len(q.claim(20_000, then_queues=["more"])) == 10_000


def test_a_wait_of_a_full_minute_is_allowed(q):
    job_id = q.push()
    q.ack(q.take(wait="60 s").receipt, "1")
    assert q.outcome(job_id, wait="1 min") == ("done", 1, None)


def test_the_longest_names_and_keys_fit_together_uncompressed(q):
    noise = Random(1).randbytes
    queue, worker, key = noise(128).hex()[:255], noise(128).hex()[:255], noise(512).hex()
    q.configure(queue, concurrency=1, worker_concurrency=1, rate_limit=9)
    job_id = q.push(queue=queue, dedupe_key=key, group_key=key, reply_to=worker)
    job = q.take(worker=worker, queue=queue)
    assert (job.id, job.queue, job.group_key) == (job_id, queue, key)
    assert q.ack(job.receipt)
    assert q.depth(worker) == 1


@pytest.mark.parametrize("error", ["x" * 8192, "x" * 8193, "€" * 9000], ids=len)
def test_a_long_error_is_cut_between_characters(shared_q, error):
    job_id = shared_q.push(queue="errors")
    shared_q.fail(shared_q.take(queue="errors").receipt, error, outcome="dead")
    job = shared_q.job(job_id)
    assert job.error == job.errors[0]["error"] == error.encode()[:8192].decode(errors="ignore")


@pytest.fixture(scope="module")
def huge(shared_q):
    """A row of values far past the limits, each under 24 MiB when uncompressed."""
    shared_q.db.execute(
        """CREATE TABLE huge AS SELECT
               repeat('x', 23000000) AS words,
               to_jsonb(repeat('x', 23000000)) AS document,
               to_jsonb(array_fill(true, ARRAY[1000000])) AS documents,
               array_fill(1::bigint, ARRAY[2900000]) AS ids,
               array_fill('x'::text, ARRAY[2900000]) AS texts"""
    )
    return shared_q.db.info.dbname


def peak_memory(db):
    status = Path(f"/proc/{db.info.backend_pid}/status").read_text()
    return int(re.search(r"VmPeak:\s+(\d+) kB", status)[1]) * 1024


@pytest.mark.parametrize(
    "call",
    [
        "queue_push(document)",
        "queue_push('1', words)",
        "queue_push('1', dedupe_key => words)",
        "queue_push('1', depends_on => ids)",
        "queue_push_many(documents)",
        "queue_claim(words)",
        "queue_ack_many(texts)",
        "queue_delete_many(ids)",
        "queue_schedule(words, '@daily', '1')",
    ],
)
def test_a_refusal_takes_no_more_memory_than_one_copy_of_the_input(cluster, huge, call):
    with cluster.connect(huge) as db:
        Queue(db).push()
        before = peak_memory(db)
        with pytest.raises(ProgramLimitExceeded) as refusal:
            db.execute(f"SELECT {call} FROM huge")
        assert peak_memory(db) - before < 32 * MIB
        assert len(str(refusal.value)) < 1000
