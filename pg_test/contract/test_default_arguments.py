"""A connection keeps the functions' defaults after its first plan, which changes no later plan."""

import pytest

from harness import Queue

pytestmark = pytest.mark.plain_only

DECLARED = """
    SELECT proname, proargnames[:pronargs], proargtypes::regtype[]::text[],
           pronargs - pronargdefaults
    FROM pg_proc WHERE prosupport = 'queue_ext.changing_call'::regproc AND pronargs > 0"""


def calls(function, names, types, required):
    """Every argument is a value of its own, so that a plan shows where it went."""
    values = [f"current_setting('t.{name}')::{it}" for name, it in zip(names, types, strict=True)]
    named = [f'"{name}" => {value}' for name, value in zip(names, values, strict=True)]
    lists = [values[:given] for given in range(required, len(values) + 1)]
    lists += [[*values[:required], one] for one in named[required:]]
    lists += [named[:required][::-1], named[::-1]]
    return [f"{function}({', '.join(arguments)})" for arguments in lists]


@pytest.mark.parametrize("query", ["SELECT {}", "SELECT * FROM {}"])
def test_a_call_is_planned_the_same_the_second_time(q, query):
    everything = [it for row in q.db.execute(DECLARED).fetchall() for it in calls(*row)]
    assert len(everything) > 100
    for call in everything:
        # A change to any function makes the connection forget what it kept.
        q.run("CREATE OR REPLACE FUNCTION pg_temp.any() RETURNS int RETURN 1")
        explain = "EXPLAIN VERBOSE " + query.format(call)
        first, second = (q.db.execute(explain, prepare=False).fetchall() for _ in range(2))
        assert second == first


def test_no_argument_has_a_type_that_the_planner_would_have_to_resolve(q):
    types = [it for _, _, types, _ in q.db.execute(DECLARED).fetchall() for it in types]
    kinds = "SELECT array_agg(DISTINCT typtype::text) FROM pg_type WHERE oid = ANY (%s::regtype[])"
    assert q.value(kinds, types) == ["b"]


def test_a_default_that_an_update_changes_reaches_open_connections(q, connect):
    def priority_of_a_push():
        return q.job(q.db.execute("SELECT queue_push('1')", prepare=False).fetchone()[0]).priority

    assert [priority_of_a_push(), priority_of_a_push()] == [0, 0]
    admin = Queue(connect())
    declaration = admin.value("SELECT pg_get_functiondef('queue_push'::regproc)")
    admin.db.execute(
        declaration.replace("priority integer DEFAULT 0", "priority integer DEFAULT 7")
    )
    assert [priority_of_a_push(), priority_of_a_push()] == [7, 7]
