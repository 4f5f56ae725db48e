"""The harness fails whatever crashes a server or makes it panic, unless that was declared."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing, suppress

import psycopg
import pytest

from harness import ROOT, Cluster, Crashed, wait_until
from harness.crashes import CrashLog
from pg_test.faults.processes import LAUNCHER, come_back, is_alive

KILLED = "was terminated by signal 9:"


def signal_backend(cluster, number):
    with cluster.connect() as db:
        pid = db.info.backend_pid
        os.kill(pid, number)
        wait_until(lambda: not is_alive(db))
    # The connection can end before the postmaster has logged why.
    if number != signal.SIGTERM:
        wait_until(lambda: "terminating any other" in cluster.log().partition(f"(PID {pid})")[2])


def segfault(cluster):
    signal_backend(cluster, signal.SIGSEGV)


def internal_error(cluster, level="EXCEPTION", code="000"):
    with cluster.connect() as db, suppress(psycopg.InternalError):
        # The code is spelt in two parts, so that only the log's prefix can give it away.
        db.execute(f"DO $$ BEGIN RAISE {level} 'oops' USING ERRCODE = 'XX' || '{code}'; END $$")


def internal_warning(cluster):
    internal_error(cluster, "WARNING")


def corrupt_data(cluster):
    internal_error(cluster, code="001")


def postmaster_segfault(cluster):
    os.kill(cluster.pid, signal.SIGSEGV)
    wait_until(lambda: not cluster.running)


MISHAPS = {
    segfault: "LOG: .* was terminated by signal 11",
    internal_error: "XX000 .*ERROR: +oops",
    internal_warning: "XX000 .*WARNING: +oops",
    corrupt_data: "XX001 .*ERROR: +oops",
    postmaster_segfault: r"postmaster \(PID \d+\) was terminated by signal 11",
}

each_mishap = pytest.mark.parametrize("mishap", MISHAPS, ids=lambda mishap: mishap.__name__)


@each_mishap
def test_a_tests_own_server_raises_when_it_is_closed(mishap):
    with pytest.raises(Crashed, match=MISHAPS[mishap]), Cluster() as cluster:
        mishap(cluster)
    assert not cluster.running
    assert not cluster.dir.exists()


@each_mishap
def test_a_declared_kill_excuses_nothing_else(mishap):
    with (
        pytest.raises(Crashed, match=MISHAPS[mishap]),
        Cluster() as cluster,
        cluster.expecting(KILLED),
    ):
        mishap(cluster)


def test_a_declaration_holds_for_its_block_alone():
    with Cluster() as cluster:
        with cluster.expecting(KILLED):
            signal_backend(cluster, signal.SIGKILL)
        come_back(cluster)
        cluster.check()

        signal_backend(cluster, signal.SIGKILL)
        with pytest.raises(Crashed, match=KILLED):
            cluster.check()


def test_the_ordinary_exits_in_a_talkative_log_are_no_crashes():
    settings = {"log_min_messages": "debug2", "log_error_verbosity": "verbose"}
    with Cluster(settings=settings) as cluster:
        signal_backend(cluster, signal.SIGTERM)
        for code in (0, 1):
            wait_until(lambda code=code: f"exited with exit code {code}" in cluster.log())
        cluster.check()

        segfault(cluster)
        with pytest.raises(Crashed, match="signal 11"):
            cluster.check()


def test_a_restart_hides_nothing():
    with pytest.raises(Crashed, match="signal 11"), Cluster() as cluster:
        postmaster_segfault(cluster)
        cluster.start()


def test_a_crash_is_reported_though_the_test_has_failed_already():
    with pytest.raises(Crashed, match="signal 11"), Cluster() as cluster:
        segfault(cluster)
        raise LookupError
    assert not cluster.dir.exists()


def test_a_standby_is_checked_with_its_primary():
    with pytest.raises(Crashed, match="signal 11"), Cluster() as primary:
        segfault(standby := primary.standby())
    assert not primary.dir.exists()
    assert not standby.dir.exists()


def test_a_crash_during_the_shutdown_counts():
    with pytest.raises(Crashed, match="signal 11"), closing(Cluster()) as cluster:
        cluster.start()
        with cluster.client("postgres") as q:
            [pid] = wait_until(
                lambda: q.column(f"SELECT pid FROM pg_stat_activity WHERE {LAUNCHER}")
            )
        # Stopped, it holds the shutdown up until it is struck.
        os.kill(pid, signal.SIGSTOP)

        def strike():
            try:
                wait_until(lambda: "received fast shutdown request" in cluster.log())
                os.kill(pid, signal.SIGSEGV)
            finally:
                os.kill(pid, signal.SIGCONT)

        q.background.submit(strike)


#: Runs under the suites' own conftest.py. The test with the crash is blamed at its teardown.
INNER_SUITE = """
import pytest

