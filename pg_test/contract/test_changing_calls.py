"""A changing call in a condition or in FROM changes exactly the chosen rows, or is refused.

Job n has the id n, the group `n % 10` and the payload `-n`. Each shape deletes jobs.
"""

from contextlib import nullcontext

import pytest
from psycopg.errors import FeatureNotSupported

from harness import Queue

JOBS = range(1, 101)
ALL, NONE, FIRST, LAST = set(JOBS), set[int](), {1, 2}, {99, 100}
CHURNED = {n for n in JOBS if n % 10 == 3}
#: The first of each group, which are all that can be claimed.
HEADS = set(range(1, 11))

SETUP = """
    SELECT queue_push(to_jsonb(-n), group_key => (n % 10)::text) FROM generate_series(1, 100) n;
    CREATE TABLE churned AS SELECT '3' AS k;
    CREATE TABLE mine AS SELECT id AS job, group_key AS k, false AS seen FROM queue_jobs;
    ALTER TABLE mine ADD PRIMARY KEY (job);
    CREATE TABLE queues AS SELECT 'default' AS name UNION ALL SELECT 'empty';
    CREATE VIEW deleting AS SELECT id, group_key, payload FROM queue_jobs WHERE queue_delete(id);
    CREATE VIEW deleted AS SELECT id, group_key, payload, queue_delete(id) AS gone FROM queue_jobs;
    CREATE VIEW churned_jobs AS SELECT j.* FROM queue_jobs j JOIN churned ON k = group_key;
    CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM churned_jobs;
    CREATE FUNCTION inlined(id bigint) RETURNS boolean RETURN queue_delete(id);
    CREATE FUNCTION costly(k text) RETURNS boolean LANGUAGE plpgsql COST 1000000
        AS $$BEGIN RETURN k = '3'; END$$;
    ANALYZE"""

GO = "queue_delete(id)"
JOB = "SELECT id FROM queue_jobs WHERE"
IS_CHURNED = "group_key IN (SELECT k FROM churned)"
WITH = f"WITH gone AS (SELECT * FROM queue_jobs WHERE {GO})"
EACH = "queue_jobs j CROSS JOIN queue_delete(j.id) gone"
CLAIMS = "queues, LATERAL queue_claim('w', 10, queue => name) c"

