"""Runs each script in sql/ through pg_regress, in a database of its own.

After a deliberate change, read the diff, then copy the file that the failure names to expected/.
"""

import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SCRIPTS = sorted(script.stem for script in (HERE / "sql").glob("*.sql"))
NEEDS_PRELOAD = "server_settings"


def regress(cluster, dbname, script, output):
    command = [
        cluster.program("pg_regress"),
        "--use-existing",
        f"--dbname={dbname}",
        f"--bindir={cluster.bin_dir}",
        f"--inputdir={HERE}",
        f"--outputdir={output}",
        script,
    ]
    run = subprocess.run(command, env=cluster.env(dbname), capture_output=True, text=True)
    if run.returncode != 0:
        diffs = "".join(path.read_text() for path in output.glob("*.diffs"))
        pytest.fail(f"{run.stdout}{run.stderr}{diffs}", pytrace=False)


@pytest.mark.parametrize("script", [script for script in SCRIPTS if script != NEEDS_PRELOAD])
def test_script(cluster, dbname, script, tmp_path):
    regress(cluster, dbname, script, tmp_path)


@pytest.mark.preload_only
def test_server_settings(cluster, dbname, tmp_path):
    regress(cluster, dbname, NEEDS_PRELOAD, tmp_path)
