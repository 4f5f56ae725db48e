"""packaging/licenses.py covers what is in the library and the program, and no tool of the build."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

from harness import ROOT
from harness.system import default_major, postgres_home
from pg_test.install.conftest import Installation

# Not imported, since `packaging` is also the name of a package that pytest uses.
LICENSES = runpy.run_path(str(ROOT / "packaging/licenses.py"))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("licenses")
    LICENSES["write"](str(default_major()), directory)
    return directory


@pytest.fixture(params=["library", "program"])
def subject(request):
    return request.param


@pytest.fixture
def sections(directory, subject):
    """The text for each crate, by a name such as `pgrx-0.18.1`."""
    name = "THIRD-PARTY-LICENSES" + {"library": "", "program": "-program"}[subject]
    _, *parts = (directory / name).read_text().split("=" * 100 + "\n")
    return {part.partition(":")[0].replace(" ", "-"): part for part in parts}


def test_every_crate_that_left_a_source_path_in_the_file_is_there(sections, subject):
    libraries = Installation(postgres_home(default_major())).directory("--pkglibdir")
    file, crate = {
        "library": (libraries / "queue_ext.so", "pgrx-"),
        "program": (Path(shutil.which("queue-ext")), "tokio-"),
    }[subject]
    found = re.findall(rb"registry/src/[^/\0]+/([\w.+-]+)/", file.read_bytes())
    traced = {name.decode() for name in found}
    assert any(name.startswith(crate) for name in traced)
    assert traced - sections.keys() == set()


def test_build_tools_and_macros_are_not(sections):
    names = {re.sub(r"-\d+\.\d+\.\d+.*", "", name) for name in sections}
    assert "serde_json" in names
    tools = {"bindgen", "cc", "clap_derive", "pgrx-macros", "serde_derive"}
    assert names & {"queue_ext", "queue-ext", *tools} == set()


def test_each_has_the_words_of_a_licence(sections):
    grant = re.compile(
        r"Permission is (hereby )?granted|Permission to use|Redistribution and use|Apache License"
    )
    assert [name for name, text in sections.items() if not grant.search(text)] == []


def test_a_crate_without_a_licence_file(tmp_path):
    crate = {
        "name": "bare",
        "manifest_path": tmp_path / "Cargo.toml",
        "license": "MIT OR Apache-2.0",
        "license_file": None,
        "authors": ["An author"],
    }
    [text] = LICENSES["license_texts"](crate).values()
    assert text.startswith("Copyright An author\n\nPermission is hereby granted")

    (tmp_path / "src").mkdir()
    (tmp_path / "src/lib.rs").write_text("//LICENSE Portions Copyright 2020 A firm\n")
    [text] = LICENSES["license_texts"](crate).values()
    assert text.startswith("Copyright 2020 A firm\n\nPermission is hereby granted")

    for other in ["BSD-3-Clause", "MIT AND Zlib", None]:
        with pytest.raises(SystemExit, match="bare has no licence file"):
            LICENSES["license_texts"](crate | {"license": other})
