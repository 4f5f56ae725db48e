"""Faults of the disk. Neither touches the free space of the real one."""

import functools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from harness import Cluster
from harness.system import as_server_user
from pg_test.faults.processes import come_back, crash
from pg_test.history.load import Load

HEADROOM = 192 << 20

#: The WAL cannot grow. Recovery may then find no room either, and the postmaster gives up.
OUT_OF_SPACE = [
    r"PANIC: .*No space left on device",
    r"(startup process|postmaster) \(PID \d+\) exited with exit code 1$",
]

BIG_PUSH = """
    SELECT queue_push(to_jsonb(string_agg(md5(random()::text), '')), 'plain')
    FROM generate_series(1, 30000)
"""


@contextmanager
def _tmpfs(path: Path, size: int) -> Iterator[None]:
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", str(path)]
    subprocess.run(mount, check=True, capture_output=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


@functools.cache
def can_mount() -> bool:
    with (
        tempfile.TemporaryDirectory() as path,
        suppress(subprocess.CalledProcessError, FileNotFoundError),
        _tmpfs(Path(path), 4096),
    ):
        return True
    return False


@contextmanager
def _on_small_disk(cluster: Cluster) -> Iterator[None]:
    """Moves the data directory, WAL included, to a file system of its own, and back."""
    data, parked = cluster.data_dir, cluster.dir / "parked"
    cluster.stop()
    data.rename(parked)
    data.mkdir()
    size = sum(path.stat().st_size + 4096 for path in parked.rglob("*"))
    with _tmpfs(data, size + HEADROOM):
        subprocess.run(["cp", "-aT", parked, data], check=True)
        shutil.rmtree(parked)
        cluster.start()
        yield
        cluster.stop()
        subprocess.run(["cp", "-aT", data, parked], check=True)
    parked.replace(data)
    cluster.start()


def fill_disk(load: Load) -> None:
    """Tables cannot grow, which is an error, or the WAL cannot, which stops the server."""
    cluster = load.site.cluster
    with _on_small_disk(cluster), cluster.expecting(*OUT_OF_SPACE):
        load.advance(50)
        logged = len(cluster.log())
        ballast = cluster.data_dir / "ballast"
        with load.site.connect() as q, ballast.open("wb") as file:
            with suppress(OSError):
                for offset in range(0, 2 * HEADROOM, 1 << 16):
                    os.posix_fallocate(file.fileno(), offset, 1 << 16)
            # Our own pushes use up the room inside the tables, so that the clients' fail too.
            for _ in range(5):
                with suppress(psycopg.OperationalError), q.db.transaction(force_rollback=True):
                    for _ in range(HEADROOM >> 20):
                        q.run(BIG_PUSH)
        assert "No space left on device" in cluster.log()[logged:]
        ballast.unlink()
        come_back(cluster)
        load.advance(50)


def refuse_writes(load: Load) -> None:
    """A full disk where mounting is not allowed: the clients' backends may write no more bytes."""
    cluster = load.site.cluster
    with cluster.client("postgres") as q:
        pids = q.column("SELECT pid FROM pg_stat_activity WHERE application_name = 'history'")
    # They cannot write to the log either, so their PANIC shows only as an abort.
    with crash(cluster, *(rf"\(PID {pid}\) was terminated by signal 6:" for pid in pids)):
        for pid in pids:
            limit = ["prlimit", f"--pid={pid}", "--fsize=0", "--core=0"]
            subprocess.run(limit, capture_output=True, check=False, **as_server_user())
