"""What has to be said in both Rust and SQL is compared here for every case."""

import itertools
import re
from datetime import timedelta
from typing import NamedTuple

import pytest

from harness import ROOT

pytestmark = pytest.mark.plain_only

STATES = {"scheduled", "blocked", "ready", "running", "done", "dead", "cancelled"}
SHELVES = re.findall(r"\(b'(.)', Shelf::", (ROOT / "src/job/shelf.rs").read_text())
PAST, FUTURE = "-1 h", "1 h"
QUEUES_MAX_ATTEMPTS = 3


class Case(NamedTuple):
    """All that a job's state depends on."""

    shelf: str
    due_in: str
    lease_ends_in: str | None
    attempt: int
    max_attempts: int | None
    is_configured: bool
    #: Whether the end of its lease, or else its due time, is a timeout or a deadline.
    is_bound: bool

    def can_happen(self):
        if self.shelf == "r":
            return self.lease_ends_in == self.due_in
        return self.lease_ends_in is None or (self.shelf, self.due_in) == ("q", PAST)


CASES = [
    Case(*case)
    for case in itertools.product(
        SHELVES, [PAST, FUTURE], [None, PAST, FUTURE], [2, 3, 20], [None, 3], *[[False, True]] * 2
    )
]


def store(q, cases):
    """Writes each case as the only job of a queue, whose name is the job's id."""
    for job_id, case in enumerate(cases, 1):
        if case.is_configured:
            q.configure(str(job_id), max_attempts=QUEUES_MAX_ATTEMPTS)
        has_lease = case.lease_ends_in is not None
        q.run(
            """INSERT INTO queue_ext.job (id, queue, shelf, due_at, run_at, lease_until, attempt,
                   max_attempts, timeout, awaiting, started_at, pushed_at, priority, bucket,
                   payload)
               SELECT %s, %s, %s, due_at, due_at, lease_until, %s, %s, %s, %s,
                      lease_until - interval '1 s', now(), 0, 0, '1'
               FROM (SELECT now() + %s::interval, now() + %s::interval) _ (due_at, lease_until)
            """,
            *(job_id, str(job_id), case.shelf, case.attempt, case.max_attempts),
            "1 s" if case.is_bound else "2 s",
            "name" if case.is_bound and not has_lease else None,
            *(case.due_in, case.lease_ends_in),
        )
    return [(job, cases[job.id - 1]) for job in q.view("jobs")]


def test_the_shelves_in_rust_are_those_that_the_table_describes():
    rows = re.findall(
        r"^--   (\w(?:, \w)?) ", (ROOT / "sql/install/10_tables.sql").read_text(), re.M
    )
    assert sorted(SHELVES) == sorted(", ".join(rows).split(", "))


def test_the_views_and_the_library_give_every_job_the_same_state(q):
    q.begin()
    jobs = store(q, CASES)
    assert {job.state for job, _ in jobs} == STATES
    for job, case in jobs:
        assert q.outcome(job.id) == (job.state, None, job.error), case
        # A purge looks for jobs with a lease only on the two shelves that can have them.
        if case.lease_ends_in is None or case.shelf in "qr":
            assert q.purge(job.queue, job.state) == 1, case


def test_a_job_is_counted_and_claimed_exactly_if_the_views_call_it_ready(q):
    q.begin()
    jobs = store(q, [case for case in CASES if case.can_happen()])
    assert {job.state for job, _ in jobs} == STATES
    for job, case in jobs:
        ready = [job.id] if job.state == "ready" else []
        assert q.depth(job.queue) == len(ready), case
        # A claim ends an attempt that has timed out, and this one's backoff is over too.
        is_due_again = (
            case.is_bound and case.lease_ends_in == PAST and job.attempt < job.max_attempts
        )
        assert q.claim_ids(queue=job.queue) == ([job.id] if is_due_again else ready), case


def columns_of(q, relation):
    return q.run(
        """SELECT attname, atttypid::regtype::text FROM pg_attribute
           WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
        relation,
    )


def configurable(q):
    arguments = q.run(
        """SELECT name, type::regtype::text
           FROM pg_proc, unnest(proargnames, proargtypes::oid[]) a (name, type)
           WHERE proname = 'queue_configure'"""
    )
    return [(name, type) for name, type in arguments if name not in ("queue", "reset")]


def test_the_table_the_view_and_queue_configure_have_the_same_settings(q):
    shown = [("queue", "text"), *configurable(q), ("paused", "boolean")]
    assert columns_of(q, "queue_settings") == shown
    marks = [("has_group_settings", "boolean"), ("has_group_defaults", "boolean")]
    private = [("first_slot", "bigint"), *marks]
    assert columns_of(q, "queue_ext.setting") == [*shown, *private]


def test_each_setting_is_set_kept_and_reset_on_its_own(q):
    def settings():
        (row,) = q.view("settings")
        return row._asdict()

    names = configurable(q)
    examples = {"integer": 7, "interval": timedelta(minutes=7), "text": "loose"}
    returned = q.configure("default")
    expected = defaults = settings()
    assert returned.keys() == defaults.keys()

    for name, type in names:
        assert defaults[name] != examples[type]
        q.configure("default", **{name: examples[type]})
        expected = expected | {name: examples[type]}
        assert settings() == expected
    for name, _ in names:
        q.configure("default", reset=[name])
        expected = expected | {name: defaults[name]}
        assert settings() == expected
