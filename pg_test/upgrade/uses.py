"""A valid use of each public function and view that the catalog lists, and how each one ends."""

from collections.abc import Callable, Mapping

import psycopg

from harness import Queue
from pg_test.contract.surface import Arguments
from pg_test.upgrade.checks import MEMBERS

Use = Callable[[Queue], object]

FUNCTIONS = f"""
    SELECT proname, pronargs FROM pg_proc p
    JOIN {MEMBERS} ON (classid, objid, extnamespace) = (p.tableoid, p.oid, pronamespace)
    ORDER BY proname = 'queue_expire_worker', proname  -- it voids the receipts of the others"""

VIEWS = f"""
    SELECT relname FROM pg_class c
    JOIN {MEMBERS} ON (classid, objid, extnamespace) = (c.tableoid, c.oid, relnamespace)
    WHERE relkind = 'v' ORDER BY relname"""


def statement(text: str) -> Use:
    return lambda q: q.run(text)


def every_use(q: Queue) -> dict[str, Use]:
    """Each function gets a running job of its own. They can be used from any session."""

    def call(name: str, takes_arguments: bool) -> Use:
        function = name.removeprefix("queue_")
        arguments = Arguments(q).of(function) if takes_arguments else {}
        return lambda caller: caller.call(function, **arguments)

    q.push()
    views = {name: statement(f"SELECT * FROM {name}") for name in q.column(VIEWS)}
    return views | {name: call(name, count > 0) for name, count in q.run(FUNCTIONS)}


def errors(q: Queue, uses: Mapping[str, Use], commit: bool = True) -> dict[str, psycopg.Error]:
    """Tries each in a transaction of its own, and returns the errors of the call or the commit."""
    raised = {}
    for name, use in uses.items():
        try:
            with q.db.transaction(force_rollback=not commit):
                use(q)
        except psycopg.Error as error:
            raised[name] = error
    return raised