from harness import Cluster
from pg_test.faults.test_crash_check import internal_error, segfault

pytestmark = pytest.mark.preload_only

def test_before(db): db.execute("SELECT")
def test_segfault(cluster): segfault(cluster)
def test_between(db): db.execute("SELECT")
def test_segfault_with_a_database(cluster, db): segfault(cluster)
def test_internal_error(cluster): internal_error(cluster)

def test_server_that_is_left_open(cluster, own):
    internal_error(own)

def test_after(db, own): db.execute("SELECT")
def test_last(cluster, crash_at_the_end): pass

@pytest.fixture(scope="module")
def own():
    with Cluster() as cluster:
        yield cluster

@pytest.fixture(scope="session")
def crash_at_the_end(cluster):
    yield
    segfault(cluster)
"""


def test_on_a_shared_server_the_test_that_was_running_is_blamed_and_no_other(tmp_path):
    shutil.copy(ROOT / "pg_test/conftest.py", tmp_path)
    (tmp_path / "test_inner.py").write_text(INNER_SUITE)
    command = [sys.executable, "-m", "pytest", "-c", ROOT / "pyproject.toml", "-vv"]
    command += [f"--rootdir={tmp_path}", "--tb=no", tmp_path]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == pytest.ExitCode.TESTS_FAILED, done.stdout + done.stderr
    blamed = re.findall(r"^(?:ERROR|FAILED) \S+::(\w+)\S* - ([\w.]+)", done.stdout, re.MULTILINE)
    assert blamed == [
        (name, "harness.crashes.Crashed")
        for name in [
            "test_segfault",
            "test_segfault_with_a_database",
            "test_internal_error",
            "test_server_that_is_left_open",
            "test_last",
        ]
    ], done.stdout


NO_SPACE = "[7] 53100 client backend: PANIC:  could not write: No space left on device"
ABORT = "[1] 00000 postmaster: LOG:  server process (PID 7) was terminated by signal 6: Aborted"
WORKER_EXIT = '[1] 00000 postmaster: LOG:  background worker "w" (PID 7) exited with exit code 1'
RESET = "[1] 00000 postmaster: LOG:  terminating any other active server processes"

LOGS = {
    "a declared PANIC and its consequences": ([NO_SPACE, ABORT, RESET], True),
    "a worker that is told to leave": ([WORKER_EXIT], True),
    "another PANIC": (["[7] 58030 checkpointer: PANIC:  could not fsync"], False),
    "an abort without a PANIC": ([ABORT], False),
    "the abort of another process": ([NO_SPACE, ABORT.replace("PID 7", "PID 8")], False),
    "a segfault after a PANIC": ([NO_SPACE, ABORT.replace("signal 6", "signal 11")], False),
    "a bad exit code": ([WORKER_EXIT + "01"], False),
    "a reset without a cause": ([NO_SPACE, ABORT, RESET, WORKER_EXIT, RESET], False),
    "a failed assertion": (['TRAP: failed Assert("false"), File: "a.c", Line: 1'], False),
    "a Rust panic": (["thread '<unnamed>' panicked at src/lib.rs:1:1:"], False),
}


@pytest.mark.parametrize("case", LOGS)
def test_while_a_full_disk_is_expected(tmp_path, case):
    lines, passes = LOGS[case]
    crashes = CrashLog(tmp_path / "log")
    with crashes.expecting("PANIC: .*No space left"):
        (tmp_path / "log").write_text("".join(f"{line}\n" for line in lines))
    if not passes:
        with pytest.raises(Crashed):
            crashes.check()
    crashes.check()
