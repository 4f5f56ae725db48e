"""Runs a script of `pgbench/` with a contender's statements in it."""

import json
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bench.fixture import CheckFailed, Database
from bench.machine import CORES
from bench.statements import HERE
from harness import PgBouncer


@dataclass(frozen=True)
class Clients:
    count: int = 4
    #: Jobs in each call.
    batch: int = 1
    script: str = "loop"
    queue: str = "bench"
    #: Behind a pooler they never do.
    prepare: bool = True
    user: str = "postgres"

    def left_behind(self) -> int:
        """How many jobs they have pushed beyond those that they acked, and hold, when they end."""
        return self.count * self.batch * (self.script == "next")


@dataclass(frozen=True)
class Summary:
    rounds: int
    #: Without the time to connect.
    seconds: float
    #: Serialization errors and deadlocks.
    errors: int


class Pgbench:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process

    def check_running(self) -> None:
        if self._process.poll() is not None:
            self.wait()
            raise CheckFailed("pgbench ended early")

    def stop(self) -> Summary:
        """Lets each client finish its round: SIGALRM is how pgbench's own time limit does it."""
        self._process.send_signal(signal.SIGALRM)
        return self.wait()

    def wait(self) -> Summary:
        output, _ = self._process.communicate(timeout=900)
        if self._process.returncode != 0:
            first_error = re.search(r"pgbench: error: .*(\n[A-Z]+: .*)*", output)
            raise CheckFailed((first_error[0] if first_error else output)[:1000])

        def number(label: str) -> float:
            return float(re.findall(rf"{label} ([\d.]+)", output)[0])

        rounds = int(number("actually processed:"))
        errors = number("number of failed transactions:") + number("total number of retries:")
        return Summary(rounds, rounds / number("tps ="), int(errors))


@contextmanager
def start(
    db: Database, clients: Clients, rounds_each: int | None = None, pooler: PgBouncer | None = None
) -> Iterator[Pgbench]:
    """Starts clients that make `rounds_each` rounds, or else go on until they are stopped."""
    sql = db.sql.using(batch=clients.batch, queue_name=clients.queue)
    payload = db.fixture.payload
    payloads = db.fixture.contender.encode_batch(payload, clients.batch)
    text = sql.expand((HERE / "pgbench" / f"{clients.script}.sql").read_text())
    if clients.script == "lean":
        # Constants, which the server parses only once.
        text = text.replace(":payloads", f"'{payloads}'").replace(":payload", f"'{payload}'")
    with tempfile.NamedTemporaryFile("w", suffix=".sql") as script:
        script.write(text)
        script.flush()
        command = [
            str(db.cluster.program("pgbench")),
            "--no-vacuum",
            f"--username={clients.user}",
            f"--file={script.name}",
            f"--client={clients.count}",
            f"--jobs={min(clients.count, CORES)}",
            f"--protocol={'prepared' if clients.prepare and not pooler else 'extended'}",
            f"--transactions={rounds_each}" if rounds_each else "--time=86400",
            "--max-tries=1000000",
            "--random-seed=1",
            f"--define=payload={payload}",
            f"--define=payloads={payloads}",
            f"--define=handles={sql['no_handles']}",
        ]
        if options := db.fixture.job_options:
            jobs = [{"payload": json.loads(payload), **options}] * clients.batch
            command.append(f"--define=jobs={json.dumps(jobs)}")
        with subprocess.Popen(
            command,
            env=(pooler or db.cluster).env(db.name),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            try:
                yield Pgbench(process)
            finally:
                process.kill()
