"""What may be waiting in a database when one of the extension's scripts runs."""

from pathlib import Path

from harness import Queue

TRAPS = Path(__file__).with_name("traps.sql").read_text()

DDL_LOG = """
    CREATE TABLE ddl_log (tag text);
    CREATE FUNCTION log_ddl() RETURNS event_trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO ddl_log VALUES (tg_tag); END';
    CREATE EVENT TRIGGER log_ddl ON ddl_command_end EXECUTE FUNCTION log_ddl()"""

#: An exact match wins over one of PostgreSQL's that needs a cast, from anywhere on the path.
OPERATORS_FOR_ALL_PAIRS = """
    DO $do$
    DECLARE
        types constant regtype[] := '{bool, int2, int4, int8, numeric, oid, name, text, \\"char\\",
            jsonb, timestamptz, interval, regclass, regrole, regnamespace, regprocedure, regproc,
            name[], text[], oid[], aclitem[]}';
        a regtype;
        b regtype;
        name text;
    BEGIN
        FOR a, b IN SELECT x, y FROM unnest(types) x, unnest(types) y LOOP
            EXECUTE format('CREATE FUNCTION public.trap(%s, %s) RETURNS bool
                            RETURN public.spring()', a, b);
            FOREACH name IN ARRAY '{=, <>, <, <=, >, >=, +, -, ||, ->, ->>, ~~}'::text[] LOOP
                CONTINUE WHEN to_regoperator(format('%s(%s, %s)', name, a, b)) IS NOT NULL;
                EXECUTE format('CREATE OPERATOR public.%s (LEFTARG = %s, RIGHTARG = %s,
                                FUNCTION = public.trap)', name, a, b);
            END LOOP;
        END LOOP;
    END $do$"""

BOUND_TO_TRAPS = """
    SELECT DISTINCT pg_catalog.pg_describe_object(d.refclassid, d.refobjid, 0)
    FROM pg_depend d
    LEFT JOIN pg_rewrite r ON (r.tableoid, r.oid) = (d.classid, d.objid)
    LEFT JOIN pg_index i ON i.indexrelid = d.objid
    WHERE d.refclassid IN ('pg_proc'::regclass::oid, 'pg_operator'::regclass::oid)
      AND coalesce(r.ev_class, i.indrelid, d.objid) IN (SELECT objid FROM member)
      AND d.refobjid NOT IN (SELECT objid FROM member)"""


def lay_traps(q: Queue) -> None:
    with q.db.transaction():
        q.run("SET LOCAL search_path = pg_catalog, pg_temp")
        q.run(TRAPS)
        q.run(OPERATORS_FOR_ALL_PAIRS)


def assert_no_trap_is_sprung_or_bound(q: Queue) -> None:
    members = "WITH member AS (SELECT objid FROM pg_depend WHERE deptype = 'e')"
    with q.db.transaction():
        q.run("SET LOCAL search_path = pg_catalog, pg_temp")
        bound = q.column(members + BOUND_TO_TRAPS)
        assert not bound, bound
        assert not q.value("SELECT is_called FROM public.sprung")
