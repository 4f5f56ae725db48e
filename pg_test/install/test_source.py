"""`make` and `make install` work from a fresh clone, which holds only what is committed."""

import os
import shutil
import subprocess

import pytest

from harness import ROOT
from harness.system import default_major


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_make_install_from_a_clone(postgres, tmp_path, request):
    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), clone], check=True)

    # Dependencies that are compiled already save minutes; cargo rebuilds whatever differs.
    for release in [f"target/pg{default_major()}/release", "target/cli/release"]:
        if (ROOT / release).exists():
            ours = shutil.ignore_patterns("*queue[_-]ext*", "stage")
            shutil.copytree(ROOT / release, clone / release, ignore=ours)

    environment = {k: v for k, v in os.environ.items() if k != "CARGO_TARGET_DIR"}
    make = ["make", f"PG_CONFIG={postgres.pg_config}"]
    subprocess.run(make, cwd=clone, env=environment, check=True)
    assert postgres.files() == []

    # As under sudo: another PATH, another home, and no Rust in either.
    request.getfixturevalue("no_rust")
    environment |= {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    subprocess.run([*make, "install"], cwd=clone, env=environment, check=True)

    shutil.rmtree(clone)
    postgres.assert_runs_jobs(postgres.program)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_cargo_install_needs_no_postgresql(tmp_path):
    """It has only the program's own directory, and a pg_config that fails."""
    shutil.copytree(ROOT / "cli", tmp_path / "cli", ignore=shutil.ignore_patterns("target"))
    (tmp_path / "pg_config").symlink_to(shutil.which("false"))
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    install = ["cargo", "install", "--path=cli", "--locked", "--debug", "--root=."]
    subprocess.run(install, cwd=tmp_path, env=environment, check=True)
    subprocess.run([tmp_path / "bin/queue-ext", "work", "--help"], check=True)


def test_make_install_says_when_there_is_no_pg_config(tmp_path):
    install = ["make", "install", f"PG_CONFIG={tmp_path}/pg_config"]
    done = subprocess.run(install, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode != 0
    assert f"There is no {tmp_path}/pg_config" in done.stderr
