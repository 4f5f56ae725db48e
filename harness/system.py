"""What the harness needs from the operating system: paths, ports and an unprivileged user."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def _setting(name: str) -> str:
    if name not in os.environ:
        raise RuntimeError(f"{name} is not set: run this through `make` or `scripts/run`")
    return os.environ[name]


def default_major() -> int:
    return int(_setting("PG"))


def postgres_home(major: int) -> Path:
    """Where `make build` put the private PostgreSQL of this major version."""
    return Path(_setting("QUEUE_EXT_HOME")) / f"pg{major}"


def copy_postgres(target: Path, with_extension: bool) -> Path:
    """Copies the private PostgreSQL, and returns the directory of the copy's programs."""
    home = postgres_home(default_major())
    from_conda = (home / "conda-meta").exists()
    if from_conda:
        # Its programs have their own path built in, which only micromamba can rewrite.
        clone = ["micromamba", "create", "--quiet", "--yes", "--offline", "--clone", str(home)]
        subprocess.run([*clone, "--prefix", str(target)], check=True)

    def copy_if_missing(source: str, destination: str) -> None:
        if not os.path.exists(destination):
            shutil.copy2(source, destination)

    unwanted = ["initdb-template*", "bitcode", *([] if with_extension else ["queue_ext*"])]
    shutil.copytree(
        home,
        target,
        symlinks=not from_conda,
        ignore=shutil.ignore_patterns(*unwanted),
        copy_function=copy_if_missing,
        ignore_dangling_symlinks=True,
        dirs_exist_ok=True,
    )
    return target / "bin"


def as_server_user() -> dict[str, Any]:
    """Arguments for `subprocess` that drop root, as whom PostgreSQL refuses to run."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def give_to_server_user(path: Path) -> None:
    """Makes the server's user the owner of `path` and all that is in it."""
    if owner := as_server_user():
        for entry in [*path.rglob("*"), path]:
            os.chown(entry, owner["user"], owner["group"], follow_symlinks=False)


def private_directory() -> Path:
    """A new directory that only we and the server's user can enter.

    Servers trust whoever reaches their socket, so this is their access control. It is not under
    $TMPDIR, which may be closed to that user or too long for a socket's path.
    """
    path = Path(tempfile.mkdtemp(prefix="queue_ext-", dir="/tmp"))
    give_to_server_user(path)
    return path


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
