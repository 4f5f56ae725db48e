"""`make psql`: a throwaway server to play with. Arguments go to psql."""

import signal
import subprocess
import sys

from harness import Cluster


def main() -> int:
    # Ctrl-C is for psql. The other two must still remove the server.
    signal.signal(signal.SIGINT, lambda *_: None)
    for ending in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))

    # What is done to this server is the player's business, crashes included.
    with Cluster() as cluster, cluster.expecting("."):
        dbname = cluster.create_database("playground")
        print("This server and its data vanish when you leave psql. To list the API: \\df queue_*")
        print(f"For a second session: psql '{cluster.dsn(dbname)}'\n", flush=True)
        return subprocess.call([cluster.program("psql"), *sys.argv[1:]], env=cluster.env(dbname))


if __name__ == "__main__":
    sys.exit(main())
