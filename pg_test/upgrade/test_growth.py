"""Released things only grow. The real release is the measure, so there is no file to re-bless."""

import re
from copy import deepcopy

from harness import ROOT
from pg_test.upgrade.growth import Setting, breaches, surface
from pg_test.upgrade.postgres import LATER, redeclare
from pg_test.upgrade.releases import RELEASES, VERSION

REWORD_VIEW = """
    DO $$
    DECLARE
        query text := rtrim(pg_get_viewdef('queue_workers'), ';');
    BEGIN
        DROP VIEW queue_workers;
        EXECUTE format('CREATE VIEW queue_workers AS SELECT {} FROM (%s) w', query);
    END
    $$"""

#: By the one object that each breaks.
BREAKING_SQL = {
    "function public.queue_depth": [
        "DROP FUNCTION queue_depth",
        "CREATE FUNCTION queue_depth(queue text, exact boolean) RETURNS bigint RETURN 0",
        redeclare("queue_depth", "at_most", "up_to"),
        redeclare("queue_depth", "'default'", "'main'"),
        redeclare("queue_depth", " DEFAULT 'default'::text", ""),
        redeclare("queue_depth", "bigint DEFAULT NULL::bigint", "integer DEFAULT NULL"),
        redeclare("queue_depth", "NULL::bigint", "NULL, exact boolean DEFAULT true"),
        redeclare("queue_depth", "RETURNS bigint", "RETURNS integer"),
        redeclare("queue_depth", "RETURNS bigint", "RETURNS SETOF bigint"),
    ],
    "function public.queue_result": [
        redeclare("queue_result", "error text", "failure text"),
        redeclare("queue_result", "error text", "error jsonb"),
        redeclare("queue_result", "error text", "error text, attempt integer"),
    ],
    "function queue_ext.check_role": [redeclare("queue_ext.check_role", "role name", "role text")],
    "view queue_workers": [
        "DROP VIEW queue_workers",
        "ALTER VIEW queue_workers RENAME running TO jobs",
        REWORD_VIEW.format("worker, queue, running"),
        REWORD_VIEW.format("worker, queue, running::integer, next_lease_end"),
        REWORD_VIEW.format("queue, worker, running, next_lease_end"),
        REWORD_VIEW.format("1 AS made_up, *"),
    ],
    "table queue_ext.resize": [
        "ALTER TABLE queue_ext.resize RENAME TO made_up",
        "ALTER TABLE queue_ext.resize DROP after_id",
        "ALTER TABLE queue_ext.resize ALTER after_id TYPE integer",
        "ALTER TABLE queue_ext.resize ALTER after_id SET DEFAULT 1",
        "ALTER TABLE queue_ext.resize ADD made_up integer NOT NULL",
    ],
    "table queue_ext.job": [
        "ALTER TABLE queue_ext.job RENAME reply_to TO answer_to",
        "ALTER TABLE queue_ext.job ALTER reply_to SET NOT NULL",
    ],
    "table queue_ext.job_id": ["ALTER SEQUENCE queue_ext.job_id RENAME TO made_up"],
}

GROWING_SQL = [
    "CREATE FUNCTION queue_answer() RETURNS int RETURN 42",
    "CREATE VIEW queue_answers AS SELECT 42 AS answer",
    "CREATE TABLE queue_ext.made_up (id bigint NOT NULL)",
    "ALTER TABLE queue_ext.job ADD made_up text, ADD invented integer NOT NULL DEFAULT 0",
    "ALTER TABLE queue_ext.job ALTER payload DROP NOT NULL",
    REWORD_VIEW.format("*, 1 AS made_up"),
]


def test_today_has_all_that_a_release_had(old_server, release):
    q = old_server.new_install()
    released = surface(q, release.source)
    assert all(vars(released).values())
    old_server.restart_with_todays_files(q)
    assert list(breaches(released, surface(old_server.new_install(), ROOT))) == []


