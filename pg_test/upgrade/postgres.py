"""A copy of the private PostgreSQL, in which one version of queue_ext takes another's place."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

from harness import ROOT, Cluster, Queue
from harness.system import copy_postgres, default_major
from pg_test.upgrade.releases import VERSION

#: The numbers of made-up versions: one before every release, and one after.
EARLIER, LATER = "0.0.1", "999.0.0"


class Postgres:
    """The programs and files."""

    def __init__(self, folder: Path) -> None:
        self.bin_dir = copy_postgres(folder / "postgres", with_extension=True)
        self.scripts = self._directory("--sharedir") / "extension"
        assert self.scripts.is_relative_to(folder), "this is not a copy of the server"

        #: What `make build` installed, laid out as a tarball.
        self.todays_files = folder / "today"
        for part, files in [
            ("", [ROOT / "packaging/install.sh"]),
            ("bin", [Path(os.environ["QUEUE_EXT_HOME"], "bin/queue-ext")]),
            ("lib", [self._directory("--pkglibdir") / "queue_ext.so"]),
            ("extension", list(self.scripts.glob("queue_ext*"))),
        ]:
            (self.todays_files / part).mkdir()
            for file in files:
                shutil.copy(file, self.todays_files / part)
        (self.todays_files / "PG_MAJOR").write_text(str(default_major()))
        self.todays_script = (self.scripts / f"queue_ext--{VERSION}.sql").read_text()

    def install(self, files: Path) -> None:
        """Runs a version's installer, as a user would."""
        command = [files / "install.sh", self.bin_dir / "pg_config"]
        subprocess.run(command, env=os.environ | {"DESTDIR": ""}, check=True)

    def install_only(self, files: Path) -> None:
        for script in self.scripts.glob("queue_ext--*.sql"):
            script.unlink()
        self.install(files)

    def offer(self, *versions: str, script: str) -> None:
        """Makes up the script that installs one version, or that leads from one to another."""
        path = self.scripts / f"queue_ext--{'--'.join(versions)}.sql"
        path.write_text(script)
        path.chmod(0o644)

    def _directory(self, option: str) -> Path:
        answer = subprocess.check_output([self.bin_dir / "pg_config", option], text=True)
        return Path(answer.strip())


class Server(Cluster):
    """A server of that copy, which closes the connections that it gave out."""

    def __init__(self, postgres: Postgres, preload: bool) -> None:
        super().__init__(preload, bin_dir=postgres.bin_dir)
        self.postgres = postgres
        self._connections = ExitStack()

    def close(self) -> None:
        self._connections.close()
        super().close()

    def session(self, dbname: str, user: str = "postgres") -> Queue:
        """Its calls find the extension by the search path."""
        db = self.connect(dbname, user)
        self._connections.callback(db.close)
        return Queue(db, schema=None)

    def new_install(self, version: str | None = None, before: str = "") -> Queue:
        """A new database with the extension, after the SQL in `before`."""
        q = self.session(self.create_database(extension=False))
        q.run(f"{before}; CREATE EXTENSION queue_ext" + (f" VERSION '{version}'" * bool(version)))
        return q

    def restart_for(self, q: Queue) -> Queue:
        """Restarts, and returns a new session in the same database."""
        dbname = q.db.info.dbname
        self.restart()
        return self.session(dbname)

    def restart_with_todays_files(self, q: Queue) -> Queue:
        """The steps of an upgrade that come before ALTER EXTENSION."""
        self.postgres.install(self.postgres.todays_files)
        return self.restart_for(q)

    def dump(self, q: Queue) -> str:
        done = self.run("pg_dump", q.db.info.dbname)
        assert done.stderr == "", done.stderr
        return done.stdout

    def restore(self, dump: str, *options: str) -> Queue:
        dbname = self.create_database(extension=False)
        done = self.run("psql", "-X", "--set=ON_ERROR_STOP=1", *options, dbname=dbname, input=dump)
        assert done.stderr == "", done.stderr
        return self.session(dbname)


def redeclare(function: str, old: str, new: str) -> str:
    """For a made-up script: SQL that declares a function anew, with `new` in place of `old`."""
    return f"""
        DO $do$
        DECLARE
            declaration text := pg_get_functiondef('{function}'::regproc);
        BEGIN
            ASSERT strpos(declaration, $${old}$$) > 0, declaration;
            DROP FUNCTION {function} CASCADE;
            EXECUTE replace(declaration, $${old}$$, $${new}$$);
        END
        $do$;"""
