"""A throwaway PgBouncer in transaction mode."""

import resource
import signal
from collections.abc import Mapping

from harness.cluster import Cluster
from harness.daemon import SUPERUSER, Daemon
from harness.system import give_to_server_user
from harness.waiting import wait_until


class PgBouncer(Daemon):
    """Pools connections to every database of `cluster`, for its superuser.

    Before 1.21 PgBouncer cannot pool prepared statements: connect with `prepare_threshold=None`.
    """

    quit_signal = signal.SIGKILL

    def __init__(
        self,
        cluster: Cluster,
        pool_size: int = 20,
        max_clients: int = 2500,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__()
        self.cluster = cluster
        self.settings = {
            "unix_socket_dir": self.dir,
            "listen_port": self.port,
            "listen_backlog": max_clients,
            "auth_type": "any",
            "pool_mode": "transaction",
            "default_pool_size": pool_size,
            "max_client_conn": max_clients,
            "ignore_startup_parameters": "extra_float_digits",
            "log_connections": 0,
            "log_disconnections": 0,
            **(settings or {}),
        }

    def start(self) -> None:
        if self.running:
            return
        # Thousands of clients need as many descriptors, in PgBouncer and in this process.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

        config = self.dir / "pgbouncer.ini"
        config.write_text(
            "[databases]\n"
            f"* = host={self.cluster.dir} port={self.cluster.port} user={SUPERUSER}\n"
            "[pgbouncer]\n"
            + "".join(f"{name} = {value}\n" for name, value in self.settings.items())
        )
        give_to_server_user(config)
        self._spawn("pgbouncer", config)
        wait_until(lambda: "process up" in self.log() or not self.running, message="PgBouncer")
        if not self.running:
            raise RuntimeError(f"PgBouncer did not start:\n{self.log()}")
