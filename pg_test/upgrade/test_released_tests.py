"""A release's own tests, with its own harness and examples, pass against today's build."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

SUITES = ["contract", "regress", "security", "examples", "docs"]

#: For each release, those of its tests that must fail now, and why that breaks no promise: the
#: result was wrong and has been corrected, or the test reads private tables or lists the whole
#: surface. A name without its `[parameters]` stands for all of its cases.
EXCEPTIONS: dict[str, dict[str, str]] = {
    "0.1.0": {
        **dict.fromkeys(
            [
                "contract.test_bad_input"
                ".test_the_tables_above_know_every_function_and_required_argument",
                "contract.test_schema.test_the_api_and_nothing_else_goes_in_the_chosen_schema",
                "docs.test_docs.test_the_reference_has_every_signature_and_view",
                "regress.test_regress.test_script[plain-signatures]",
                "regress.test_regress.test_script[preload-signatures]",
            ],
            "lists every function, and there are more now",
        ),
        **dict.fromkeys(
            [
                "docs.test_docs.test_operating_has_every_health_check_and_server_setting",
                "regress.test_regress.test_server_settings",
            ],
            "lists every server setting, and there is one more now",
        ),
        **dict.fromkeys(
            [
                "security.test_rights.test_public_may_do_nothing",
                "security.test_rights.test_a_right_gives_its_part_of_the_api_until_it_is_revoked",
                "security.test_rights.test_default_privileges_open_nothing",
            ],
            "expects no grant on the private tables, which the database's owner may now read",
        ),
        **dict.fromkeys(
            [
                "contract.test_dependencies"
                ".test_cancellation_runs_through_a_long_chain_on_a_small_stack",
                "contract.test_sizes.test_the_largest_batches",
            ],
            "expects one commit to settle thousands of dependencies, which held up other queues",
        ),
    },
}


def run_tests(source, paths, report):
    """Returns what pytest said of each failure, and None for each test that passed."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    done = subprocess.run(
        [
            sys.executable,
            "-B",
            "-m",
            "pytest",
            "-pno:cacheprovider",
            f"--junitxml={report}",
            *paths,
        ],
        cwd=source,
        env=inherited | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    finished = [pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED]
    assert done.returncode in finished, done.stdout + done.stderr
    outcomes = {}
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{case.get('classname').removeprefix('pg_test.')}.{case.get('name')}"
        faults = [part.text or part.tag for part in case if part.tag in ("failure", "error")]
        if case.find("skipped") is None:
            outcomes[name] = outcomes.get(name) or "\n".join(faults) or None
    return outcomes


def surprises(outcomes, exceptions):
    """What is wrong with each test that fails unexcused, and with each needless exception."""
    found, excused = {}, set()
    for exception in exceptions:
        covered = [name for name in outcomes if exception in (name, name.partition("[")[0])]
        excused.update(covered)
        if not covered:
            found[exception] = "names no test"
        found |= {name: "no longer fails" for name in covered if not outcomes[name]}
    return found | {name: why for name, why in outcomes.items() if why and name not in excused}


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_releases_tests_pass(release, tmp_path):
    paths = [f"pg_test/{suite}" for suite in SUITES]
    outcomes = run_tests(release.source, paths, tmp_path / "report.xml")
    assert {name.partition(".")[0] for name in outcomes} == set(SUITES)
    found = surprises(outcomes, EXCEPTIONS[release.version])
    assert not found, "\n\n".join(f"{name}: {why}" for name, why in found.items())


def test_failures_and_needless_exceptions_are_noticed(tmp_path):
    (tmp_path / "test_old.py").write_text(
        "import pytest\n"
        "def test_passes(): pass\n"
        "def test_mended(): pass\n"
        "def test_fails(): assert False\n"
        "def test_cannot_start(missing_fixture): pass\n"
        "@pytest.mark.parametrize('n', [1, 2])\n"
        "def test_excused(n): assert False\n"
        "@pytest.mark.parametrize('n', [1, 2])\n"
        "def test_half_excused(n): assert False\n"
    )
    outcomes = run_tests(tmp_path, ["test_old.py"], tmp_path / "report.xml")
    exceptions = ["mended", "excused", "half_excused[1]", "misspelt"]
    found = surprises(outcomes, [f"test_old.test_{name}" for name in exceptions])
    wanted = ["mended", "misspelt", "fails", "cannot_start", "half_excused[2]"]
    assert list(found) == [f"test_old.test_{name}" for name in wanted]
