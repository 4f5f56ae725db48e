"""The plain push, claim and ack have no SET clause, so no linter can vouch for their search path.

PostgreSQL plans a kept statement again whenever the path or a table has changed, and finds its
operators by the path of that moment.
"""

import pytest
from psycopg.errors import InvalidParameterValue, RaiseException

from pg_test.security.scripts import TRAPS
from pg_test.security.test_hijacking import allow
from pg_test.security.test_later_functions import FOLLOWS

UNPINNED = {"push", "push_many", "claim", "ack", "ack_many", "rights", "find", *FOLLOWS}
IDENTITY = "SELECT current_user, pg_catalog.current_setting('search_path')"
PATH = "public, pg_catalog"

#: The planner reads the body of the function in each of these, by the path that it then finds.
ADDITIONS = {
    "constraint": "ALTER TABLE queue_ext.job ADD CHECK (queue_ext.is_one(attempt) IS NOT NULL)",
    "index": "CREATE INDEX ON queue_ext.job (id) WHERE queue_ext.is_one(attempt)",
    "statistics": "CREATE STATISTICS queue_ext.s ON queue_ext.is_one(attempt) FROM queue_ext.job",
}


@pytest.fixture
def trapper(owner, role, user):
    """A worker with look-alikes of everything at the front of its path."""
    allow(owner, role, "CREATE ON SCHEMA public")
    owner.grant(role, "admin")
    owner.configure("limited", concurrency=5, rate_limit=1000)
    owner.run("SET search_path = pg_catalog")
    user.db.execute(TRAPS)
    user.run(f"SET search_path = {PATH}")
    yield user
    assert not owner.value("SELECT is_called FROM public.sprung")
    with pytest.raises(RaiseException, match="a trap ran"):
        user.run("""SELECT 'q'::"char" IN ('q', 'r'), 1 = 1""")


def work(q, before_each):
    """Makes each of the calls, on each of their paths."""

    def call(method, *args, **options):
        before_each()
        return method(*args, **options)

    for options in [{}, {"group_key": "g"}, {"reply_to": "replies"}]:
        for q.queue in ["default", "limited"]:
            first = call(q.push, dedupe_key="k", **options)
            call(q.push_many, 3, depends_on=[first], **options)
            (lapsed,) = call(q.claim, lease="1 us")
            (job,) = call(q.claim, wait="10 s")
            assert job.id == lapsed.id
            (job,) = call(q.next, job, wait="10 s")
            assert call(q.ack, job.receipt, "1")
            assert call(q.ack, call(q.take).receipt)
            assert call(q.ack_many, [call(q.take).receipt]) == 1
            assert call(q.claim, wait="1 ms") == []

    call(q.subscribe, q.queue, "#")
    (event,) = call(q.publish, "t", options={"dedupe_key": "k", "timeout": "1 h"}).values()
    job = call(q.take)
    assert (call(q.await_heartbeat, job), call(q.checkpoint, job, "step")) == (["held"], True)
    assert call(q.wait_for, job, "go") == ("suspended", None)
    assert call(q.signal, event, "go") and call(q.signal, event, "more")
    (job,) = call(q.next)
    assert call(q.checkpoints, event) == job.checkpoints
    assert call(q.ack, job.receipt)
    assert call(q.unsubscribe, q.queue, "#")
    call(q.schedule, "s", "0 0 29 2 *", "1", "scheduled", overlap=True)
    ran = call(q.run_schedule, "s")
    assert call(q.find, queue="scheduled", text="1")[0] == ran


def test_these_are_all_the_functions_that_have_no_set_clause(owner):
    names = owner.column(
        """SELECT proname FROM pg_proc
           WHERE pronamespace = 'public'::regnamespace AND proconfig IS NULL"""
    )
    assert set(names) == {f"queue_{name}" for name in UNPINNED}


@pytest.mark.parametrize("addition", [None, *ADDITIONS])
def test_no_statement_finds_anything_by_the_callers_path(owner, role, trapper, addition):
    if addition:
        owner.run(
            """CREATE FUNCTION queue_ext.is_one(n int) RETURNS boolean IMMUTABLE LANGUAGE sql
               AS 'SELECT n = 1 AND 1 = 1'"""
        )
        owner.run(ADDITIONS[addition])
        # The planner runs an immutable function whose arguments are constants.
        trapper.run(
            """DO $$ BEGIN EXECUTE pg_catalog.format('ALTER FUNCTION %s IMMUTABLE', (
                   SELECT oprcode::pg_catalog.regprocedure FROM pg_catalog.pg_operator
                   WHERE oid OPERATOR(pg_catalog.=) 'public.=(int, int)'::pg_catalog.regoperator));
               END $$;
               SET constraint_exclusion = on"""
        )

    def have_plans_made_again():
        assert trapper.run(IDENTITY) == [(role, PATH)]
        trapper.run("DISCARD PLANS")

    # The first call of a connection reads the table's indexes, and an ack runs no statement.
    assert not trapper.ack("1.0000000000000000")
    work(trapper, have_plans_made_again)


def test_a_trigger_runs_as_the_owner_and_cannot_unpin_the_path(owner, role, trapper):
    owner.run(
        f"""CREATE FUNCTION queue_ext.meddle() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN
                ASSERT current_user = 'postgres';
                ASSERT current_setting('search_path') = 'pg_catalog, pg_temp';
                SET LOCAL search_path = {PATH};
                RETURN NULL;
            END $$;
            CREATE TRIGGER meddle AFTER INSERT OR UPDATE OR DELETE ON queue_ext.job
                EXECUTE FUNCTION queue_ext.meddle()"""
    )
    work(trapper, lambda: trapper.run("DISCARD PLANS"))
    assert trapper.run(IDENTITY) == [(role, PATH)]


def test_the_user_and_the_path_are_the_callers_again_in_the_same_statement(role, trapper):
    trapper.push_many(2)
    trapper.begin()
    for _ in range(2):
        assert trapper.run(f"{IDENTITY} FROM public.queue_claim('w')") == [(role, PATH)]
        with pytest.raises(InvalidParameterValue), trapper.db.transaction():
            trapper.push(depends_on=[2**62])
        assert trapper.run(IDENTITY) == [(role, PATH)]
    trapper.commit()
