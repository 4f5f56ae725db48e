"""What a pooler asks of the examples, beyond their own tests, which all run through one too."""

import re

import pytest

from harness import ROOT, wait_until
from pg_test.examples.support import EXAMPLES, Program, small_pool, wait_for_drain

pytestmark = pytest.mark.preload_only

# `reverse_dns.py resolve`, with a look-up that needs no network.
RESOLVER = """
import runpy, socket
socket.getnameinfo = lambda address, _: (f"host-{address[0]}", "0")
runpy.run_path("reverse_dns.py", run_name="__main__")
"""

WAITING = "SELECT FROM pg_stat_activity WHERE datname = %s AND wait_event_type = 'Extension'"


def test_a_caller_that_waits_leaves_the_resolver_a_turn_on_the_only_connection(q, cluster, dbname):
    with small_pool(cluster, size=1) as pooler:
        env = pooler.env(dbname)
        with Program(env, "python", "reverse_dns.py", "ask", "192.0.2.1") as asking:
            wait_until(lambda: q.run(WAITING, dbname), message="the caller to wait")
            q.push_many([f"192.0.2.{n}" for n in range(2, 100)], queue="dns", priority=-1)
            with Program(env, "python", "-c", RESOLVER, "resolve"):
                assert asking.finish() == "host-192.0.2.1\n"
    assert q.count("done") == 99


@pytest.mark.slow
def test_more_workers_than_connections(q, cluster, dbname):
    q.push_many([{"name": n} for n in range(60)], queue="greetings")
    with (
        small_pool(cluster, size=1) as pooler,
        Program(pooler.env(dbname), "python", "worker.py") as first,
        Program(pooler.env(dbname), "python", "worker.py") as second,
    ):
        wait_for_drain(q)
        assert first.output() == second.output() == ""
    assert q.run("SELECT DISTINCT state, attempt FROM queue_jobs") == [("done", 1)]


def test_no_connection_in_the_examples_or_the_manual_prepares_statements():
    """Also those that run too few statements here to reach psycopg's threshold."""
    files = [*EXAMPLES.rglob("*.py"), *ROOT.glob("docs/*.md"), ROOT / "README.md"]
    calls = [
        (file.name, call)
        for file in files
        for call in re.findall(r"psycopg\.connect\([^)]*\)", file.read_text())
    ]
    assert calls and [each for each in calls if "prepare_threshold=None" not in each[1]] == []