#: These work under any plan.
SAFE = {
    f"{JOB} {GO} AND group_key = '3'": CHURNED,
    f"{JOB} NOT {GO} AND group_key = '3'": CHURNED,
    f"{JOB} group_key = '3' AND {GO} ORDER BY payload": CHURNED,
    f"{JOB} group_key = '3' AND inlined(id)": CHURNED,
    f"{JOB} id <= 2 AND {GO} LIMIT 5 OFFSET 0": FIRST,
    f"{JOB} group_key <> '3' OR {GO}": CHURNED,
    f"{JOB} id = 0 OR (group_key = '3' AND {GO})": CHURNED,
    f"{JOB} id <= 2 AND (queue_retry(id) OR {GO})": FIRST,
    f"{JOB} CASE WHEN costly(group_key) THEN {GO} END": CHURNED,
    f"{JOB} id <= 2 AND CASE WHEN queue_cancel(id) THEN {GO} END": FIRST,
    f"{JOB} group_key = (SELECT k FROM churned) AND {GO}": CHURNED,
    f"{JOB} group_key = ANY (ARRAY(TABLE churned)) AND {GO}": CHURNED,
    f"{JOB} group_key NOT IN (TABLE churned) AND {GO}": ALL - CHURNED,
    f"{JOB} EXISTS (SELECT FROM churned WHERE k = group_key AND {GO})": CHURNED,
    f"{JOB} (SELECT {GO}) AND group_key = '3'": CHURNED,
    f"{JOB} id = 1 AND {GO} UNION {JOB} id = 2 AND {GO}": FIRST,
    f"SELECT count(*) FROM queue_jobs WHERE group_key = '3' AND {GO} LIMIT 1": CHURNED,
    f"SELECT queue, count(*) FROM queue_jobs WHERE id <= 2 AND {GO} GROUP BY 1": FIRST,
    f"SELECT count(*) FILTER (WHERE group_key = '3' AND {GO}) FROM queue_jobs": CHURNED,
    f"SELECT DISTINCT group_key FROM queue_jobs WHERE id <= 2 AND {GO}": FIRST,
    f"SELECT DISTINCT queue, id FROM queue_jobs WHERE queue = 'default' AND id < 3 AND {GO}": FIRST,
    f"SELECT DISTINCT state, payload FROM queue_jobs WHERE state = 'ready' AND id < 3 AND {GO}": (
        FIRST
    ),
    f"SELECT DISTINCT 1, payload FROM queue_jobs WHERE id <= 2 AND {GO}": FIRST,
    "SELECT DISTINCT k, job FROM mine WHERE k = '3' AND queue_delete(job)": CHURNED,
    "SELECT DISTINCT job, k FROM mine WHERE job = 1 AND queue_delete(job)": {1},
    f"SELECT min(id), count(*) FROM queue_jobs WHERE id <= 2 AND {GO}": FIRST,
    f"SELECT rank() OVER (ORDER BY payload) FROM queue_jobs WHERE id <= 2 AND {GO}": FIRST,
    "SELECT FROM mine GROUP BY k HAVING queue_delete(min(job)) AND min(job) <= 2": FIRST,
    f"SELECT FROM queue_jobs LEFT JOIN churned ON k = group_key WHERE id <= 2 AND {GO}": FIRST,
    f"SELECT FROM (SELECT id FROM queue_jobs ORDER BY payload LIMIT 2) s WHERE {GO}": LAST,
    f"WITH s AS MATERIALIZED ({JOB} {IS_CHURNED}) SELECT FROM s WHERE {GO}": CHURNED,
    f"WITH s AS ({JOB} id <= 2 AND {GO}) SELECT count(*) FROM s": FIRST,
    f"WITH s AS (SELECT count(*) FROM queue_jobs WHERE id < 3 AND {GO}) SELECT FROM s, mine": FIRST,
    f"SELECT FROM barrier WHERE {GO}": CHURNED,
    "SELECT FROM deleting WHERE group_key = '3'": CHURNED,
    "SELECT FROM deleted WHERE gone AND group_key = '3'": CHURNED,
    f"SELECT FROM queue_jobs, {GO} gone WHERE gone AND group_key = '3'": CHURNED,
    # Calls that are no conditions.
    f"SELECT {GO} FROM queue_jobs WHERE {IS_CHURNED}": CHURNED,
    f"SELECT {GO} FROM queue_jobs ORDER BY payload LIMIT 2": LAST,
    "SELECT queue_delete(1) AND queue_delete(2) FROM churned": FIRST,
    f"SELECT queue_delete_many(ARRAY({JOB} {IS_CHURNED}))": CHURNED,
    f"""WITH s AS (SELECT id, {GO} AS gone FROM queue_jobs WHERE id <= 2)
        UPDATE mine SET seen = gone FROM s WHERE job = id""": FIRST,
    # Calls in FROM.
    f"SELECT FROM {EACH} WHERE group_key = '3' ORDER BY payload": CHURNED,
    f"SELECT count(*) FROM {EACH} WHERE group_key = '3' LIMIT 1": CHURNED,
    f"SELECT DISTINCT queue, payload FROM {EACH} WHERE queue = 'default' AND id <= 2": FIRST,
    f"SELECT FROM {EACH} WHERE id <= 2 ORDER BY gone LIMIT 1": FIRST,
    f"SELECT FROM {EACH} WHERE id <= 2 AND (gone OR group_key = '')": FIRST,
    f"SELECT FROM {EACH} LEFT JOIN churned ON k = group_key WHERE id <= 2": FIRST,
    f"SELECT FROM {EACH}, churned, generate_series(1, j.id) WHERE id <= 2": FIRST,
    f"SELECT FROM {EACH}, LATERAL (SELECT count(*) FROM mine WHERE job < id) n WHERE id < 3": FIRST,
    f"SELECT FROM (SELECT id FROM queue_jobs ORDER BY payload LIMIT 2) s, {GO}": LAST,
    f"SELECT FROM ({JOB} {IS_CHURNED} OFFSET 0) s, {GO}": CHURNED,
    f"INSERT INTO mine SELECT id FROM {EACH} WHERE id <= 2 ON CONFLICT DO NOTHING": FIRST,
    f"""WITH s AS (SELECT id, gone FROM {EACH} WHERE id <= 2)
        UPDATE mine SET seen = gone FROM s WHERE job = id""": FIRST,
    "SELECT FROM mine, queue_push(to_jsonb(job)) id WHERE id > 0": NONE,
    "SELECT FROM mine JOIN churned USING (k), queue_delete(1) ORDER BY job LIMIT 1": {1},
    f"SELECT {GO} FROM {CLAIMS}": HEADS,
    f"SELECT {GO} FROM {CLAIMS} WHERE id = 2": {2},
    f"SELECT {GO} FROM {CLAIMS} JOIN mine ON job = id": HEADS,
    f"SELECT FROM {CLAIMS}, {GO} ORDER BY name": HEADS,
    f"""SELECT {GO} FROM queues LEFT JOIN LATERAL queue_claim('w', 10, queue => name) ON true
        WHERE id IS NOT NULL""": HEADS,
    f"SELECT FROM queue_claim('w', 10), {GO} ORDER BY payload LIMIT 1": HEADS,
    f"SELECT FROM queue_claim('w', 10) JOIN mine ON job = id, {GO} ORDER BY k LIMIT 1": HEADS,
    f"SELECT FROM unnest('{{1, 2}}'::bigint[]) id, {GO} JOIN mine ON true WHERE job = id": FIRST,
    f"SELECT FROM (VALUES (1), (2)) v (id), {GO} ORDER BY id DESC OFFSET 1": FIRST,
    # Rows that the caller gives.
    "SELECT WHERE queue_delete(1) AND now() IS NOT NULL": {1},
    "SELECT WHERE queue_delete(1) AND now() IS NULL": NONE,
    f"SELECT FROM unnest('{{1, 2, 3}}'::bigint[]) id WHERE {GO} AND id < 3": FIRST,
    f"SELECT FROM (VALUES (1), (2), (3)) v (id) WHERE {GO} LIMIT 2": FIRST,
    f"SELECT FROM queue_claim('w', 10) WHERE {GO} AND id <= 2": FIRST,
    f"SELECT FROM queue_claim('w', 10), to_jsonb(payload) p WHERE id <= 2 AND {GO}": FIRST,
    f"SELECT {GO} FROM queue_claim('w', 10) JOIN churned ON k = group_key WHERE attempt = 1": {3},
    f"""WITH s AS (SELECT id FROM queue_claim('w', 10) WHERE id <= 2 AND {GO})
        UPDATE mine SET seen = true FROM s WHERE job = id""": FIRST,
    """WITH s AS (SELECT queue_delete(1) AS gone)
       UPDATE mine SET seen = true FROM s WHERE gone AND job = 1""": {1},
    # Writes.
    "DELETE FROM mine WHERE queue_delete(job) AND k = '3'": CHURNED,
    "UPDATE mine SET seen = true WHERE job = 1 AND queue_delete(1)": {1},
    "SELECT FROM mine WHERE k = '3' AND queue_delete(job) FOR UPDATE": CHURNED,
    f"""INSERT INTO mine {JOB} id <= 2 AND {GO}
        ON CONFLICT (job) DO UPDATE SET seen = true WHERE NOT mine.seen""": FIRST,
    """WITH s AS (DELETE FROM mine WHERE job <= 2 AND queue_delete(job) RETURNING *)
       SELECT FROM s ORDER BY k LIMIT 1""": FIRST,
    """MERGE INTO mine USING churned c ON mine.k = c.k
       WHEN MATCHED AND job < 5 AND queue_delete(job) THEN DELETE
       WHEN MATCHED AND NOT seen THEN UPDATE SET seen = true""": {3},
}

