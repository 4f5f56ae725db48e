"""Databases that are not the usual kind, and mistakes that stop the worker at its start."""

import pytest

from harness import Queue
from pg_test.program.support import sh

pytestmark = pytest.mark.preload_only


@pytest.fixture
def encoded(cluster):
    """Makes a database that has an encoding, and returns a client that speaks UTF-8 to it."""
    connections = []

    def make(encoding):
        with cluster.connect() as admin:
            admin.execute(
                f"CREATE DATABASE encoded ENCODING {encoding} LOCALE 'C' TEMPLATE template0"
            )
        connections.append(cluster.connect("encoded", client_encoding="UTF8"))
        connections[0].execute("CREATE EXTENSION queue_ext")
        return Queue(connections[0])

    yield make
    connections[0].close()
    cluster.drop_database("encoded")


def test_a_database_in_a_single_byte_encoding(cluster, encoded, launch, folder):
    q = encoded("WIN1252")
    q.queue = "café"
    # This byte stands for no character in that encoding.
    stray = "to_jsonb(convert_from('\\x81', 'WIN1252'))"
    unreadable = q.value(f"SELECT queue_push({stray}, 'café', max_attempts => 1)")
    scripts = ["tee input # é", "echo é $SUN >&2; exit 1", "echo $SUN"]
    jobs = [q.push_job("€", headers={"script": script}, max_attempts=1) for script in scripts]
    handler = sh('eval "$QUEUE_HEADER_SCRIPT"')
    launch(
        cluster.env("encoded") | {"SUN": "日"}, "--once", "-j4", "-qcafé", "--result", *handler
    ).finish()

    assert folder.lines("input") == ['"€"']
    assert q.outcome(jobs[0]) == ("done", "€", None)
    assert q.outcome(jobs[1]) == ("dead", None, r"exit status 1: \u{e9} \u{65e5}")
    assert "the result cannot be stored" in q.outcome(jobs[2])[2]
    assert "cannot be converted" in q.outcome(unreadable)[2]


def test_sql_ascii_passes_bytes_as_they_are(cluster, encoded, launch, folder):
    q = encoded("SQL_ASCII")
    q.run("SELECT queue_push(to_jsonb(convert_from('\\xff', 'SQL_ASCII')))")
    job = q.push("é")
    launch(cluster.env("encoded"), "--once", "--result", "--", "tee", "-a", "input").finish()
    assert (folder.path / "input").read_bytes() == b'"\xff"\n' + '"é"\n'.encode()
    assert q.outcome(job) == ("done", "é", None)


def test_a_schema_off_the_search_path_and_a_role_with_one_queue(db, work, dbname):
    schema = "Odd; Name"
    db.execute(f'DROP EXTENSION queue_ext; CREATE SCHEMA "{schema}"')
    db.execute(f'CREATE EXTENSION queue_ext SCHEMA "{schema}"; CREATE ROLE {dbname} LOGIN')
    q = Queue(db, schema)
    q.grant_on(dbname, "work", "default")
    job = q.push()
    work("--once", "--lease=1s", "--result", *sh("sleep 0.5"), env={"PGUSER": dbname}).finish()
    assert q.state(job) == "done"
    assert "cannot claim jobs: permission denied" in work(
        "-qother", "true", env={"PGUSER": dbname}
    ).finish(1)


def test_a_database_without_the_extension(work):
    assert "CREATE EXTENSION queue_ext" in work("-d", "postgres", "true").finish(1)


def test_mistakes_on_the_command_line(work, folder):
    (folder.path / "plain").touch()
    url = ["--url", "http://127.0.0.1:1"]
    for arguments, status, message in [
        ([], 2, "--url <URL>|PROGRAM"),
        ([*url, "true"], 2, "cannot be used with"),
        (["-H", "A: b", "true"], 2, "cannot be used with"),
        (["-j0", "true"], 2, "0 is not in 1..=5000"),
        (["-q", "", "true"], 2, "1 to 255 bytes"),
        (["--lease=30", "true"], 2, "a number and a unit"),
        (["--lease=1ms", "true"], 2, "at least 1s"),
        (["--onse", "true"], 2, "--once"),
        (["./missing"], 1, "no such file"),
        (["./plain"], 1, "not an executable file"),
        (["plain"], 1, "Write ./plain"),
        (["--url", "localhost:8080"], 1, "must begin with http://"),
        ([*url, "-H", "no colon"], 1, "Name: value"),
        ([*url, "-H", "A: b\nC: d"], 1, "invalid --header a"),
        ([*url, "-H", "Content-Length: 1"], 1, "cannot set content-length"),
    ]:
        assert message in work(*arguments).finish(status)
