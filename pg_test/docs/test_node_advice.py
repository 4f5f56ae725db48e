"""What docs/clients.md says of postgres.js and Prisma is what the versions that it names do."""

import json
import os
import shutil
import subprocess

import pytest

from harness import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.plain_only, pytest.mark.timeout(900)]

PROGRAMS = ROOT / "pg_test/docs/node"


def node_version():
    if not (shutil.which("node") and shutil.which("npm")):
        return []
    version = subprocess.check_output(["node", "--version"], text=True)
    return [int(part) for part in version.removeprefix("v").split(".")[:2]]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    if node_version() < [20, 19]:
        pytest.skip("Prisma needs Node.js 20.19 or later, and npm")
    folder = shutil.copytree(PROGRAMS, tmp_path_factory.mktemp("node") / "project")
    install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(install, cwd=folder, check=True)
    # Prisma would otherwise look for updates, and download an engine that only migrations use.
    offline = {"CHECKPOINT_DISABLE": "1", "PRISMA_SCHEMA_ENGINE_BINARY": shutil.which("false")}
    generate = [folder / "node_modules/.bin/prisma", "generate"]
    subprocess.run(generate, cwd=folder, env=os.environ | offline, check=True)
    return folder


@pytest.fixture
def node(project, cluster, dbname):
    return lambda *words: json.loads(
        subprocess.check_output(["node", *words], cwd=project, env=cluster.env(dbname))
    )


def test_the_manual_names_these_versions():
    pinned = json.loads((PROGRAMS / "package.json").read_text())["dependencies"]
    manual = (ROOT / "docs/clients.md").read_text()
    assert f"postgres.js {pinned['postgres']}" in manual
    assert f"Prisma {pinned['prisma']}" in manual


@pytest.mark.parametrize("text", ['{"a":1}', "[1,2]", "[]", '"word"', "5", "null"])
def test_postgres_js(node, text):
    payload = json.loads(text)
    assert node("postgres.js", text) == {
        "stringify": text,
        "::jsonb": text,
        "::text::jsonb": payload,
        "sql.json": "error 22004" if payload is None else payload,
    }


def test_prisma(node, q):
    outcomes = node("prisma.js")
    for unreadable in ["void", "interval"]:
        assert f"Failed to deserialize column of type '{unreadable}'" in outcomes.pop(unreadable)
    assert outcomes == {"$executeRaw": "ok", "void::text": "ok", "interval::text": "ok"}
    paused = q.run("SELECT queue FROM queue_settings WHERE paused ORDER BY queue")
    assert paused == [("cast",), ("executed",), ("queried",)]
