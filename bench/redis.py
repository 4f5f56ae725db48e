"""A throwaway Redis that is as durable as PostgreSQL, on a Unix socket."""

import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench import peers
from bench.fixture import CheckFailed
from harness import wait_until

#: Every write is on disk before its answer. The log makes snapshots needless.
SETTINGS = {"appendonly": "yes", "appendfsync": "always", "save": "", "port": "0"}


class Redis:
    def __init__(self, pid: int, path: Path) -> None:
        self.pid = pid
        self.socket = path

    def total(self, commands: list[str]) -> int:
        """The sum of the answers to commands that each return a number, all at one instant."""
        with socket.socket(socket.AF_UNIX) as link, link.makefile("r") as answers:
            link.connect(str(self.socket))
            link.sendall("\r\n".join(["MULTI", *commands, "EXEC", "QUIT", ""]).encode())
            lines = list(answers)
        numbers = [int(line[1:]) for line in lines if line.startswith(":")]
        if len(numbers) != len(commands):
            raise CheckFailed(f"Redis answered {lines}")
        return sum(numbers)


@contextmanager
def start() -> Iterator[Redis]:
    # Beside PostgreSQL's files, so that both wait for the same disk.
    with tempfile.TemporaryDirectory(prefix="queue_ext-redis-", dir="/tmp") as directory:
        path, log = Path(directory, "socket"), Path(directory, "log")
        settings = {**SETTINGS, "dir": directory, "unixsocket": path, "logfile": log}
        options = [str(word) for name, value in settings.items() for word in (f"--{name}", value)]
        with subprocess.Popen([peers.redis_server(), *options]) as process:
            try:
                wait_until(lambda: path.exists() or process.poll() is not None, message="Redis")
                if process.poll() is not None:
                    raise RuntimeError(f"Redis did not start:\n{log.read_text()}")
                yield Redis(process.pid, path)
            finally:
                process.terminate()
