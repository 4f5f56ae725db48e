"""Usage: python3 packaging/licenses.py MAJOR DIRECTORY

Writes into DIRECTORY the licences of all that is linked into the library for that PostgreSQL,
and into the program. It needs only cargo and Python's standard library.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent

Crate = dict[str, Any]  # One of the `packages` of `cargo metadata`.

LICENSE_FILE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)

PREFACE = """\
The {} contains code from the crates below, under the licences that follow each.
It also contains Rust's standard library, which is under MIT OR Apache-2.0.
"""

MIT = """\
Permission is hereby granted, free of charge, to any person obtaining a copy of this software and
associated documentation files (the "Software"), to deal in the Software without restriction,
including without limitation the rights to use, copy, modify, merge, publish, distribute,
sublicense, and/or sell copies of the Software, and to permit persons to whom the Software is
furnished to do so, subject to the following conditions:

The above copyright notice and this permission notice shall be included in all copies or
substantial portions of the Software.

THE SOFTWARE IS PROVIDED "AS IS", WITHOUT WARRANTY OF ANY KIND, EXPRESS OR IMPLIED, INCLUDING BUT
NOT LIMITED TO THE WARRANTIES OF MERCHANTABILITY, FITNESS FOR A PARTICULAR PURPOSE AND
NONINFRINGEMENT. IN NO EVENT SHALL THE AUTHORS OR COPYRIGHT HOLDERS BE LIABLE FOR ANY CLAIM,
DAMAGES OR OTHER LIABILITY, WHETHER IN AN ACTION OF CONTRACT, TORT OR OTHERWISE, ARISING FROM, OUT
OF OR IN CONNECTION WITH THE SOFTWARE OR THE USE OR OTHER DEALINGS IN THE SOFTWARE.
"""


def output_of(*command: str) -> str:
    return subprocess.check_output(command, cwd=ROOT, encoding="utf-8")


def linked_crates(*options: str) -> list[Crate]:
    """Our dependencies on this platform, less those that only run in the build."""
    build = ["--locked", *options]
    # Only `tree` resolves features as the build does, and only `metadata` says where the files are.
    tree = output_of("cargo", "tree", *build, "--edges=normal,no-proc-macro", "--prefix=none")
    _ourselves, *linked = re.findall(r"^(\S+) v(\S+)", tree, re.MULTILINE)
    host = output_of("rustc", "--print=host-tuple").strip()
    metadata = output_of(
        "cargo", "metadata", *build, "--format-version=1", f"--filter-platform={host}"
    )
    crates = {(c["name"], c["version"]): c for c in json.loads(metadata)["packages"]}
    return [crates[key] for key in sorted(set(linked))]


def license_texts(crate: Crate) -> dict[str, str]:
    """The crate's licence files, by name."""
    folder = Path(crate["manifest_path"]).parent
    entries = [entry for entry in folder.iterdir() if LICENSE_FILE.match(entry.name)]
    if crate["license_file"]:
        entries.append(folder / crate["license_file"])
    files = {file for entry in entries for file in [entry, *entry.rglob("*")] if file.is_file()}
    texts = {str(f.relative_to(folder)): f.read_text("utf-8", "replace") for f in sorted(files)}
    return texts or {"MIT (the crate has no licence file)": standard_text(crate, folder)}


def standard_text(crate: Crate, folder: Path) -> str:
    """The MIT licence, under the notices in the crate's source or else the names of its authors."""
    notices = {
        notice.strip()
        for source in folder.glob("src/lib.rs")
        for notice in re.findall(r"^//.*?(Copyright .*)", source.read_text("utf-8"), re.MULTILINE)
    } or {f"Copyright {author}" for author in crate["authors"]}
    if "MIT" not in (crate["license"] or "").split(" OR ") or not notices:
        sys.exit(f"{crate['name']} has no licence file, and we cannot make one: {crate['license']}")
    return "\n".join([*sorted(notices), "", MIT])


def section(crate: Crate) -> str:
    title = f"{crate['name']} {crate['version']}: {crate['license'] or 'see below'}"
    heading = "\n".join(filter(None, ["=" * 100, title, crate["repository"]]))
    texts = [f"--- {name} ---\n\n{text.rstrip()}\n" for name, text in license_texts(crate).items()]
    return "\n".join([f"{heading}\n", *texts])


def write(major: str, directory: Path) -> None:
    library = linked_crates("--no-default-features", f"--features=pg{major}")
    program = linked_crates("--manifest-path=cli/Cargo.toml")
    for name, subject, crates in [
        ("THIRD-PARTY-LICENSES", "library queue_ext.so", library),
        ("THIRD-PARTY-LICENSES-program", "program queue-ext", program),
    ]:
        text = "\n".join([PREFACE.format(subject), *map(section, crates)])
        (directory / name).write_text(text, "utf-8")
    # Cargo does not know the crates inside the standard library, but the compiler lists them.
    sysroot = Path(output_of("rustc", "--print=sysroot").strip())
    notices = sysroot / "share/doc/rust/COPYRIGHT-library.html"
    if notices.exists():
        shutil.copyfile(notices, directory / "THIRD-PARTY-LICENSES-rust.html")
    else:
        print(f"Leaving out the standard library's notices: there is no {notices}", file=sys.stderr)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [version, target]:
            write(version, Path(target))
        case _:
            sys.exit(__doc__)
