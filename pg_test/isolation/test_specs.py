"""Runs each spec in specs/ under pg_isolation_regress, against its file in expected/."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Cluster
from harness.system import give_to_server_user

HERE = Path(__file__).parent
SPECS = sorted(path.stem for path in HERE.glob("specs/*.spec"))


@pytest.fixture(scope="module")
def spec_database(cluster: Cluster) -> Iterator[str]:
    name = cluster.create_database()
    with cluster.connect(name) as db:
        db.execute((HERE / "helpers.sql").read_bytes())
        # A step that waits where it should not fails the spec in seconds, and not in minutes.
        db.execute(f"ALTER DATABASE {name} SET lock_timeout = '20 s'")
        # The worker visits no template, so it cannot hold a row between two steps.
        db.execute(f"ALTER DATABASE {name} IS_TEMPLATE true")
    shutil.copytree(HERE, cluster.dir / name)
    give_to_server_user(cluster.dir / name)
    yield name
    with cluster.connect() as db:
        db.execute(f"ALTER DATABASE {name} IS_TEMPLATE false")
    cluster.drop_database(name)


@pytest.mark.parametrize("spec", SPECS)
def test_spec(cluster, spec_database, spec):
    folder = cluster.dir / spec_database
    run = cluster.run(
        "pg_isolation_regress",
        "--use-existing",
        f"--dbname={spec_database}",
        f"--bindir={cluster.bin_dir}",
        f"--inputdir={folder}",
        f"--outputdir={folder}",
        spec,
        check=False,
    )
    if run.returncode != 0:
        diffs = [path.read_text() for path in folder.glob("regression.diffs")]
        pytest.fail("".join([run.stdout, run.stderr, *diffs]), pytrace=False)
