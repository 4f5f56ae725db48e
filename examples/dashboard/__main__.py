"""`make ui`: the dashboard of a throwaway server, on which a made-up shop is at work.

Arguments go to `queue-ext ui`.
"""

import signal
import socket
import subprocess
import sys
from pathlib import Path

from dashboard.shop import open_shop
from harness import Cluster

USUAL_PORT = 8080


def listening_options() -> list[str]:
    """Takes any free port if the usual one is in use."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", USUAL_PORT))
        except OSError:
            return ["--listen", "127.0.0.1:0"]
    return []


def main() -> int:
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))

    options = sys.argv[1:]
    if not any(option.startswith("--listen") for option in options):
        options += listening_options()
    with Cluster() as cluster:
        dbname = cluster.create_database("shop")
        with cluster.connect(dbname) as db:
            db.execute(Path(__file__).with_name("set_up.sql").read_bytes())
        print("This server vanishes when you press Ctrl-C. Its history until now is made up.")
        print(f"For a look inside: psql '{cluster.dsn(dbname)}'", flush=True)
        with open_shop(cluster.dsn(dbname)):
            dashboard = subprocess.Popen(["queue-ext", "ui", *options], env=cluster.env(dbname))
            try:
                return dashboard.wait()
            finally:
                dashboard.terminate()
                dashboard.wait()


if __name__ == "__main__":
    sys.exit(main())
