"""The program behind `make demo` does what it says."""

import subprocess
import sys

import pytest

from harness import ROOT


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_demo_finishes_every_job_once():
    demo = [sys.executable, "-m", "demo"]
    output = subprocess.check_output(demo, cwd=ROOT / "examples", text=True)
    assert "outlived its killed worker" in output
    assert "OK: 16,000 of 16,000 jobs finished exactly once, 0 lost, 0 repeated." in output
