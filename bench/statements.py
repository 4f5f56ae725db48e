r"""Named pieces of SQL, read from the files in `sql/`.

A line `-- name: claim` starts a piece. `{claim}` in another piece, or in a pgbench script, stands
for its text; `{batch}` likewise stands for a value. `-- name: claim/waiting` replaces the plain
piece wherever the variant "waiting" is in force. `:payload` is a parameter bound by pgbench.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent


def parse(text: str) -> dict[str, str]:
    _, *parts = re.split(r"^-- name: (\S+)$", text, flags=re.MULTILINE)
    bodies = (re.sub(r"^--.*\n", "", body, flags=re.MULTILINE).strip() for body in parts[1::2])
    return dict(zip(parts[::2], bodies, strict=True))


def read(*names: str) -> dict[str, str]:
    """The pieces of these files, a later file's replacing an earlier one's."""
    return parse("\n".join(_without_header(HERE / "sql" / f"{name}.sql") for name in names))


def _without_header(path: Path) -> str:
    text = path.read_text()
    return text[text.index("-- name:") :]


@dataclass(frozen=True)
class Statements:
    pieces: Mapping[str, str]
    #: The first that has a piece of its own wins.
    variants: tuple[str, ...] = ()
    values: Mapping[str, object] = field(default_factory=dict)

    def using(self, *variants: str, **values: object) -> "Statements":
        return Statements(self.pieces, (*variants, *self.variants), {**self.values, **values})

    def __getitem__(self, name: str) -> str:
        if name in self.values:
            return str(self.values[name])
        # A queue's name and a batch of one are variants too, of the lowest rank.
        implied = [str(self.values.get("queue_name"))] + ["one"] * (self.values.get("batch") == 1)
        for key in [*(f"{name}/{variant}" for variant in [*self.variants, *implied]), name]:
            if key in self.pieces:
                return self.expand(self.pieces[key])
        raise LookupError(f"no statement or value named {name}")

    def expand(self, text: str) -> str:
        return re.sub(r"\{([a-z_]+)\}", lambda found: self[found[1]], text)