#: With the jobs that each seems to choose. PostgreSQL's usual plan would delete others too.
UNSAFE = {
    f"{JOB} {IS_CHURNED} AND {GO}": CHURNED,
    f"{JOB} {IS_CHURNED} AND inlined(id)": CHURNED,
    f"{JOB} {IS_CHURNED} AND (SELECT {GO})": CHURNED,
    f"{JOB} {IS_CHURNED} AND queue_delete_many(ARRAY[id]) > 0": CHURNED,
    f"{JOB} EXISTS (SELECT FROM churned WHERE k = group_key) AND {GO}": CHURNED,
    f"{JOB} NOT EXISTS (SELECT FROM churned WHERE k = group_key) AND {GO}": ALL - CHURNED,
    f"{JOB} group_key IN (SELECT k FROM churned WHERE {GO})": CHURNED,
    f"SELECT FROM churned WHERE k IN (SELECT group_key FROM queue_jobs WHERE {GO})": CHURNED,
    f"SELECT k IN (SELECT group_key FROM queue_jobs WHERE {GO}) FROM churned": CHURNED,
    f"SELECT FROM queue_jobs JOIN churned ON k = group_key AND {GO}": CHURNED,
    f"SELECT FROM churned LEFT JOIN queue_jobs ON k = group_key AND {GO}": CHURNED,
    f"SELECT FROM queue_jobs LEFT JOIN churned ON k = group_key WHERE k IS NULL AND {GO}": (
        ALL - CHURNED
    ),
    f"SELECT FROM queue_claim('w', 10) JOIN churned ON k = group_key WHERE {GO}": {3},
    f"SELECT FROM churned_jobs WHERE {GO}": CHURNED,
    # Conditions that are tried later.
    f"{JOB} costly(group_key) AND {GO}": CHURNED,
    f"{JOB} id = 0 OR ({GO} AND group_key = '3')": CHURNED,
    f"{JOB} {GO} AND queue_cancel(id)": NONE,
    "SELECT WHERE costly(random()::text) AND queue_delete(1)": NONE,
    f"SELECT count(*) FILTER (WHERE {GO} AND group_key = '3') FROM queue_jobs": CHURNED,
    f"SELECT FROM queue_jobs WHERE {GO} GROUP BY group_key HAVING min(id) = 3": CHURNED,
    f"SELECT FROM queue_jobs WHERE {GO} HAVING count(*) < 5": NONE,
    f"SELECT FROM queue_jobs GROUP BY group_key HAVING min(id) = 3 AND bool_and({GO})": CHURNED,
    f"SELECT count(*) FILTER (WHERE {GO}) FROM queue_jobs GROUP BY group_key HAVING min(id) = 3": (
        CHURNED
    ),
    # Rows that are passed over.
    f"{JOB} queue = 'default' AND {GO} ORDER BY payload LIMIT 2": LAST,
    f"{JOB} {GO} ORDER BY id OFFSET 98": LAST,
    f"{JOB} {GO} ORDER BY id FETCH FIRST 2 ROWS WITH TIES": FIRST,
    f"SELECT DISTINCT group_key FROM queue_jobs WHERE {GO} ORDER BY 1 DESC LIMIT 1": {
        n for n in JOBS if n % 10 == 9
    },
    f"SELECT DISTINCT ON (group_key) id FROM queue_jobs WHERE {GO} ORDER BY group_key, id": HEADS,
    f"{JOB} {GO} EXCEPT SELECT job FROM mine WHERE job > 2": FIRST,
    f"""SELECT FROM (SELECT row_number() OVER (ORDER BY payload) AS n
                     FROM queue_jobs WHERE {GO}) s WHERE n <= 2""": LAST,
    """SELECT DISTINCT ON (seen) seen, job FROM mine WHERE NOT seen AND queue_delete(job)
       ORDER BY seen, job""": {1},
    """SELECT DISTINCT ON (seen) seen, k FROM mine WHERE job <= 2 AND queue_delete(job)
       GROUP BY k, seen""": {1},
    # Calls in FROM.
    f"SELECT FROM {EACH} ORDER BY payload LIMIT 2": LAST,
    f"SELECT gone FROM {EACH} ORDER BY payload, gone LIMIT 2": LAST,
    f"SELECT FROM {EACH} ORDER BY id OFFSET 98": LAST,
    f"SELECT FROM {EACH} GROUP BY group_key HAVING min(id) = 3": CHURNED,
    f"SELECT DISTINCT ON (queue) id FROM {EACH} ORDER BY queue, id": {1},
    f"SELECT FROM (SELECT group_key FROM {EACH} OFFSET 0) s JOIN churned ON k = group_key": CHURNED,
    f"SELECT FROM (SELECT group_key FROM {EACH} OFFSET 0) s WHERE group_key = '3'": CHURNED,
    f"""SELECT FROM {EACH} JOIN generate_series(1, 5000) n ON true
        WHERE n % 1000 = 3 AND group_key = (n % 10)::text OR group_key = '3'""": CHURNED,
    f"SELECT FROM queue_jobs LEFT JOIN LATERAL {GO} ON group_key = '3'": CHURNED,
    f"SELECT FROM queue_jobs, LATERAL (SELECT {GO}) s ORDER BY payload LIMIT 2": LAST,
    "SELECT FROM mine, unnest(ARRAY[job]) id, queue_delete(id) ORDER BY -job LIMIT 2": LAST,
    f"WITH s AS MATERIALIZED (TABLE queue_jobs) SELECT FROM s, {GO} ORDER BY payload LIMIT 2": LAST,
    f"WITH s AS (SELECT id FROM {EACH} ORDER BY payload LIMIT 2) TABLE s": LAST,
    # An outer query.
    f"{WITH} SELECT FROM gone WHERE group_key = '3'": CHURNED,
    f"{WITH} SELECT FROM gone JOIN churned ON k = group_key": CHURNED,
    f"{WITH} SELECT FROM gone ORDER BY payload LIMIT 2": LAST,
    f"WITH s AS (SELECT * FROM queue_claim('w', 10) WHERE {GO}) SELECT FROM s WHERE id < 3": FIRST,
    "WITH s AS (TABLE deleted) SELECT FROM s WHERE group_key = '3' AND gone": CHURNED,
    f"SELECT FROM deleting WHERE {IS_CHURNED}": CHURNED,
    "SELECT FROM deleting ORDER BY payload LIMIT 2": LAST,
    f"SELECT FROM deleted WHERE gone AND {IS_CHURNED}": CHURNED,
    "SELECT FROM deleted WHERE gone ORDER BY payload LIMIT 2": LAST,
    "SELECT FROM deleted JOIN churned ON k = group_key AND (gone OR k = '')": CHURNED,
    f"SELECT FROM queue_jobs, {GO} gone WHERE gone ORDER BY payload LIMIT 2": LAST,
    f"""SELECT FROM queue_jobs, LATERAL (VALUES ({GO}), (false)) v (gone) WHERE gone
        ORDER BY payload LIMIT 2""": LAST,
    f"SELECT FROM queue_jobs, unnest(ARRAY[{GO}]) gone WHERE gone ORDER BY payload LIMIT 2": LAST,
    f"{JOB} (SELECT (SELECT {GO})) ORDER BY payload LIMIT 2": LAST,
    f"SELECT queue_cancel_many(ARRAY({JOB} {IS_CHURNED} AND {GO}))": CHURNED,
    # Writes.
    "UPDATE mine SET seen = true FROM churned c WHERE mine.k = c.k AND queue_delete(job)": CHURNED,
    "DELETE FROM mine USING churned c WHERE mine.k = c.k AND queue_delete(job)": CHURNED,
    """MERGE INTO mine USING churned c ON mine.k = c.k AND queue_delete(job)
       WHEN MATCHED THEN DELETE""": CHURNED,
    """INSERT INTO mine VALUES (1) ON CONFLICT (job)
       DO UPDATE SET seen = true WHERE queue_delete(mine.job) AND mine.seen""": NONE,
}

