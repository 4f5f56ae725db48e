"""What docs/clients.md says of psycopg and PHP is what those drivers do."""

import subprocess
from datetime import timedelta

import psycopg
import pytest
from psycopg.types.json import Json, Jsonb

pytestmark = pytest.mark.plain_only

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


def test_php(cluster, dbname):
    output = subprocess.check_output(["php", "-r", PHP], env=cluster.env(dbname), text=True)
    assert output.splitlines() == ["error 22P02", "2", "error 22P02", "true", "truthy"]
