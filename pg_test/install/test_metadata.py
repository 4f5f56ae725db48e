"""The version in META.json is the crates', and the files that it names exist."""

import json
import tomllib

from harness import ROOT


def test_meta_json_describes_this_version():
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    meta = json.loads((ROOT / "META.json").read_text())
    provided = meta["provides"]["queue_ext"]
    assert meta["version"] == provided["version"] == version
    assert tomllib.loads((ROOT / "cli/Cargo.toml").read_text())["package"]["version"] == version
    assert (ROOT / provided["file"]).is_file()
    assert (ROOT / provided["docfile"]).is_file()
