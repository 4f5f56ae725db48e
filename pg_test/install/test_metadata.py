"""The version in META.json is the crates', and the files that it names exist."""

import json
import tomllib

from harness import ROOT


def test_meta_json_describes_this_version():
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    meta = json.loads((ROOT / "META.json").read_text())
    assert meta["version"] == version
    assert tomllib.loads((ROOT / "cli/Cargo.toml").read_text())["package"]["version"] == version
    controls = {ROOT / "queue_ext.control", *ROOT.glob("sql/*/*.control")}
    assert {ROOT / provided["file"] for provided in meta["provides"].values()} == controls
    for provided in meta["provides"].values():
        assert provided["version"] == version
        assert (ROOT / provided["docfile"]).is_file()
