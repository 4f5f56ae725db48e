"""An updated extension, a fresh one and a restored dump cannot be told apart."""

import shutil
import tomllib
from pathlib import Path

import pytest

from harness import ROOT, Cluster
from harness.system import copy_postgres, private_directory
from pg_test.life import releases
from pg_test.life.helpers import await_worker, health
from pg_test.life.specimen import fill

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
SCHEMA = Path(__file__).with_name("schema.sql").read_text()

#: What a next version might do. The tests pretend that today's SQL was released as 0.0.1.
NEXT_VERSION = [
    "ALTER TABLE queue_ext.job ADD COLUMN note text DEFAULT 'none';",
    "CREATE INDEX job_note ON queue_ext.job (note) WHERE note <> 'none';",
    "CREATE TABLE queue_ext.archive (id bigint PRIMARY KEY);",
    "SELECT pg_extension_config_dump('queue_ext.archive', '');",
    "CREATE FUNCTION queue_ext.answer() RETURNS int RETURN 42;",
    "REVOKE ALL ON FUNCTION queue_ext.answer() FROM PUBLIC;",
]


@pytest.fixture(scope="module")
def server():
    folder = private_directory()
    try:
        with Cluster(bin_dir=copy_postgres(folder / "postgres", with_extension=True)) as cluster:
            yield cluster
    finally:
        shutil.rmtree(folder)


def install_next_version(server, repo, upgrade_script):
    """Makes a repository with two commits: a release, and its successor."""

    def commit():
        releases.git(repo, "add", "sql")
        releases.git(repo, "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Release")

    shutil.copytree(ROOT / "sql/install", repo / "sql/install")
    releases.git(repo, "init")
    commit()
    (repo / "sql/install/zz_next.sql").write_text("\n".join(NEXT_VERSION))
    (repo / f"sql/queue_ext--0.0.1--{VERSION}.sql").write_text("\n".join(upgrade_script))
    commit()
    releases.install_scripts(server, repo, VERSION)


def create(server, version):
    db = server.connect(server.create_database(extension=False))
    db.execute(f"CREATE EXTENSION queue_ext VERSION '{version}'")
    return db


def schema(db):
    return sorted(line for (line,) in db.execute(SCHEMA))


def compare_three_ways(server, earlier):
    with create(server, earlier) as updated, server.connect(server.create_database()) as fresh:
        specimen = fill(updated)
        updated.execute("ALTER EXTENSION queue_ext UPDATE")
        fill(fresh)
        assert schema(updated) == schema(fresh), "the update differs from a fresh install"

        dump = server.run("pg_dump", updated.info.dbname).stdout
        copy = server.create_database(extension=False)
        server.run("psql", "-X", "--set=ON_ERROR_STOP=1", dbname=copy, input=dump)
        with server.connect(copy) as restored:
            assert schema(restored) == schema(fresh), "the restore differs from a fresh install"
            for db in [updated, restored]:
                specimen.check(db)
                assert health(db)["version"]
                await_worker(db)


@pytest.mark.parametrize("earlier", [*releases.upgrade_scripts(ROOT), VERSION])
def test_from_each_release(server, earlier):
    releases.install_scripts(server, ROOT, VERSION)
    compare_three_ways(server, earlier)


def test_to_a_made_up_next_version(server, tmp_path):
    install_next_version(server, tmp_path, NEXT_VERSION)
    compare_three_ways(server, "0.0.1")


@pytest.mark.parametrize("forgotten", [1, 3, 5], ids=["index", "dump", "revoke"])
def test_an_upgrade_script_that_forgets_something_is_caught(server, tmp_path, forgotten):
    install_next_version(server, tmp_path, NEXT_VERSION[:forgotten] + NEXT_VERSION[forgotten + 1 :])
    with pytest.raises(AssertionError, match="the update differs"):
        compare_three_ways(server, "0.0.1")


def test_a_new_library_works_with_the_previous_sql_and_says_what_to_run(server, tmp_path):
    install_next_version(server, tmp_path, NEXT_VERSION)
    with create(server, "0.0.1") as db:
        fill(db).check(db)
        await_worker(db)
        ok, detail = db.execute(
            "SELECT ok, detail FROM queue_health() WHERE name = 'version'"
        ).fetchone()
        assert not ok
        assert "ALTER EXTENSION queue_ext UPDATE" in detail
