"""The one server that all contenders share, and their databases on it."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from psycopg.sql import SQL, Identifier

from bench import machine, peers, statements
from bench.contenders import Contender
from bench.fixture import Database, Fixture
from bench.statements import Statements
from harness import ROOT, Cluster

#: Everything else is PostgreSQL's default, fsync and autovacuum included.
SETTINGS = {
    "max_connections": 600,
    "shared_buffers": "2GB",
    "max_wal_size": "8GB",
    "random_page_cost": 1.1,
    "jit": "off",
}


class Lab:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.admin = cluster.connect()
        self.versions = {"PostgreSQL": self.admin.info.parameter_status("server_version") or ""}
        self._installed: dict[Contender, Statements] = {}
        self._shared: dict[Fixture, Database] = {}
        self._numbers = itertools.count(1)

    def cpu_seconds(self) -> float:
        return machine.server_cpu_seconds(self.cluster.pid)

    def install(self, contender: Contender) -> None:
        """Makes the template of the contender's databases, fetching it first if need be."""
        if contender in self._installed:
            return
        offered = "SELECT FROM pg_available_extensions WHERE name = %s"
        if contender.extension and not self.admin.execute(offered, [contender.extension]).rowcount:
            raise peers.Unavailable(f"the server lacks the extension {contender.extension}")
        script = contender.script() if contender.script else ""
        program = contender.program() if contender.program else None
        if contender.version:
            self.versions[contender.name] = contender.version()
        if contender.on_redis:
            return

        template = self.cluster.create_database(contender.name, extension=False)
        pieces = statements.read("common", *contender.files)
        if program:
            printed = peers.run(*program, "install", cwd=ROOT, env=self.cluster.env(template))
            pieces |= statements.parse(printed)
        sql = Statements(pieces)
        with self.cluster.connect(template) as db:
            for step in filter(None, [script, sql["install"], sql["install_tally"]]):
                db.execute(step)
            if "version" in pieces:
                self.versions[contender.name] = db.execute(sql["version"]).fetchall()[0][0]
        self.admin.execute(SQL("ALTER DATABASE {} IS_TEMPLATE true").format(Identifier(template)))
        self._installed[contender] = sql

    @contextmanager
    def database(self, fixture: Fixture, census: bool = True) -> Iterator[Database]:
        """A filled database for one run. Afterwards it must hold exactly the expected jobs."""
        if fixture.shared:
            if fixture not in self._shared:
                self._shared[fixture] = self._create(fixture)
                self.admin.execute("CHECKPOINT")
            yield self._shared[fixture]
            return
        db = self._create(fixture)
        try:
            yield db
            if census:
                db.check_census()
        finally:
            self._drop(db)

    def release_shared(self, contender: Contender) -> None:
        """Drops a contender's shared databases, after the census that their runs put off."""
        mine = [self._shared.pop(key) for key in list(self._shared) if key.contender is contender]
        try:
            for db in mine:
                db.check_census()
        finally:
            for db in mine:
                self._drop(db)

    def _create(self, fixture: Fixture) -> Database:
        contender = fixture.contender
        name = f"run_{next(self._numbers)}"
        create = SQL("CREATE DATABASE {} TEMPLATE {}")
        self.admin.execute(create.format(Identifier(name), Identifier(contender.name)))
        for setting, value in {**contender.settings, **fixture.settings}.items():
            alter = SQL("ALTER DATABASE {} SET {} = {}")
            self.admin.execute(alter.format(Identifier(name), SQL(setting), value))
        db = Database(self.cluster, name, fixture, self._installed[contender])
        try:
            db.fill()
        except BaseException:
            self._drop(db)
            raise
        return db

    def _drop(self, db: Database) -> None:
        # The checkpoint that comes with it leaves the next run no one else's pages to write.
        db.connection.close()
        self.cluster.drop_database(db.name)
