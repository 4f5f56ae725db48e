"""What `queue_grant_on` gives, how that adds up, and how it follows its role."""

import pytest
from psycopg import sql
from psycopg.errors import (
    DependentObjectsStillExist,
    InsufficientPrivilege,
    InvalidParameterValue,
    ObjectNotInPrerequisiteState,
    ProgramLimitExceeded,
    UndefinedObject,
)

from harness import Cluster, Queue
from pg_test.security.teams import TABLES
from pg_test.security.test_hijacking import allow
from pg_test.security.test_rights import RIGHTS, permitted, usable

IMPLIED = {"watch": ["watch"], "push": ["push"], "work": ["watch", "push", "work"]}
IMPLIED["admin"] = [*IMPLIED["work"], "admin"]
QUEUES = ["a", "a.1", "a.2", "ab", "b", "b_%", "bxy"]


def ddl(q, statement, *names):
    q.run(sql.SQL(statement).format(*map(sql.Identifier, names)))


def can(user, queue):
    """What it can really do there, which `queue_rights` must say too."""
    attempts = {
        "watch": lambda: user.view("settings", queue=queue),
        "push": lambda: user.push(queue=queue),
        "work": lambda: user.claim(0, queue=queue) == [],
        "admin": lambda: user.configure(queue),
    }
    rights = [it for it, attempt in attempts.items() if permitted(attempt) and attempt()]
    assert user.rights(queue) == rights
    return rights


def reach(user):
    return {queue: rights for queue in QUEUES if (rights := can(user, queue))}


@pytest.fixture(autouse=True)
def configured(owner):
    for queue in QUEUES:
        owner.configure(queue)


@pytest.mark.parametrize("rights", RIGHTS)
def test_a_right_gives_its_part_of_the_api_on_its_queues(owner, role, user, rights):
    for queues in ["default", "held", "other", "a.*"]:
        owner.grant_on(role, rights, queues)
    assert usable(owner, user) == RIGHTS[rights] - {"maintain"}
    assert reach(user) == dict.fromkeys(["a.1", "a.2"], IMPLIED[rights])
    assert user.rights() == IMPLIED[rights]
    owner.revoke(role)
    assert (usable(owner, user), user.rights()) == (set(), [])
    assert owner.run("TABLE queue_ext.pattern") == owner.view("grants") == []
    ddl(owner, "DROP ROLE {}", role)


@pytest.mark.parametrize(
    ("queues", "covered"),
    [
        ("a", ["a"]),
        ("a*", QUEUES[:4]),
        ("A*", []),
        ("b_%", ["b_%"]),
        ("b_*", ["b_%"]),
        ("*", QUEUES),
    ],
)
def test_a_name_or_a_prefix(owner, role, user, queues, covered):
    owner.grant_on(role, "work", queues)
    assert list(reach(user)) == covered
    assert owner.view("grants") == [(role, "work", queues)]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (("pg_monitor", "work", ""), InvalidParameterValue),
        (("pg_monitor", "work", "a.*.b"), InvalidParameterValue),
        (("pg_monitor", "work", "a**"), InvalidParameterValue),
        (("pg_monitor", "work", "a" * 256), ProgramLimitExceeded),
        (("pg_monitor", "read", "a"), InvalidParameterValue),
        (("nobody", "work", "a"), UndefinedObject),
    ],
)
def test_bad_input(owner, arguments, error):
    with pytest.raises(error):
        owner.grant_on(*arguments)
    assert owner.view("grants") == []


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("inherited", [False, True])
def test_each_right_is_the_union_of_its_grants(owner, role, user, order, inherited):
    ddl(owner, "GRANT pg_signal_backend TO {}", role)
    other = "pg_signal_backend" if inherited else role
    grants = [
        (role, "work", "a.*"),
        (other, "admin", "a.1"),
        (other, "push", "*"),
        (role, "watch", "b"),
    ]
    for grant in order(grants):
        owner.grant_on(*grant)
    assert reach(user) == dict.fromkeys(QUEUES, IMPLIED["push"]) | {
        "a.1": IMPLIED["admin"],
        "a.2": IMPLIED["work"],
        "b": ["watch", "push"],
    }
    assert sorted(owner.view("grants")) == sorted(user.view("grants")) == sorted(grants)


