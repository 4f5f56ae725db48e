"""Jobs are found without a statement: by an index, or where this connection's claim left them."""

import pytest

JOB = "queue_ext.job"
LOOKUPS = r"""SELECT count(*) FROM pg_stat_statements
    WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND query ~ '^SELECT .* FROM queue_ext\.job WHERE .* BETWEEN'"""
GROUP = f"DROP INDEX queue_ext.job_group; CREATE INDEX job_group ON {JOB}"

#: After each of these, the index on the groups must not be taken for ours.
OTHER_INDEXES = {
    "none": "DROP INDEX queue_ext.job_group",
    "fewer rows": f"{GROUP} (queue, group_key, turn, id) WHERE turn",
    "another column's rows": f"{GROUP} (queue, group_key, turn, id) WHERE worker IS NOT NULL",
    "descending": f"{GROUP} (queue, group_key, turn, id DESC)",
    "another collation": f"""{GROUP} (queue, group_key COLLATE "POSIX", turn, id)""",
    "another order": f"{GROUP} (group_key, queue, turn, id)",
}


@pytest.fixture
def q(new_database):
    return new_database()


def pages(q):
    return q.value(f"SELECT pg_relation_size('{JOB}') / 8192")


@pytest.mark.parametrize("index", [None, *OTHER_INDEXES])
def test_a_group_keeps_its_order_whatever_has_become_of_its_index(q, index):
    pushed = q.push_many(2, group_key="g")
    if index:
        q.run(OTHER_INDEXES[index])
    pushed += q.push_many(3, group_key="g")
    for expected in pushed:
        (job,) = q.claim(10)
        assert job.id == expected
        q.ack_all(job)
    assert (q.value(LOOKUPS) > 0) == (index is not None)


def test_jobs_are_acked_and_failed_without_a_primary_key(q):
    q.push_many(3)
    q.run(f"ALTER TABLE {JOB} DROP CONSTRAINT job_pkey")
    first, second, third = q.claim(3)
    assert q.fail(second.receipt) == "retry"
    assert q.ack_many([job.receipt for job in (first, second, third)]) == 2
    assert q.column("SELECT id FROM queue_jobs") == [second.id]


def test_the_ack_of_a_connections_own_claim_reads_no_index(q):
    scans = "SELECT pg_stat_get_xact_numscans('queue_ext.job_pkey'::regclass)"
    q.push_many(20)
    jobs = q.claim(20)
    with q.db.transaction():
        before = q.value(scans)
        q.ack_all(*jobs[::2])
        assert q.value(scans) == before
        assert not q.ack(jobs[0].receipt)
        assert q.value(scans) > before


def test_an_ack_finds_jobs_that_have_moved_since_their_claim(q):
    """Afterwards some of their old places are beyond the end, and other jobs have the rest."""
    q.push_many(600)
    jobs = q.claim(600)
    q.ack_all(*jobs[:300])
    before = pages(q)
    q.run(f"VACUUM FULL {JOB}")
    assert pages(q) < before
    assert all(q.ack(job.receipt) for job in jobs[300:][::-1])
    assert q.count() == 0


def test_a_receipt_is_stale_once_its_page_is_gone(server, q):
    job = q.start_job()
    with server.client(q.db.info.dbname) as other:
        other.ack_all(job)
    q.run(f"VACUUM {JOB}")
    assert pages(q) == 0
    assert not q.ack(job.receipt)


def test_a_stale_receipt_does_not_ack_the_job_that_now_has_its_place(server, q):
    job, place = q.start_job(), f"SELECT ctid FROM {JOB}"
    before = q.value(place)
    with server.client(q.db.info.dbname) as other:
        other.ack_all(job)
        other.run(f"VACUUM {JOB}")
        successor = other.start_job()
    assert q.value(place) == before
    assert not q.ack(job.receipt)
    assert q.state(successor.id) == "running"


@pytest.mark.parametrize("then", ["rolled back", "claimed by another", "extended"])
def test_an_ack_goes_by_the_current_version_of_its_job(server, q, then):
    q.push()
    with q.db.transaction(force_rollback=then == "rolled back"):
        job = q.take(lease="1 us" if then == "claimed by another" else "1 h")
    with server.client(q.db.info.dbname) as other:
        if then == "extended":
            assert other.extend(job.receipt, "2 h")
        elif then == "claimed by another":
            assert other.take().id == job.id
    assert q.ack(job.receipt) == (then == "extended")
    assert q.count() == (then != "extended")
