"""What an update must leave as it was, and what it must arrive at."""

from pathlib import Path

from harness import Queue
from pg_test.life.specimen import Contents, read

SCHEMA = Path(__file__).with_name("schema.sql").read_text()

#: The extension's objects, to join a catalog with.
MEMBERS = """(
    SELECT classid, objid, extnamespace FROM pg_depend JOIN pg_extension e ON refobjid = e.oid
    WHERE deptype = 'e' AND extname = 'queue_ext'
) member"""


def version(q: Queue) -> str:
    return str(q.value("SELECT extversion FROM pg_extension WHERE extname = 'queue_ext'"))


def schema(q: Queue) -> list[str]:
    with q.db.transaction():
        q.run("SET LOCAL search_path = pg_catalog; SET LOCAL jit = off")
        return sorted(q.column(SCHEMA))


def assert_same_schema(what: str, q: Queue, fresh: Queue) -> None:
    actual, wanted = schema(q), schema(fresh)
    extra = [f"+ {line}" for line in sorted(set(actual) - set(wanted))]
    missing = [f"- {line}" for line in sorted(set(wanted) - set(actual))]
    assert actual == wanted, "\n".join([f"{what} differs from a fresh install:", *missing, *extra])


def stored(q: Queue, dumped_only: bool = False) -> Contents:
    """What the private tables and sequences hold. The worker changes it, if there is one."""
    tables = f"""
        SELECT c.oid::regclass::text FROM pg_class c
        JOIN {MEMBERS} ON (classid, objid) = (c.tableoid, c.oid)
        WHERE relkind IN ('r', 'S')
          AND (NOT %s OR EXISTS (SELECT FROM pg_extension WHERE c.oid = ANY (extconfig)))"""
    rows = read(q, q.column(tables, dumped_only))
    # The default settings were a row in 0.1.0, made by its script and in no dump.
    settings = [row for row in rows["queue_ext.setting"] if row["queue"] != '""']
    return rows | {"queue_ext.setting": settings}


def update(q: Queue, to: str | None = None) -> None:
    """ALTER EXTENSION UPDATE, which must not rewrite the jobs."""
    traces = """
        SELECT pg_relation_filenode(relid), n_tup_ins, n_tup_upd, n_tup_del
        FROM pg_stat_xact_user_tables WHERE relid = 'queue_ext.job'::regclass"""
    with q.db.transaction():
        before = q.run(traces)
        q.run("ALTER EXTENSION queue_ext UPDATE" + (f" TO '{to}'" if to else ""))
        assert q.run(traces) == before, "the update rewrites the job table, or rows of it"


def roles_in_initial_privileges(q: Queue) -> set[str]:
    """A dump leaves out what `pg_init_privs` has, so no role of the users' belongs there."""
    roles = f"""
        SELECT grantee::regrole::text FROM pg_init_privs
        JOIN {MEMBERS} ON (classid, objid) = (classoid, objoid), aclexplode(initprivs)
        WHERE grantee NOT IN (0, 'pg_database_owner'::regrole,
                              (SELECT extowner FROM pg_extension WHERE extname = 'queue_ext'))"""
    return set(q.column(roles))
