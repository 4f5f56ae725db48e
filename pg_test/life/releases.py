"""Earlier versions of the extension's SQL, and a copy of the server to install them in.

A release needs nothing here. Its successor adds `sql/queue_ext--A--B.sql`, no later than its first
change to `sql/install`, and version A is what the repository held just before that commit.
"""

import shutil
import subprocess
from pathlib import Path

from harness import Cluster


def git(repo: Path, *args: str | Path) -> str:
    return subprocess.run(
        ["git", *args], cwd=repo, check=True, capture_output=True, text=True
    ).stdout


def upgrade_scripts(repo: Path) -> dict[str, Path]:
    """Each script by the version that it starts from."""
    return {path.name.split("--")[1]: path for path in sorted(repo.glob("sql/queue_ext--*--*.sql"))}


def released_script(repo: Path, upgrade: Path) -> str:
    added = git(repo, "log", "--diff-filter=A", "--format=%H", "--", upgrade).split()
    release = f"{added[-1]}^" if added else "HEAD"
    parts = git(repo, "ls-tree", "--name-only", release, "sql/install/").split()
    return "".join(git(repo, "show", f"{release}:{part}") for part in sorted(parts))


def install_scripts(cluster: Cluster, repo: Path, version: str) -> None:
    """Offers the repository's SQL as `version`, beside all earlier versions and their upgrades."""
    folder = Path(cluster.run("pg_config", "--sharedir").stdout.strip()) / "extension"
    assert folder.is_relative_to(cluster.bin_dir.parent), "this is not a copy of the server"
    current = "".join(part.read_text() for part in sorted(repo.glob("sql/install/*.sql")))
    (folder / f"queue_ext--{version}.sql").write_text(current)
    for earlier, upgrade in upgrade_scripts(repo).items():
        (folder / f"queue_ext--{earlier}.sql").write_text(released_script(repo, upgrade))
        shutil.copy(upgrade, folder)
