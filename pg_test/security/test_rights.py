"""Each right against each function, view and private object."""

import psycopg
import pytest
from psycopg import sql
from psycopg.errors import InsufficientPrivilege, UndefinedObject

from pg_test.contract.surface import FUNCTIONS, VIEWS, Arguments, use_every_feature

WATCH = {*VIEWS, "depth", "result", "checkpoints", "health", "find"}
PUSH = {"push", "push_many", "push_jobs", "publish", "signal", "depth", "result", "checkpoints"}
WORKING = {"claim", "next", "ack", "ack_many", "fail", "extend", "release", "expire_worker"}
WORKING |= {"heartbeat", "checkpoint", "await"}
RIGHTS = {
    "watch": WATCH,
    "push": PUSH,
    "work": WATCH | PUSH | WORKING,
    "admin": {*VIEWS, *FUNCTIONS} - {"grant", "grant_on", "revoke", "rights"},
}

# A statement for every way into a private table, view, sequence or function.
PRIVATE_STATEMENTS = """
    SELECT format(statement, oid::regclass)
    FROM pg_class, unnest(ARRAY['TABLE %s', 'DELETE FROM %s', 'TRUNCATE %s',
                                'INSERT INTO %s DEFAULT VALUES']) AS statement
    WHERE relnamespace = 'queue_ext'::regnamespace AND relkind = 'r'
    UNION ALL
    SELECT format('TABLE %s', oid::regclass) FROM pg_class
    WHERE relnamespace = 'queue_ext'::regnamespace AND relkind = 'v'
    UNION ALL
    SELECT format('SELECT nextval(%s)', oid) FROM pg_class
    WHERE relnamespace = 'queue_ext'::regnamespace AND relkind = 'S'
    UNION ALL
    SELECT format('SELECT %s(%s)', oid::regproc,
                  (SELECT string_agg('NULL', ', ') FROM generate_series(1, pronargs)))
    FROM pg_proc WHERE pronamespace = 'queue_ext'::regnamespace"""

PRIVATE_GRANTS = """
    SELECT relname FROM pg_class, aclexplode(relacl)
    WHERE relnamespace = 'queue_ext'::regnamespace AND grantee <> relowner
      AND (grantee, privilege_type) <> ('pg_database_owner'::regrole, 'SELECT')"""


def permitted(attempt, *args, **named):
    try:
        attempt(*args, **named)
    except InsufficientPrivilege:
        return False
    return True


def usable(owner, user):
    """The functions and views that work for `user`; all others must give 42501."""
    assert permitted(user.rights), "it takes no right"
    return {view for view in VIEWS if permitted(user.view, view)} | {
        function
        for function in FUNCTIONS
        if function != "rights"
        if permitted(user.call, function, **Arguments(owner).of(function))
    }


def assert_the_tables_are_out_of_reach(owner, user):
    statements = owner.column(PRIVATE_STATEMENTS)
    assert "TABLE queue_ext.job" in statements
    assert [statement for statement in statements if permitted(user.db.execute, statement)] == []
    assert not permitted(user.db.execute, "CREATE TABLE queue_ext.planted ()")
    assert owner.column(PRIVATE_GRANTS) == []
    for view in VIEWS:
        writes = "SELECT has_table_privilege(%s, 'INSERT, UPDATE, DELETE, TRIGGER')"
        assert not user.value(writes, f"queue_{view}")


def test_public_may_do_nothing(owner, user):
    assert usable(owner, user) == set()
    assert_the_tables_are_out_of_reach(owner, user)


@pytest.mark.parametrize("rights", RIGHTS)
def test_a_right_gives_its_part_of_the_api_until_it_is_revoked(owner, role, user, rights):
    owner.grant(role, rights)
    assert usable(owner, user) == RIGHTS[rights]
    assert_the_tables_are_out_of_reach(owner, user)
    owner.revoke(role)
    assert usable(owner, user) == set()
    owner.db.execute(sql.SQL("DROP ROLE {}").format(sql.Identifier(role)))


def test_the_default_right_is_work_and_members_inherit_it(owner, role, user):
    owner.db.execute(sql.SQL("GRANT pg_signal_backend TO {}").format(sql.Identifier(role)))
    owner.grant("pg_signal_backend")
    assert usable(owner, user) == RIGHTS["work"]


def test_rights_add_up(owner, role, user):
    owner.grant(role, "push")
    owner.grant(role, "watch")
    assert usable(owner, user) == PUSH | WATCH


def test_revoking_one_role_leaves_another_alone(owner, role, user):
    owner.grant(role, "push")
    owner.grant("pg_monitor", "admin")
    owner.revoke("pg_monitor")
    owner.revoke("pg_monitor")
    assert usable(owner, user) == PUSH


def test_work_that_is_settled_at_commit_needs_no_further_right(owner, role, user):
    owner.grant(role, "admin")
    use_every_feature(user)


def test_only_a_real_role_can_be_granted_to(owner, user):
    for name in ("public", "none", "nobody", "pg_monitor, PUBLIC"):
        with pytest.raises(UndefinedObject, match="role"):
            owner.grant(name)
    assert not permitted(user.depth)


@pytest.mark.parametrize("grantee", ["role", "PUBLIC"])
def test_default_privileges_open_nothing(owner, role, user, grantee):
    to = sql.Identifier(role) if grantee == "role" else sql.SQL(grantee)
    owner.db.execute("DROP EXTENSION queue_ext")
    for kind in ("TABLES", "SEQUENCES", "FUNCTIONS", "SCHEMAS"):
        owner.db.execute(
            sql.SQL(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {{}}").format(to)
        )
    owner.db.execute("CREATE EXTENSION queue_ext")
    assert usable(owner, user) == set()
    assert_the_tables_are_out_of_reach(owner, user)


def test_even_the_owner_cannot_write_through_a_view(owner):
    owner.push()
    for view in VIEWS:
        with pytest.raises(psycopg.Error) as refusal:
            owner.db.execute(f"DELETE FROM queue_{view}")
        assert refusal.value.sqlstate in {"0A000", "42809", "55000"}
    assert owner.depth() == 1
