"""Reads the little of Markdown that the checks need: fenced blocks, headings and links."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
SHOWN_ROW = re.compile(r"^ *-- → (.*)$", re.MULTILINE)
LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    line: int
    sql: str

    @property
    def sqlstate(self) -> str:
        """What a line `-- ERROR 22023` announces, or else success."""
        announced = re.search(r"^ *-- ERROR (\w{5})", self.sql, re.MULTILINE)
        return announced[1] if announced else "00000"

    @property
    def shown_rows(self) -> list[str]:
        """What the lines `-- → a | b` say that the block prints."""
        return SHOWN_ROW.findall(self.sql)


def sql_blocks(text: str) -> list[Block]:
    return [
        Block(text.count("\n", 0, block.start()) + 1, block[2])
        for block in FENCED.finditer(text)
        if block[1] == "sql"
    ]


def anchors(text: str) -> set[str]:
    """The fragments that GitHub makes of the headings."""
    headings = re.findall(r"^#+ +(.+)", FENCED.sub("", text), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w\- ]", "", line.lower()).replace(" ", "-") for line in headings)
    return {f"{slug}-{n}" if n else slug for slug, times in slugs.items() for n in range(times)}


def broken_links(page: Path) -> list[str]:
    prose = re.sub(r"`[^`]*`", "", FENCED.sub("", page.read_text()))
    links = [inline or reference for inline, reference in LINK.findall(prose)]
    return [link for link in links if not _leads_somewhere(page, link)]


def _leads_somewhere(page: Path, link: str) -> bool:
    url = urlsplit(link)
    if url.scheme:
        return True
    target = page.parent / unquote(url.path) if url.path else page
    if url.fragment and target.suffix == ".md" and target.exists():
        return url.fragment in anchors(target.read_text())
    return target.exists()
