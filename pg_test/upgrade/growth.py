"""What a version has that programs and dumps can name, and the ways in which that may grow.

- A function keeps its arguments, their names and defaults, and its result. It gets no overload,
  which would make calls ambiguous. That goes for private ones too: dumps name them in GRANTs.
- A view may gain columns at its end.
- A table keeps its columns, and what a dump of it omits is NULL or has a default.
- A server setting keeps its type, unit, context and default. It may come to allow more values.
- A target of the Makefile stays.
"""

import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness import Queue
from pg_test.upgrade.checks import MEMBERS

FUNCTIONS = f"""
    SELECT pronamespace::regnamespace || '.' || proname,
           array_agg(format('(%s) %s', pg_get_function_arguments(oid), pg_get_function_result(oid))
                     ORDER BY pg_get_function_arguments(oid))
    FROM pg_proc p JOIN {MEMBERS} ON (classid, objid) = (p.tableoid, p.oid)
    GROUP BY 1"""

COLUMNS = f"""
    SELECT relkind = 'v', c.oid::regclass::text, attname,
           concat_ws(' ', format_type(atttypid, atttypmod), attcollation::regcollation),
           attnotnull, coalesce(pg_get_expr(adbin, adrelid), nullif(attidentity, '')::text)
    FROM pg_class c
    JOIN {MEMBERS} ON (classid, objid) = (c.tableoid, c.oid)
    JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    ORDER BY attnum"""

SETTINGS = r"""
    SELECT name, concat_ws(' ', vartype, unit, context, boot_val),
           coalesce(min_val::float8, 0), coalesce(max_val::float8, 0), coalesce(enumvals, '{}')
    FROM pg_settings WHERE name LIKE 'queue\_ext.%'"""


class Column(NamedTuple):
    name: str
    type: str
    not_null: bool
    default: str | None


class Setting(NamedTuple):
    meaning: str
    least: float
    most: float
    words: list[str]


@dataclass
class Surface:
    functions: dict[str, list[str]]
    views: dict[str, list[Column]]
    #: Sequences too.
    tables: dict[str, list[Column]]
    settings: dict[str, Setting]
    targets: set[str]


def surface(q: Queue, source: Path) -> Surface:
    """Some settings exist only on a server that preloads the library."""
    views: dict[str, list[Column]] = {}
    tables: dict[str, list[Column]] = {}
    for is_view, relation, *column in q.run(COLUMNS):
        (views if is_view else tables).setdefault(relation, []).append(Column(*column))
    make = ["make", "--no-print-directory", "help"]
    listed = subprocess.check_output(make, cwd=source, text=True).splitlines()
    return Surface(
        functions=dict(q.run(FUNCTIONS)),
        views=views,
        tables=tables,
        settings={name: Setting(*rest) for name, *rest in q.run(SETTINGS)},
        targets={line.split()[1] for line in listed},
    )


def breaches(old: Surface, new: Surface) -> Iterator[str]:
    """Each way in which `new` breaks a program or a dump that was made for `old`."""
    for name, signatures in old.functions.items():
        if new.functions.get(name) != signatures:
            yield f"function {name} was {signatures}, and is {new.functions.get(name)}"

    for name, columns in old.views.items():
        if new.views.get(name, [])[: len(columns)] != columns:
            yield f"view {name} no longer begins with {[column.name for column in columns]}"

    for name, columns in old.tables.items():
        yield from _breaches_in_table(name, columns, new.tables.get(name, []))

    for name, was in old.settings.items():
        now = new.settings.get(name)
        if now is None or now.meaning != was.meaning:
            yield f"setting {name} was {was}, and is {now}"
        elif now.least > was.least or now.most < was.most or set(was.words) - set(now.words):
            yield f"setting {name} allows less than {was}"

    for name in sorted(old.targets - new.targets):
        yield f"target {name} is gone"


def _breaches_in_table(table: str, old: list[Column], new: list[Column]) -> Iterator[str]:
    others = {column.name: column for column in new}
    for was in old:
        now = others.pop(was.name, None)
        # It may come to allow NULL.
        if now not in (was, was._replace(not_null=False)):
            yield f"table {table} had {was}, and has {now}"
    for added in others.values():
        if added.not_null and added.default is None:
            yield f"table {table} needs a value for its new column {added.name}"