def test_a_releases_scripts_are_shipped_as_it_installed_them(release, postgres):
    scripts = list(release.files.glob("extension/*.sql"))
    assert f"queue_ext--{release.version}.sql" in [script.name for script in scripts]
    for script in scripts:
        for folder in [ROOT / "sql", postgres.todays_files / "extension"]:
            assert (folder / script.name).read_bytes() == script.read_bytes(), script.name


def test_every_version_that_has_a_script_is_listed_as_a_release():
    named = {name for path in ROOT.glob("sql/*--*.sql") for name in path.stem.split("--")[1:]}
    assert named == {*RELEASES, VERSION}


def test_made_up_changes_to_the_sql(server, postgres, subtests):
    q = server.new_install()
    today = surface(q, ROOT)

    def broken_by(script):
        postgres.offer(VERSION, LATER, script=script)
        with q.db.transaction(force_rollback=True):
            q.run(f"ALTER EXTENSION queue_ext UPDATE TO '{LATER}'")
            later = surface(q, ROOT)
        assert later != today
        return {" ".join(breach.split()[:2]) for breach in breaches(today, later)}

    cases = [(script, {name}) for name, scripts in BREAKING_SQL.items() for script in scripts]
    for script, broken in cases + [(script, set()) for script in GROWING_SQL]:
        with subtests.test(script):
            assert broken_by(script) == broken


def test_made_up_changes_to_the_settings_and_the_makefile(server, tmp_path):
    q = server.new_install()
    today = surface(q, ROOT)

    name = "queue_ext.max_queues"
    was = today.settings[name] = today.settings[name]._replace(words=["auto"])

    def breaches_with(settings):
        later = deepcopy(today)
        del later.settings[name]
        later.settings |= settings
        return [breach.split()[1] for breach in breaches(today, later)]

    assert was.meaning == "integer postmaster 4096"
    assert breaches_with({"queue_ext.renamed": was}) == [name]
    for change in [
        {"meaning": "integer postmaster 1024"},
        {"least": was.least + 1},
        {"most": was.most - 1},
        {"words": []},
    ]:
        assert breaches_with({name: was._replace(**change)}) == [name], change
    wider = Setting(was.meaning, was.least - 1, was.most + 1, ["auto", "off"])
    assert breaches_with({name: wider, "queue_ext.new": was}) == []

    today, makefile = surface(q, ROOT), (ROOT / "Makefile").read_text()
    (tmp_path / "Makefile").write_text(makefile.replace("\nsoak:", "\nsteep:"))
    assert list(breaches(today, surface(q, tmp_path))) == ["target soak is gone"]
    (tmp_path / "Makefile").write_text(makefile + "\nsteep: ## Made up\n")
    assert surface(q, tmp_path).targets - today.targets == {"steep"}
    assert list(breaches(today, surface(q, tmp_path))) == []


def test_no_view_takes_its_columns_from_a_star(server, postgres):
    """Its columns would depend on when it was made: before a table grew, or after."""

    def views_that_follow_the_tables(script):
        wider = re.sub(r"(CREATE (UNLOGGED )?TABLE \S+ \()", r"\1made_up integer, ", script)
        surfaces = []
        for text in [script, wider]:
            postgres.offer(VERSION, script=text)
            surfaces.append(surface(server.new_install(), ROOT))
        usual, widened = surfaces
        unchanged = [name for name in usual.tables if usual.tables[name] == widened.tables[name]]
        assert all(usual.tables[name][0].name == "last_value" for name in unchanged), unchanged
        return [name for name in usual.views if usual.views[name] != widened.views[name]]

    assert views_that_follow_the_tables(postgres.todays_script) == []
    trap = "CREATE VIEW queue_ext.trap AS SELECT j.* FROM queue_ext.job j"
    assert views_that_follow_the_tables(postgres.todays_script + trap) == ["queue_ext.trap"]
