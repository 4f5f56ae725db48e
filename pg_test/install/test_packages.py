"""What `make package` writes installs and runs where there is no Rust and no checkout."""

import gzip
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT
from harness.system import default_major

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    subprocess.run(["make", "package"], cwd=ROOT, env=os.environ | {"DIST": directory}, check=True)
    return directory


@pytest.fixture
def deb(dist):
    [file] = dist.glob(f"postgresql-{default_major()}-queue-ext_*.deb")
    return file


@pytest.fixture
def program_deb(dist):
    [file] = dist.glob("queue-ext_*.deb")
    return file


@pytest.fixture
def installer(dist, tmp_path):
    [tarball] = dist.glob(f"queue_ext-*-pg{default_major()}-*.tar.gz")
    subprocess.run(["tar", "-xf", tarball, "-C", tmp_path], check=True)
    [script] = tmp_path.glob("*/install.sh")
    return script


def test_debian_packages_pass_lintian(deb, program_deb):
    subprocess.run(["lintian", "--fail-on=error,warning", deb, program_deb], check=True)


def test_the_program_is_a_package_of_its_own_that_needs_no_server(deb, program_deb):
    def ask(*arguments):
        return subprocess.check_output(["dpkg-deb", *arguments], text=True)

    assert ask("--field", deb, "Recommends") == "queue-ext\n"
    assert "/bin/" not in ask("--contents", deb)
    assert not re.search("postgresql|libpq", ask("--field", program_deb, "Depends"))


@pytest.mark.parametrize(
    ("package", "suffix", "crate"), [("deb", "", b"pgrx"), ("program_deb", "-program", b"rustls")]
)
def test_all_carry_the_licences_of_the_linked_crates(
    package, suffix, crate, installer, tmp_path, request
):
    deb = request.getfixturevalue(package)
    subprocess.run(["dpkg-deb", "--extract", deb, tmp_path / "deb"], check=True)
    [docs] = tmp_path.glob("deb/usr/share/doc/*")
    licences = (installer.parent / f"THIRD-PARTY-LICENSES{suffix}").read_bytes()
    assert b"\n%s " % crate in licences
    assert gzip.decompress((docs / "THIRD-PARTY-LICENSES.gz").read_bytes()) == licences
    assert "THIRD-PARTY-LICENSES.gz" in (docs / "copyright").read_text()


def test_debian_packages_run_jobs(deb, program_deb, postgres, no_rust, tmp_path):
    major = default_major()
    depends = subprocess.check_output(["dpkg-deb", "--field", deb, "Depends"], text=True)
    oldest = "15.1" if major == 15 else f"{major}.0"
    assert f"postgresql-{major} (>= {oldest})" in depends.split(", ")

    # The system's own PostgreSQL is left alone: Debian's two directories go into our copy.
    subprocess.run(["dpkg-deb", "--extract", deb, tmp_path], check=True)
    for packaged, option in [
        (Path(f"usr/lib/postgresql/{major}/lib"), "--pkglibdir"),
        (Path(f"usr/share/postgresql/{major}"), "--sharedir"),
    ]:
        shutil.copytree(tmp_path / packaged, postgres.directory(option), dirs_exist_ok=True)
    subprocess.run(["dpkg-deb", "--extract", program_deb, tmp_path], check=True)
    postgres.assert_runs_jobs(tmp_path / "usr/bin/queue-ext")


def test_tarball_runs_jobs(installer, postgres, no_rust):
    subprocess.run([installer, postgres.pg_config], check=True)
    postgres.assert_runs_jobs(postgres.program)


def test_installing_again_leaves_the_loaded_library_untouched(installer, postgres):
    library = postgres.directory("--pkglibdir") / "queue_ext.so"
    subprocess.run([installer, postgres.pg_config], check=True)
    with library.open("rb") as loaded:
        subprocess.run([installer, postgres.pg_config], check=True)
        assert os.fstat(loaded.fileno()).st_ino != library.stat().st_ino


def test_tarball_refuses_another_major_version(installer, postgres):
    (installer.parent / "PG_MAJOR").write_text("14\n")
    done = subprocess.run([installer, postgres.pg_config], capture_output=True, text=True)
    assert done.returncode == 1
    assert "built for PostgreSQL 14" in done.stderr
    assert postgres.files() == []
