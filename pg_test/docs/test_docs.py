"""The manual cannot rot: its SQL runs, its links lead somewhere, and its reference is whole.

The ```sql blocks of a page run in order, in one psql session on a fresh database, which has the
extension unless the page creates it. A block with a line `-- ERROR 22023` must fail with that
SQLSTATE. One with lines `-- → a | b` must print those rows, in that order. A fragment that cannot
run is fenced as ```pgsql.
"""

import re

import pytest

from harness import ROOT, Cluster
from pg_test.docs.pages import broken_links, sql_blocks

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def server():
    """Not the shared one: pages create roles, which outlive their database."""
    with Cluster() as cluster:
        yield cluster


def failures(server, text):
    """Runs a page, and returns each wrong block's line, with its last SQLSTATE or missing row."""
    blocks = sql_blocks(text)
    script = "".join(
        f"\\set LAST_ERROR_SQLSTATE 00000\n{block.sql};\n\\echo @@ :LAST_ERROR_SQLSTATE\n"
        for block in blocks
    )
    dbname = server.create_database(extension="CREATE EXTENSION queue_ext" not in script)
    options = ["-X", "--echo-errors", "--no-align", "--field-separator= | ", "--file=-"]
    done = server.run("psql", *options, dbname=dbname, input=script)
    server.drop_database(dbname)
    print(done.stdout, done.stderr)
    # psql's own complaints, such as a \gset that got no row, leave no SQLSTATE.
    assert not re.search(r"^psql:\S+ error:", done.stderr, re.MULTILINE)
    outcomes = re.findall(r"(.*?)^@@ (\w+)$", done.stdout, re.MULTILINE | re.DOTALL)
    wrong = []
    for block, (output, sqlstate) in zip(blocks, outcomes, strict=True):
        unread = iter(output.splitlines())
        missing = next((row for row in block.shown_rows if row not in unread), None)
        if sqlstate != block.sqlstate:
            wrong.append((block.line, sqlstate))
        elif missing is not None:
            wrong.append((block.line, missing))
    return wrong


@each([page for page in PAGES if sql_blocks(page.read_text())])
def test_the_sql_runs(server, page):
    assert failures(server, page.read_text()) == []


@each(PAGES)
def test_the_links_lead_somewhere(page):
    assert broken_links(page) == []


@pytest.mark.preload_only
def test_the_reference_has_every_signature_and_view(db):
    def squeezed(text):
        return re.sub(r"[\s`]|::(text|interval)", "", text).replace("DEFAULT", "=")

    reference = squeezed((ROOT / "docs/reference.md").read_text())
    declared = db.execute(
        """SELECT format('%s(%s) → %s', proname,
                         regexp_replace(pg_get_function_arguments(oid), 'NULL::[^,]+', 'NULL', 'g'),
                         pg_get_function_result(oid))
           FROM pg_proc WHERE pronamespace = 'public'::regnamespace
           UNION ALL
           SELECT format('%s(%s)', table_name,
                         string_agg(column_name, ',' ORDER BY ordinal_position))
           FROM information_schema.columns WHERE table_schema = 'public' GROUP BY table_name"""
    ).fetchall()
    short = [
        text.replace("timestamp with time zone", "timestamptz").replace("integer", "int")
        for (text,) in declared
    ]
    assert short and [text for text in short if squeezed(text) not in reference] == []


@pytest.mark.preload_only
def test_operating_has_every_health_check_and_server_setting(db):
    operating = (ROOT / "docs/operating.md").read_text()
    names = db.execute(
        """SELECT name FROM queue_health()
           UNION ALL SELECT name FROM pg_settings WHERE name LIKE 'queue_ext.%'"""
    ).fetchall()
    assert names and [name for (name,) in names if f"| `{name}` |" not in operating] == []


def test_wrong_sql_is_noticed(server):
    blocks = ["SELECT 1/0;\nSELECT 1;", "-- ERROR 22012\nSELECT 1/0;", "-- ERROR 22012\nSELECT 1;"]
    text = "".join(f"```sql\n{block}\n```\n" for block in blocks) + "```pgsql\nnonsense\n```\n"
    assert failures(server, text) == [(1, "22012"), (9, "00000")]
    with pytest.raises(AssertionError):
        failures(server, "```sql\nSELECT 1 AS one WHERE false \\gset\n```\n")


def test_wrong_rows_are_noticed(server):
    claims = ["-- → 1 | a\n-- → 2 | b", "-- → 2 | b\n-- → 1 | a", "-- → 1 | b"]
    text = "".join(f"```sql\nVALUES (1, 'a'), (2, 'b');\n{claim}\n```\n" for claim in claims)
    assert failures(server, text) == [(6, "1 | a"), (11, "1 | b")]


def test_wrong_links_are_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b_c`\n[1](#a-b_c) [2](page.md#a) [3](gone.md) `[4](code)` [5](page.md)")
    assert broken_links(page) == ["page.md#a", "gone.md"]
