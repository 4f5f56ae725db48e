"""A server process with a private directory, a Unix socket and a log."""

import os
import shutil
import signal
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import make_conninfo

from harness.system import as_server_user, free_port, private_directory
from harness.waiting import wait_until

Connection = psycopg.Connection[tuple[Any, ...]]

SUPERUSER = "postgres"


class Daemon(ABC):
    """What PostgreSQL and PgBouncer share. `with` starts it, and removes every trace after."""

    #: The signal that ends the server without waiting for anything.
    quit_signal: signal.Signals

    def __init__(self) -> None:
        #: Holds the socket and the log, and any file that the server's user must read or write.
        self.dir = private_directory()
        self.port = free_port()
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def start(self) -> None:
        """Starts the server and waits until it accepts connections."""

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._end(self.quit_signal)
        shutil.rmtree(self.dir, ignore_errors=True)

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        if self._process is None:
            raise RuntimeError("the server was never started")
        return self._process.pid

    @property
    def log_file(self) -> Path:
        return self.dir / "server.log"

    def log(self) -> str:
        return self.log_file.read_text(errors="replace") if self.log_file.exists() else ""

    def dsn(self, dbname: str = "postgres", user: str = SUPERUSER) -> str:
        return make_conninfo(host=str(self.dir), port=self.port, dbname=dbname, user=user)

    def url(self, dbname: str = "postgres", user: str = SUPERUSER) -> str:
        """The same as `dsn`, for drivers that want a URL."""
        query = urlencode({"host": self.dir, "port": self.port})
        return f"postgresql://{quote(user)}@/{quote(dbname)}?{query}"

    def env(self, dbname: str = "postgres", user: str = SUPERUSER) -> dict[str, str]:
        """Our own environment, with PG* variables that lead to this server and no other."""
        inherited = {k: v for k, v in os.environ.items() if k == "PG" or not k.startswith("PG")}
        return inherited | {
            "PGHOST": str(self.dir),
            "PGPORT": str(self.port),
            "PGDATABASE": dbname,
            "PGUSER": user,
        }

    def connect(
        self,
        dbname: str = "postgres",
        user: str = SUPERUSER,
        autocommit: bool = True,
        **options: Any,
    ) -> Connection:
        return psycopg.connect(self.dsn(dbname, user), autocommit=autocommit, **options)

    def _spawn(self, *command: str | Path) -> None:
        # A session of its own keeps the terminal's Ctrl-C away from the server.
        with self.log_file.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.dir,
                env=self.env(),
                start_new_session=True,
                **as_server_user(),
            )

    def _end(self, how: signal.Signals) -> None:
        if self._process is not None:
            self._process.send_signal(how)
            wait_until(lambda: not self.running, 120, 0.005, "the server to stop")
