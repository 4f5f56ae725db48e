"""What a program is given, and what its exit and its output make of the job."""

import json
import subprocess

import pytest

from pg_test.program.support import await_state, sh

pytestmark = pytest.mark.preload_only


def test_the_job_is_on_standard_input_and_in_the_environment(q, work, folder):
    attack = "$(touch pwned); `touch pwned` ' \" é"
    q.queue = attack
    headers = {"trace-id": attack, "n": [1], "a=b": "left out", "": 0}
    job = q.push_job({"text": attack}, headers=headers, max_attempts=3)
    inherited = {"QUEUE_HEADER_OLD": "x", "PGPASSWORD": "secret", "KEPT": "yes"}
    script = 'cat >input; env -0 >environment; echo "$@" >arguments'
    work("--once", "-q", attack, *sh(script), "sh", "--once", "$HOME", env=inherited).finish()

    assert q.state(job) == "gone"
    assert json.loads((folder.path / "input").read_text()) == {"text": attack}
    assert folder.lines("arguments") == ["--once $HOME"]
    assert not (folder.path / "pwned").exists()
    text = (folder.path / "environment").read_text()
    seen = dict(entry.split("=", 1) for entry in text.split("\0")[:-1])
    assert seen["KEPT"] == "yes" and "secret" not in text
    assert json.loads(seen.pop("QUEUE_JOB_HEADERS")) == headers
    assert seen.pop("QUEUE_JOB_RECEIPT")
    assert {k: v for k, v in seen.items() if k.startswith(("QUEUE_JOB", "QUEUE_HEADER"))} == {
        "QUEUE_JOB_ID": str(job),
        "QUEUE_JOB_QUEUE": attack,
        "QUEUE_JOB_ATTEMPT": "1",
        "QUEUE_JOB_MAX_ATTEMPTS": "3",
        "QUEUE_HEADER_TRACE_ID": attack,
        "QUEUE_HEADER_N": "[1]",
    }


def test_numbers_pass_exactly_both_ways(q, work):
    numbers = f"[1.10, 0.1000000000000000000001, {10**400}, {'[' * 500}{']' * 500}]"
    job = q.value("SELECT queue_push(%s)", numbers)
    work("--once", "--result", "--", "cat").finish()
    assert q.value("SELECT result::text FROM queue_result(%s)", job) == numbers


def run_scripts(q, work, scripts, *options):
    """Runs each script as a job that has one attempt, and returns their outcomes."""
    jobs = [q.push_job(headers={"script": script}, max_attempts=1) for script in scripts]
    work("--once", "-j4", *options, *sh('eval "$QUEUE_HEADER_SCRIPT"')).finish()
    return [q.outcome(job) for job in jobs]


def test_forms_of_result(q, work):
    scripts = ["echo 12", "echo hello", r"printf 'a\0b\377'", "true"]
    mended = "a\ufffdb\ufffd"
    for form, results in [
        ("auto", [12, "hello", mended, None]),
        ("text", ["12", "hello", mended, ""]),
    ]:
        outcomes = run_scripts(q, work, scripts, f"--result={form}")
        assert outcomes == [("done", result, None) for result in results]
    good, bad = run_scripts(q, work, scripts[:2], "--result=json")
    assert good == ("done", 12, None)
    assert bad[0] == "dead" and "not JSON" in bad[2]


def test_a_result_that_cannot_be_stored_fails_only_its_job(q, work):
    scripts = [
        "head -c 17000000 /dev/zero",
        # Small as text, but over the limit as jsonb.
        "echo [; yes 0, | head -n 1500000; echo 0]",
        r"""printf %s '"\u0000"'""",
        "echo 1",
    ]
    *bad, good = run_scripts(q, work, scripts, "--result")
    assert good == ("done", 1, None)
    for state, _, error in bad:
        assert state == "dead" and error.startswith("the result cannot be stored")


def test_the_error_is_the_end_of_standard_error(q, work):
    scripts = [
        "echo out; echo oops >&2; exit 3",
        r"printf 'a\0b\377' >&2; exit 1",
        "kill -9 $$",
        "kill 0",
        "seq 500000 >&2; exit 1",
    ]
    *errors, flood = [error for _, _, error in run_scripts(q, work, scripts)]
    assert errors == [
        "exit status 3: oops",
        "exit status 1: a\ufffdb\ufffd",
        "killed by signal 9",
        "killed by signal 15",
    ]
    assert flood.startswith("exit status 1: ") and flood.endswith("499999\n500000")


def test_output_is_passed_on(q, work):
    q.push()
    output = work("--once", *sh("echo to stdout; echo to stderr >&2")).finish()
    assert "to stdout\n" in output and "to stderr\n" in output


def test_exit_status_65_is_not_retried(q, work):
    q.configure("default", backoff="1 hour")
    again, never = q.push_many([64, 65])
    work("--once", *sh("read code; exit $code")).finish()
    assert q.states(again, never) == ["scheduled", "dead"]


@pytest.mark.parametrize("script", ["true", "head -c 1000000 /dev/zero; wc -c >size"])
def test_a_large_payload_need_not_be_read_or_read_first(q, work, script):
    job = q.push("x" * 3_000_000)
    work("--once", "--result", *sh(script)).finish()
    assert q.state(job) == "done"


def test_headers_that_do_not_fit_the_environment_fail_only_their_job(q, work):
    bad, good = q.push_job(headers={"a": "\x01" * 60_000}, max_attempts=1), q.push()
    work("--once", "--", "true").finish()
    assert q.states(bad, good) == ["dead", "gone"]
    assert "do not fit" in q.job(bad).error


def test_a_handler_can_checkpoint_and_await(q, work):
    job = q.push()
    script = """
        call() { echo "SELECT $1" | psql -XAt -v receipt="$QUEUE_JOB_RECEIPT"; }
        call "queue_checkpoint(:'receipt', 'first', '1')" >/dev/null
        call "value FROM queue_await(:'receipt', 'approval')"
    """
    work("--result", *sh(script))
    await_state(q, job, "blocked")
    q.signal(job, "approval", "granted")
    await_state(q, job, "done")
    assert (q.job(job).result, q.job(job).attempt) == ("granted", 1)
    assert q.checkpoints(job)["first"] == 1


def test_a_program_that_cannot_be_started_costs_no_attempt(q, work, folder):
    program = folder.path / "handler"
    program.write_text("#!/no/such/interpreter\n")
    program.chmod(0o755)
    jobs = q.push_many(20, max_attempts=1)
    assert "cannot run ./handler" in work("--once", "-j4", "./handler").finish(1)
    assert q.count("ready") == 20

    worker = work("-j4", "./handler").expect("one job at a time")
    program.with_name("new").write_text("#!/bin/sh\n")
    program.with_name("new").chmod(0o755)
    program.with_name("new").rename(program)
    for job in jobs:
        await_state(q, job, "gone")
    worker.expect("works again")


def test_a_log_that_nobody_reads_stops_no_other_job(q, work):
    q.push_job(headers={"script": "yes >&2"})
    others = [q.push_job(headers={"script": "sleep 0.1; false"}, max_attempts=1) for _ in range(3)]
    work("-j2", *sh('eval "$QUEUE_HEADER_SCRIPT"'), stderr=subprocess.PIPE)
    for job in others:
        await_state(q, job, "dead")