#: What is switched off, to get other plans.
PLANS = [
    [],
    ["hashjoin"],
    ["hashjoin", "mergejoin"],
    ["hashjoin", "nestloop"],
    ["hashjoin", "mergejoin", "material", "seqscan"],
    ["hashagg", "seqscan"],
    ["sort", "nestloop"],
]

REFUSED = "refused"


@pytest.fixture
def q(q):
    q.run("CREATE SCHEMA app; SET search_path = app, public")
    q.run(SETUP)
    yield q
    q.run("DROP SCHEMA app CASCADE")


def outcome(q, query, without=()):
    """The jobs that the query deletes, which are then put back."""
    with q.db.transaction(force_rollback=True):
        for method in without:
            q.run(f"SET LOCAL enable_{method} = off")
        try:
            with q.db.transaction():
                q.db.execute(query, prepare=False)
        except FeatureNotSupported as error:
            assert "could run for rows" in str(error)
            return REFUSED
        return ALL - set(q.column("SELECT id FROM queue_jobs"))


@pytest.mark.parametrize("without", PLANS, ids="-".join)
@pytest.mark.plain_only
def test_each_shape_deletes_the_chosen_jobs_or_if_unsafe_is_refused(q, without):
    wrong = [(it, got) for it in SAFE if (got := outcome(q, it, without)) != SAFE[it]]
    for query, chosen in UNSAFE.items():
        if (got := outcome(q, query, without)) not in (REFUSED, chosen):
            wrong.append((query, got))
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.plain_only
def test_what_is_refused_would_have_deleted_other_jobs(q, connect):
    accepted = [query for query in UNSAFE if outcome(q, query) != REFUSED]
    q.run("UPDATE pg_proc SET prosupport = 0 WHERE procost = 10000")
    unguarded = Queue(connect())
    unguarded.run("SET search_path = app, public")
    outcomes = {query: outcome(unguarded, query) for query in UNSAFE}
    harmless = [it for it, gone in outcomes.items() if gone == REFUSED or gone <= UNSAFE[it]]
    assert not accepted + harmless, f"{accepted=}\n{harmless=}"


