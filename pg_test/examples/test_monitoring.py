"""monitoring/: the real exporter runs the queries, and promtool runs the alert rules."""

import re
import subprocess
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

from harness import ROOT, free_port, wait_until
from pg_test.examples.support import Program

MONITORING = ROOT / "monitoring"

JOBS_IN_EVERY_STATE = """
    SELECT queue_push_many('[1, 2, 3, 4]', queue => 'mail');
    SELECT queue_ack(receipt, '"sent"') FROM queue_claim('w', queue => 'mail');
    SELECT queue_fail(receipt, retry_in => '1 hour') FROM queue_claim('w', queue => 'mail');
    SELECT queue_fail(receipt, outcome => 'dead') FROM queue_claim('w', queue => 'mail');
    SELECT FROM queue_claim('w', queue => 'mail');
    SELECT queue_cancel(queue_push('5', queue => 'mail'));
    SELECT queue_push('6', queue => 'mail', run_at => now() - interval '1 hour');
    SELECT queue_push_many('[7, 8, 9]', queue => 'mail', group_key => 'g');
    SELECT queue_pause('mail');
"""


def promtool(*arguments, stdin=""):
    done = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def scrape(cluster, dbname, user):
    """The lines about queue_ext that the exporter serves."""
    port = free_port()

    def get():
        with suppress(ConnectionRefusedError), closing(HTTPConnection("127.0.0.1", port)) as http:
            http.request("GET", "/metrics")
            return http.getresponse().read().decode()

    with Program(
        cluster.env(dbname, user)
        | {"DATA_SOURCE_NAME": f"{cluster.dsn(dbname, user)} sslmode=disable"},
        "prometheus-postgres-exporter",
        f"--web.listen-address=127.0.0.1:{port}",
        f"--extend.query-path={MONITORING / 'queries.yml'}",
    ):
        page = wait_until(get, message="the exporter")
    assert "pg_exporter_last_scrape_error 0" in page
    return "".join(re.findall(r"^(?:# \w+ )?queue_ext_.*\n", page, re.MULTILINE))


def test_the_alert_rules_pass_their_unit_tests():
    promtool("check", "rules", MONITORING / "alerts.yml")
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))


def test_the_exporter_needs_only_the_watch_right(cluster, dbname, q):
    role = f"{dbname}_exporter"
    q.run(f"CREATE ROLE {role} LOGIN")
    q.grant(role, "watch")
    q.run(JOBS_IN_EVERY_STATE)

    page = scrape(cluster, dbname, role)
    promtool("check", "metrics", stdin=page)
    alerted_on = re.findall(r"queue_ext_\w+", (MONITORING / "alerts.yml").read_text())
    assert alerted_on and [name for name in alerted_on if f"\n{name}{{" not in page] == []

    def samples(pattern):
        found = re.findall(rf"^queue_ext_{pattern}.* (\S+)$", page, re.MULTILINE)
        return {name: float(number) for name, number in found}

    gauges = samples(rf'queue_(\w+){{datname="{dbname}",queue="mail"')
    assert 3600 <= gauges.pop("oldest_ready_age_seconds") < 3900
    ones = ["scheduled", "running", "done", "dead", "cancelled", "paused"]
    assert gauges == dict.fromkeys(ones, 1) | {"ready": 2, "blocked": 2}

    totals = {"pushed": 9, "claimed": 4, "done": 1, "retried": 1, "dead": 1}
    assert samples(r'jobs_(\w+)_total{.*queue="mail"') == (totals if cluster.preload else {})
    assert samples(r'health_ok{.*,name="(\w+)"')["preload"] == cluster.preload
