"""A server that takes TCP, passwords and TLS, for the tests of connecting."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from harness import Cluster, wait_until
from harness.system import give_to_server_user
from pg_test.program.certificates import issue

PASSWORD = "p@ss: w\\ord'"

ACCESS = """
    local     all  all        trust
    hostssl   all  certified  127.0.0.1/32  cert
    hostssl   all  only_tls   127.0.0.1/32  trust
    hostnossl all  only_plain 127.0.0.1/32  trust
    host      all  ann        127.0.0.1/32  scram-sha-256
    host      all  postgres   127.0.0.1/32  trust
"""


class SecureServer(Cluster):
    """It has the database `app`, and keeps the certificates and keys in its `dir`."""

    def __init__(self) -> None:
        super().__init__()
        issue(self.dir, "ca", "ca")
        issue(self.dir, "other_ca", "ca")
        issue(self.dir, "server", "unused.test", "ca", "subjectAltName=DNS:db.test,IP:127.0.0.1")
        issue(self.dir, "self_signed", "db.test")
        issue(self.dir, "bare", "db.test", "ca")
        issue(self.dir, "client", "certified", "ca")
        (self.dir / "hba.conf").write_text(ACCESS)
        give_to_server_user(self.dir)
        self.settings = {
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": f"{self.dir},/tmp",
            "hba_file": self.dir / "hba.conf",
            "ssl_ca_file": self.dir / "ca.crt",
            "log_connections": "on",
            **self.certificate("server"),
        }

    def start(self) -> None:
        super().start()
        with self.client(self.create_database("app")) as q:
            for role in ["certified", "only_tls", "only_plain", "ann"]:
                q.run(f"CREATE ROLE {role} LOGIN PASSWORD $${PASSWORD}$$")
                q.grant(role)

    def certificate(self, name: str) -> dict[str, object]:
        base = self.dir / name
        return {"ssl": "on", "ssl_cert_file": f"{base}.crt", "ssl_key_file": f"{base}.key"}

    @contextmanager
    def reconfigured(self, settings: dict[str, object]) -> Iterator[None]:
        usual = self.settings
        try:
            self._switch_to(usual | settings)
            yield
        finally:
            self._switch_to(usual)

    def _switch_to(self, settings: dict[str, object]) -> None:
        reloads = self.log().count("received SIGHUP")
        self.settings = settings
        self.reload()
        wait_until(lambda: self.log().count("received SIGHUP") > reloads)

    def last_login(self) -> str:
        """What the log says of it: the user, the database, the application and the use of TLS."""
        return self.log().rpartition("connection authorized: ")[2].splitlines()[0]


def bare_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("PG")}