def test_a_bare_limit_and_one_in_the_order_of_an_index_work(q):
    assert len(outcome(q, f"{JOB} {GO} LIMIT 2")) == 2
    assert len(outcome(q, f"{WITH} SELECT FROM gone LIMIT 2")) == 2
    assert outcome(q, f"{JOB} {GO} ORDER BY id DESC LIMIT 2", without=["sort"]) == LAST
    assert len(outcome(q, f"SELECT FROM {EACH} LIMIT 2")) == 2
    assert outcome(q, f"SELECT FROM {EACH} ORDER BY id DESC LIMIT 2", without=["sort"]) == LAST
    assert len(outcome(q, f"SELECT {GO} FROM {CLAIMS} LIMIT 2")) == 2


def test_a_call_in_from_is_refused_if_the_planner_puts_a_join_after_it(q):
    # The join is taken to multiply the rows, so the call is cheaper before it.
    q.run("INSERT INTO churned SELECT '3' FROM generate_series(1, 500); ANALYZE churned")
    with pytest.raises(FeatureNotSupported, match="could run for rows") as refusal:
        q.run("SELECT FROM mine JOIN churned USING (k), queue_delete(job)")
    assert "in FROM, and a join" in refusal.value.diag.message_detail


def test_claims_for_each_row_of_a_table_are_refused_if_a_limit_drops_some(q):
    assert outcome(q, f"SELECT FROM {CLAIMS} ORDER BY name LIMIT 1") == REFUSED


