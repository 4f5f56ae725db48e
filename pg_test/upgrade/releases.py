"""The released versions, each built from its commit."""

import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import ROOT

#: Every release and its commit. A line here subjects today's version to all of these tests.
RELEASES = {
    "0.1.0": "829e8ef1a5ef3bc2ef1a72e69636d9431fc72450",
}

#: Today's version.
VERSION: str = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]


@dataclass(frozen=True)
class Release:
    version: str
    #: The tree of its commit.
    source: Path
    #: Its library, its SQL and its installer, as its tarball has them.
    files: Path


def build(version: str) -> Release:
    """Builds a release, unless that has been done. Skips the test if there is no history."""
    commit = RELEASES[version]
    if not (ROOT / ".git").exists():
        pytest.skip(f"{version} is built from the git history: run this in a clone")
    if _git("rev-parse", "--is-shallow-repository") == "true" and not _has(commit):
        pytest.skip(f"{version} is built from the git history: run `git fetch --unshallow`")
    command = [str(ROOT / "scripts/stage-release"), commit]
    home = Path(subprocess.check_output(command, text=True).strip())
    return Release(version, home / "source", home / "stage")


def _git(*args: str) -> str:
    return subprocess.check_output(["git", *args], cwd=ROOT, text=True).strip()


def _has(commit: str) -> bool:
    return subprocess.run(["git", "cat-file", "-e", commit], cwd=ROOT).returncode == 0
