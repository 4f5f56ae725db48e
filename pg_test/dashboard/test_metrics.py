"""`/metrics` has what postgres_exporter makes of `monitoring/queries.yml`."""

import re
import subprocess

import pytest

from harness import ROOT

pytestmark = pytest.mark.preload_only


def test_the_names_kinds_and_descriptions_are_the_exporters(ui):
    expected, prefix = [], None
    for line in (ROOT / "monitoring/queries.yml").read_text().splitlines():
        if family := re.fullmatch(r"(\w+):", line):
            prefix = family[1]
        elif metric := re.search(r"- (\w+): {usage: (GAUGE|COUNTER), description: (.*)}", line):
            name = f"{prefix}_{metric[1]}"
            expected += [f"# HELP {name} {metric[3]}", f"# TYPE {name} {metric[2].lower()}"]
    assert [it for it in ui.get("metrics").text.splitlines() if it.startswith("#")] == expected


def test_prometheus_reads_the_values_whatever_the_queue_is_called(ui, q, dbname):
    q.push_many(3, queue='a"b\\c\nd')
    text = ui.get("metrics").text
    labels = rf'{{datname="{dbname}",queue="a\"b\\c\nd"}}'
    assert f"queue_ext_queue_ready{labels} 3\n" in text
    assert f"queue_ext_jobs_pushed_total{labels} 3\n" in text
    assert f'queue_ext_health_ok{{datname="{dbname}",name="version"}} 1\n' in text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