@pytest.mark.parametrize("aggregate", ["min(id)", "max(id)", "min(id), max(id)"])
def test_min_and_max_are_refused_if_they_would_stop_at_the_first_row(q, aggregate):
    query = f"SELECT {aggregate} FROM queue_jobs WHERE {GO}"
    with pytest.raises(FeatureNotSupported, match="would not run for all rows"):
        q.run(query)
    assert outcome(q, query, without=["indexscan"]) == ALL
    assert outcome(q, "SELECT queue_delete(max(job)) FROM mine") == {100}
    assert outcome(q, f"SELECT ({JOB} {GO} ORDER BY id LIMIT 1)", without=["sort"]) == {1}


@pytest.mark.parametrize("without", [[], ["sort"]], ids="-".join)
def test_distinct_on_a_fixed_column_is_not_taken_for_distinct(q, without):
    """From PostgreSQL 16 on it is planned as LIMIT 1, which an index can serve."""
    query = """SELECT DISTINCT ON (k) k, job FROM mine WHERE k = '3' AND queue_delete(job)
               ORDER BY k, job"""
    assert outcome(q, query, without) in (REFUSED, {3})


def test_skip_locked_is_refused(q):
    query = "SELECT FROM mine WHERE queue_delete(job) LIMIT 2 FOR UPDATE SKIP LOCKED"
    assert outcome(q, query) == REFUSED