def test_a_grant_on_all_queues_lifts_the_restriction(owner, role, user):
    owner.grant_on(role, "admin", "a")
    owner.grant(role, "work")
    assert reach(user) == dict.fromkeys(QUEUES, IMPLIED["work"]) | {"a": IMPLIED["admin"]}


def test_a_grant_by_hand_is_neither_narrowed_nor_taken_for_ours(owner, role, user):
    allow(owner, role, "SELECT ON queue_stats")
    with pytest.raises(ObjectNotInPrerequisiteState, match="by hand"):
        owner.grant_on(role, "watch", "a")
    assert len(user.view("stats")) == len(QUEUES)


def test_a_grant_on_columns_or_of_all_data_reads_all_queues(owner, role, user):
    owner.grant_on("pg_monitor", "watch", "a")
    allow(owner, role, "SELECT (queue) ON queue_settings")
    assert len(user.run("SELECT queue FROM queue_settings")) == len(QUEUES)
    owner.run("SET ROLE pg_read_all_data")
    assert len(owner.view("settings")) == len(QUEUES)


def test_changes_reach_an_open_connection_and_its_prepared_statements(owner, role, user):
    def seen():
        rows = user.db.execute("SELECT DISTINCT queue FROM queue_jobs ORDER BY 1", prepare=True)
        return [queue for (queue,) in rows], permitted(user.depth, "b")

    owner.push(queue="a"), owner.push(queue="b")
    owner.grant("pg_signal_backend")
    owner.grant_on(role, "watch", "a")
    only_a, both = (["a"], False), (["a", "b"], True)
    for statement, expected in [
        ("GRANT pg_signal_backend TO {}", both),
        ("REVOKE pg_signal_backend FROM {}", only_a),
        ("ALTER ROLE {} SUPERUSER", both),
        ("ALTER ROLE {} NOSUPERUSER", only_a),
    ]:
        seen()
        ddl(owner, statement, role)
        assert seen() == expected, statement
    owner.grant_on(role, "watch", "b")
    assert seen() == both
    owner.revoke(role)
    owner.grant_on(role, "watch", "a")
    assert seen() == only_a
    marker = owner.value("SELECT marker FROM queue_ext.pattern WHERE queues = 'a'")
    ddl(owner, "REVOKE ALL ON FUNCTION queue_ext.{} FROM {}", marker, role)
    assert seen() == ([], False)


def test_a_prepared_statement_follows_set_role(owner, role):
    owner.grant_on(role, "watch", "a")
    owner.run("PREPARE names AS SELECT queue FROM queue_settings")
    assert len(owner.run("EXECUTE names")) == len(QUEUES)
    ddl(owner, "SET ROLE {}", role)
    assert owner.column("EXECUTE names") == ["a"]


def test_a_security_definer_function_acts_with_its_owners_grants(owner, role, user):
    owner.grant_on(role, "admin", "a")
    owner.grant_on("pg_monitor", "admin", "b")
    owner.run(
        """CREATE FUNCTION as_monitor(queue text) RETURNS text[] SECURITY DEFINER BEGIN ATOMIC
               SELECT queue_pause(queue); SELECT ARRAY(SELECT s.queue FROM queue_settings s); END;
           ALTER FUNCTION as_monitor OWNER TO pg_monitor"""
    )
    assert user.value("SELECT as_monitor('b')") == ["b"]
    assert not permitted(user.value, "SELECT as_monitor('a')")


def test_topics_are_read_as_names_of_queues(owner, role, user):
    owner.grant_on(role, "admin", "a")
    owner.grant_on(role, "watch", "orders.*")
    owner.grant_on(role, "push", "news")
    allowed = ["a", "orders.#", "orders.eu.*", "orders.paid"]
    patterns = [*allowed, "a.#", "orders", "#", "*.paid", "news"]
    assert [it for it in patterns if permitted(user.subscribe, "a", it)] == allowed
    assert not permitted(user.publish, "orders.paid")
    for queue in ["a", "b", "orders.log"]:
        owner.subscribe(queue, "news")
    assert (list(user.publish("news")), owner.count()) == (["a", "orders.log"], 3)
    owner.revoke(role)
    assert list(owner.publish("orders.paid")) == ["a"]


