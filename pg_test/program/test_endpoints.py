"""What `--url` sends, and what the reply makes of the job."""

import json
import socket
import ssl
import subprocess
from datetime import timedelta
from urllib.parse import unquote

import pytest

from harness import free_port, wait_until
from pg_test.program.certificates import issue
from pg_test.program.support import await_state
from pg_test.program.web import Web

pytestmark = pytest.mark.preload_only


def test_the_job_is_in_the_body_and_the_headers(q, work, web, folder):
    q.queue = "mail é\r\nX-Evil: 1"
    headers = {
        "trace_id": "abc",
        "Authorization": "stolen",
        "split": "a\r\nX-Evil: 1",
        "a: b\r\nX-Evil": "1",
        "name": "Zoë 😀",
    }
    job = q.push_job({"é": 1}, headers=headers, max_attempts=3)
    (folder.path / "headers").write_text("X-Token: t\n\n")
    url = web.url.replace("//", "//ann:p%40ss@") + "run?a=1"
    output = work("--once", "-q", q.queue, "--url", url, "-H", "X-A: 1", "-H", "@headers").finish()

    [request] = web.requests
    assert (request.path, request.body.decode()) == ("/run?a=1", '{"é": 1}')
    seen = {name.title(): value for name, value in request.headers.items()}
    assert json.loads(seen.pop("Queue-Job-Headers")) == headers
    assert unquote(seen.pop("Queue-Job-Queue")) == q.queue
    assert seen.pop("Queue-Job-Receipt") and seen.pop("User-Agent").startswith("queue-ext/")
    assert seen == {
        "Host": f"127.0.0.1:{web.server_port}",
        "Content-Type": "application/json",
        "Content-Length": "9",
        "Authorization": "Basic YW5uOnBAc3M=",
        "X-A": "1",
        "X-Token": "t",
        "Queue-Job-Id": str(job),
        "Queue-Job-Attempt": "1",
        "Queue-Job-Max-Attempts": "3",
        "Queue-Header-Trace-Id": "abc",
        "Queue-Header-Authorization": "stolen",
    }
    assert q.state(job) == "gone" and "p%40ss" not in output


def test_each_kind_of_reply(q, work, web):
    q.configure("default", backoff="1 hour")
    cases = [
        ({"status": 201, "body": '{"a": 1}'}, "done", None),
        ({"status": 500, "body": "oops"}, "scheduled", "HTTP 500 Internal Server Error: oops"),
        ({"status": 422, "body": "bad"}, "dead", "HTTP 422 Unprocessable Entity: bad"),
        ({"status": 307, "headers": {"Location": "/other"}}, "scheduled", "HTTP 307"),
        ({"status": 400, "body": "abc", "times": 1_000_000}, "scheduled", "HTTP 400 Bad Request"),
        ({"body": "x", "times": 17_000_000}, "scheduled", "the result cannot be stored"),
        ({"then": "drop"}, "scheduled", "no complete reply"),
        ({"then": "break", "body": "half"}, "scheduled", "no complete reply"),
    ]
    jobs = q.push_many([payload for payload, _, _ in cases])
    work("--once", "--result", "--url", web.url).finish()
    assert [request.path for request in web.requests] == ["/"] * len(cases)
    assert q.job(jobs[0]).result == {"a": 1}
    for job, (_, state, error) in zip(jobs, cases, strict=True):
        assert q.state(job) == state
        assert error is None or q.job(job).error.startswith(error)


def test_retry_after_is_honoured(q, work, web):
    job = q.push({"status": 429, "headers": {"Retry-After": "7200"}})
    before = q.now()
    work("--once", "--url", web.url).finish()
    assert before <= q.job(job).run_at - timedelta(hours=2) <= q.now()


def test_many_jobs_run_once_each_on_few_connections(q, work, web):
    jobs = q.push_many(1000)
    work("--once", "-j4", "--prefetch=50", "--url", web.url).finish()
    assert sorted(int(request.headers["Queue-Job-Id"]) for request in web.requests) == jobs
    assert len({request.client_port for request in web.requests}) < 100
    assert q.count() == 0


def test_a_cancel_hangs_up(q, work, web):
    job = q.push({"then": "hang"})
    work("--lease=1s", "--url", web.url)
    wait_until(lambda: web.requests)
    q.cancel(job)
    assert web.was_hung_up_on.wait(30)


def test_the_workers_timeout_fails_the_attempt(q, work, web):
    job = q.push({"then": "hang"}, max_attempts=1)
    work("--once", "--timeout=500ms", "--url", web.url).finish()
    assert q.outcome(job) == ("dead", None, "timed out after 500ms")


def test_an_endpoint_that_is_down_costs_no_attempt(q, work):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    jobs = q.push_many(30, max_attempts=1)
    assert "cannot connect" in work("--once", "-j8", "--url", url).finish(1)
    work("-j8", "--prefetch=8", "--url", url).expect("one job at a time")
    with Web(port):
        for job in jobs:
            await_state(q, job, "gone")


def test_a_proxy_whose_server_is_down_slows_the_worker(q, work, web):
    q.push_many([{"status": 502}] * 200, max_attempts=1)
    work("--url", web.url).expect("seems to be down").drain().finish()
    assert q.count("ready") > 150


def test_https_checks_the_certificate(q, work, folder):
    for ca in ["ca", "other"]:
        issue(folder.path, ca, ca)
    issue(folder.path, "web", "web", "ca", "subjectAltName=DNS:localhost")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder.path / "web.crt", folder.path / "web.key")
    job = q.push({"body": "x", "times": 2_000_000, "padding": "y" * 8_000_000}, max_attempts=1)
    with Web(tls=tls) as web:

        def run(host, ca, status):
            url = f"https://{host}:{web.server_port}/"
            return work("--once", "--url", url, env={"SSL_CERT_FILE": ca}).finish(status)

        assert "certificate" in run("localhost", "other.crt", 1)
        assert "certificate" in run("127.0.0.1", "ca.crt", 1)
        assert (web.requests, q.state(job)) == ([], "ready")
        run("localhost", "ca.crt", 0)
    assert q.state(job) == "gone"


def test_a_unix_socket(q, work, folder):
    job = q.push()
    with socket.create_server(str(folder.path / "socket"), family=socket.AF_UNIX) as listener:
        worker = work("--once", "--url", "http://app.test/run", "--unix-socket", "socket")
        listener.settimeout(30)
        with listener.accept()[0] as client:
            assert client.recv(4096).startswith(b"POST /run HTTP/1.1\r\nhost: app.test\r\n")
            client.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
            worker.finish()
    assert q.state(job) == "gone"


def test_php(q, work, folder):
    (folder.path / "job.php").write_text("""<?php
        $payload = json_decode(file_get_contents('php://input'), true);
        if (!isset($payload['name'])) { http_response_code(422); exit('no name'); }
        echo json_encode([$payload['name'], (int) $_SERVER['HTTP_QUEUE_JOB_ID']]);
    """)
    good, bad = q.push({"name": "Ann"}), q.push({})
    port = free_port()

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(["php", "-S", f"127.0.0.1:{port}"], cwd=folder.path) as php:
        try:
            wait_until(listens)
            work("--once", "--result", "--url", f"http://127.0.0.1:{port}/job.php").finish()
        finally:
            php.kill()
    assert q.outcome(good) == ("done", ["Ann", good], None)
    assert q.outcome(bad) == ("dead", None, "HTTP 422 Unprocessable Entity: no name")