def test_the_first_statement_of_a_connection_is_refused_before_any_call(q, connect):
    with pytest.raises(FeatureNotSupported, match=r"queue_push\(\)") as refusal:
        connect().execute(
            "SELECT FROM app.mine JOIN app.churned USING (k) WHERE queue_push(to_jsonb(job)) > 0"
        )
    assert "a join" in refusal.value.diag.message_detail
    assert "queue_delete_many" in refusal.value.diag.message_hint
    assert q.push() == 101, "a rollback would not have given the ids back"


@pytest.mark.parametrize(
    "way",
    [
        "PREPARE p AS {}; EXECUTE p",
        """SET LOCAL plan_cache_mode = force_generic_plan;
           PREPARE p (int) AS {} AND id > $1; EXECUTE p (0)""",
        "DECLARE c CURSOR FOR {}; FETCH ALL c",
        "CREATE TABLE kept AS {}",
        "EXPLAIN ANALYZE {}",
        "DO $$DECLARE n bigint; BEGIN FOR n IN {} LOOP END LOOP; END$$",
        "CREATE FUNCTION f() RETURNS SETOF bigint LANGUAGE sql AS $${}$$; SELECT f()",
    ],
)
@pytest.mark.plain_only
def test_every_way_to_run_a_query_is_checked(q, way):
    assert outcome(q, way.format(f"{JOB} group_key = '3' AND {GO}")) == CHURNED
    q.run("DEALLOCATE ALL")
    assert outcome(q, way.format(f"{JOB} {IS_CHURNED} AND {GO}")) == REFUSED


def test_a_kept_plan_is_refused_each_time_and_explain_shows_it(q):
    q.run(f"PREPARE p AS {JOB} {IS_CHURNED} AND {GO}")
    assert GO in "".join(q.column("EXPLAIN EXECUTE p"))
    for _ in range(3):
        with pytest.raises(FeatureNotSupported):
            q.run("EXECUTE p")


def test_a_plan_that_passed_vouches_for_none_that_takes_its_place_in_memory(q):
    safe = f"{JOB} id < 0 AND {GO} ORDER BY payload"
    for statement in [safe, f"{safe} LIMIT 1"]:
        for number in range(200):
            q.db.execute(f"PREPARE p{number} AS {statement}", prepare=False)
            with nullcontext() if statement == safe else pytest.raises(FeatureNotSupported):
                q.db.execute(f"EXECUTE p{number}", prepare=False)
        q.db.execute("DEALLOCATE ALL", prepare=False)


def test_row_security_comes_before_the_call(q, dbname):
    role = f'"reader of {dbname}"'
    q.run(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA app TO {role}")
    q.run(f"GRANT SELECT ON mine, churned TO {role}")
    q.grant(role.strip('"'), "admin")
    q.run("ALTER TABLE mine ENABLE ROW LEVEL SECURITY")
    q.run("CREATE POLICY own ON mine USING (costly(k) AND k IN (TABLE churned))")
    query = f"SET LOCAL ROLE {role}; SELECT FROM mine WHERE queue_delete(job)"
    assert outcome(q, query) == CHURNED
    q.run("ALTER POLICY own ON mine USING (queue_delete(job))")
    assert outcome(q, f"SET LOCAL ROLE {role}; SELECT FROM mine WHERE costly(k)") == REFUSED


@pytest.mark.plain_only
def test_exactly_the_changing_functions_have_the_support_function(q):
    functions = "SELECT proname FROM pg_proc WHERE {} ORDER BY 1"
    supported = q.column(functions.format("prosupport = 'queue_ext.changing_call'::regproc"))
    assert supported == q.column(functions.format("procost = 10000"))
    assert "queue_delete" in supported