def test_grants_follow_a_rename_and_do_not_outlive_their_role(cluster, dbname, owner, role):
    owner.grant_on(role, "work", "a")
    ddl(owner, "ALTER ROLE {} RENAME TO {}", role, renamed := f"{dbname} renamed")
    assert owner.view("grants") == [(renamed, "work", "a")]
    with pytest.raises(DependentObjectsStillExist):
        ddl(owner, "DROP ROLE {}", renamed)
    ddl(owner, "DROP OWNED BY {0}; DROP ROLE {0}; CREATE ROLE {0} LOGIN", renamed)
    with Queue(cluster.connect(dbname, user=renamed)) as successor:
        assert (reach(successor), owner.view("grants")) == ({}, [])
        owner.grant_on(renamed, "push", "b")
        assert reach(successor) == {"b": ["push"]}


def test_default_privileges_give_no_marker(owner, role, user):
    owner.grant_on(role, "work", "a")
    ddl(owner, "ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO {}", role)
    owner.grant_on("pg_monitor", "work", "b")
    assert list(reach(user)) == ["a"]


def test_losing_the_tables_rows_gives_nothing(cluster, dbname, owner, role):
    owner.grant_on(role, "admin", "a")
    owner.run(f"TRUNCATE {', '.join(owner.column(TABLES))}")
    owner.push(queue="b")
    with Queue(cluster.connect(dbname, user=role)) as user:
        assert (reach(user), user.count()) == ({}, 0)
    owner.revoke(role)
    ddl(owner, "DROP ROLE {}", role)


def test_the_extension_can_be_dropped_with_its_markers(owner, role):
    owner.grant_on(role, "work", "a")
    owner.run("DROP EXTENSION queue_ext")
    ddl(owner, "DROP ROLE {}", role)


@pytest.mark.preload_only
def test_a_restore_where_the_roles_have_other_oids(cluster, dbname, owner, role):
    owner.grant_on(role, "work", "a.*")
    ddl(owner, "CREATE ROLE {}", missing := f"{dbname} missing")
    owner.grant_on(missing, "admin", "b")
    with Cluster(preload=False) as other:
        with Queue(other.connect()) as admin:
            ddl(admin, "CREATE ROLE stranger LOGIN; CREATE ROLE {} LOGIN", role)
        whole = dict.fromkeys(["a.1", "a.2"], IMPLIED["work"])
        for option, expected in {"--clean": whole, "--schema-only": {}, "--no-acl": {}}.items():
            dump = cluster.run("pg_dump", option, dbname).stdout
            copy = other.create_database(extension=False)
            defaults = sql.SQL("ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO {};").format(
                sql.Identifier(role)
            )
            other.run("psql", "-X", dbname=copy, input=defaults.as_string() + "\n" + dump)
            for name, rights in {role: expected, "stranger": {}}.items():
                with Queue(other.connect(copy, user=name)) as user:
                    assert reach(user) == rights, option


@pytest.mark.parametrize("queues", ["*", "a*"])
def test_lookups_in_the_view_of_jobs_keep_their_indexes(owner, role, user, queues):
    owner.push_many(20_000, queue="ab")
    owner.push(queue="a")
    owner.run("ANALYZE")
    owner.grant_on(role, "watch", queues)
    for query in [
        "SELECT * FROM unnest('{1,2}'::bigint[]) id JOIN queue_jobs USING (id)",
        "SELECT * FROM queue_jobs ORDER BY id DESC LIMIT 5",
        "SELECT * FROM queue_jobs WHERE queue = 'a'",
        "SELECT * FROM queue_jobs WHERE parent_id = 7",
    ]:
        plan = "\n".join(user.column(f"EXPLAIN {query}"))
        assert "Seq Scan on job" not in plan and "Sort" not in plan, plan
        assert ("~~" in plan) == (queues != "*")


def test_a_role_needs_the_right_on_every_queue_that_it_names(owner, role, user):
    owner.grant_on(role, "work", "a")
    owner.grant_on(role, "watch", "b")
    theirs = owner.push(queue="b")
    for attempt in [
        lambda: user.push(queue="a", reply_to="b"),
        lambda: user.push_many(1, queue="a", depends_on=[theirs]),
        lambda: user.push_jobs({"queue": "a"}, {"queue": "b"}),
        lambda: user.claim(queue="a", then_queues=["b"]),
    ]:
        with pytest.raises(InsufficientPrivilege, match=r'queue "b"|job'):
            attempt()
    assert owner.count() == 1
