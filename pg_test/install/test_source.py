"""`make` and `make install` work from a fresh clone, which holds only what is committed."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT
from harness.system import default_major


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_make_install_from_a_clone(postgres, tmp_path, request):
    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), clone], check=True)

    # Dependencies that are compiled already save minutes; cargo rebuilds whatever differs.
    release = Path(f"target/pg{default_major()}/release")
    if (ROOT / release).exists():
        ours = shutil.ignore_patterns("*queue_ext*", "stage")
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
    postgres.assert_runs_jobs()


def test_make_install_says_when_there_is_no_pg_config(tmp_path):
    install = ["make", "install", f"PG_CONFIG={tmp_path}/pg_config"]
    done = subprocess.run(install, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode != 0
    assert f"There is no {tmp_path}/pg_config" in done.stderr
