"""What docs/clients.md says of psycopg and PHP is what those drivers do."""

import subprocess
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from psycopg.errors import InvalidParameterValue
from psycopg.types.json import Json, Jsonb

pytestmark = pytest.mark.plain_only

PUSH_JOBS = "SELECT id, added FROM queue_push_jobs(%s)"
DEADLINE = datetime(2100, 1, 1, tzinfo=UTC)

PHP = r"""
$db = new PDO('pgsql:');
$db->query("SELECT queue_push_many('[1, 2]')");
$receipts = $db->query("SELECT receipt FROM queue_claim('w', 2)")->fetchAll(PDO::FETCH_COLUMN);

function show(PDO $db, string $sql, mixed $argument): void {
    try {
        $statement = $db->prepare($sql);
        @$statement->execute([$argument]);
        echo json_encode($statement->fetchColumn()), "\n";
    } catch (PDOException $error) {
        echo 'error ', $error->getCode(), "\n";
    }
}

show($db, 'SELECT queue_ack_many(?)', $receipts);
show($db, 'SELECT queue_ack_many(?)', '{' . implode(',', $receipts) . '}');
$schedule = "SELECT queue_schedule('s', '@daily', '1', overlap => ?) > now()";
show($db, $schedule, false);
show($db, $schedule, 'false');
$push = 'SELECT added FROM queue_push_jobs(?)';
show($db, $push, json_encode(['payload' => 1, 'headers' => []]));
show($db, $push, json_encode(['payload' => 1, 'headers' => (object) []]));
$stale = pg_query_params(pg_connect(''), 'SELECT queue_ack($1)', [$receipts[0]]);
echo pg_fetch_result($stale, 0, 0) ? 'truthy' : 'falsy', "\n";
"""


@pytest.mark.parametrize(
    ("arguments", "wrong", "right"),
    [
        ("%s", {"a": 1}, Jsonb({"a": 1})),
        ("%s", Json({"a": 1}), Jsonb({"a": 1})),
        ("'1', group_key => %s", 42, "42"),
        ("'1', delay => %s", 30, timedelta(seconds=30)),
    ],
)
def test_psycopg(db, arguments, wrong, right):
    with pytest.raises(psycopg.ProgrammingError):
        db.execute(f"SELECT queue_push({arguments})", [wrong])
    db.execute(f"SELECT queue_push({arguments})", [right])
    assert db.execute("SELECT FROM queue_jobs").rowcount == 1


@pytest.mark.parametrize(
    ("key", "wrong", "error", "right"),
    [
        ("timeout", 30, InvalidParameterValue, "30 seconds"),
        ("timeout", "30", InvalidParameterValue, "PT30S"),
        ("timeout", timedelta(seconds=30), TypeError, "30 seconds"),
        ("expires_at", DEADLINE, TypeError, DEADLINE.isoformat()),
    ],
)
def test_options_in_json(db, key, wrong, error, right):
    with pytest.raises(error):
        db.execute(PUSH_JOBS, [Jsonb([{"payload": 1, key: wrong}])])
    db.execute(PUSH_JOBS, [Jsonb([{"payload": 1, key: right}])])
    stored = DEADLINE if key == "expires_at" else timedelta(seconds=30)
    assert db.execute(f"SELECT {key} FROM queue_jobs").fetchall() == [(stored,)]


def test_ids_in_json(q):
    first = q.push()
    with pytest.raises(InvalidParameterValue):
        q.push_job(depends_on=[str(first)])
    assert q.state(q.push_job(depends_on=[first])) == "blocked"


def test_php(cluster, dbname):
    output = subprocess.check_output(["php", "-r", PHP], env=cluster.env(dbname), text=True)
    assert output.splitlines() == [
        "error 22P02",
        "2",
        "error 22P02",
        "true",
        "error 22023",
        "true",
        "truthy",
    ]
