"""Finds crashes and panics in a server's log."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

#: The checks below read the process and the SQLSTATE from this.
LOG_LINE_PREFIX = "%m [%p] %e %b: "

#: pgrx turns a Rust panic into an error with the SQLSTATE XX000, which the process survives.
#: XX001 and XX002 say that a table or an index is corrupt, or was read past its end.
PANIC = re.compile(r"PANIC: |TRAP: |XX00[012]|panicked at")
DEATH = re.compile(r"\(PID (\d+)\) (?:was terminated by signal|exited with)")
#: Ordinary exits are logged only for debugging, but for that of a worker that was told to leave.
ORDINARY_EXIT = re.compile(r'(?:DEBUG: .* exit code [01]|background worker ".*" .* exit code 1)$')
RESET = "terminating any other active server processes"
SERVER_PANIC = re.compile(r"\[(\d+)\] .*PANIC: ")


class Crashed(Exception):
    """A server process crashed or panicked, and nobody had said that it would."""


class CrashLog:
    """Reads a log as it grows, and reports each unexpected line once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._expected: list[str] = []
        self._found: list[str] = []
        #: Processes that have logged a PANIC, and so are about to abort.
        self._aborting: set[str] = set()
        self._reset_is_explained = False

    @contextmanager
    def expecting(self, *patterns: str) -> Iterator[None]:
        """Excuses the lines, logged during the block, in which one of the patterns is found."""
        self._read()
        before, self._expected = self._expected, [*self._expected, *patterns]
        try:
            yield
        finally:
            self._read()
            self._expected = before

    def check(self) -> None:
        self._read()
        found, self._found = self._found, []
        if found:
            more = [f"and {len(found) - 10} more"] if len(found) > 10 else []
            raise Crashed("\n".join(["the server crashed or panicked:", *found[:10], *more]))

    def _read(self) -> None:
        if not self._path.exists():
            return
        with self._path.open("rb") as log:
            log.seek(self._offset)
            whole_lines, newline, _ = log.read().rpartition(b"\n")
        self._offset += len(whole_lines) + len(newline)
        lines = whole_lines.decode(errors="replace").split("\n")
        for number, line in enumerate(lines):
            if self._is_bad(line) and not any(re.search(known, line) for known in self._expected):
                # The next line tends to name the statement.
                self._found.append("\n  ".join(text[:500] for text in lines[number : number + 2]))

    def _is_bad(self, line: str) -> bool:
        """A consequence is not counted beside its cause, so only the cause has to be expected."""
        if PANIC.search(line):
            self._aborting.update(SERVER_PANIC.findall(line))
            return True
        if (death := DEATH.search(line)) and not ORDINARY_EXIT.search(line):
            self._reset_is_explained = "postmaster (PID" not in line
            aborted = death[1] in self._aborting and "by signal 6:" in line
            self._aborting.discard(death[1])
            return not aborted
        if RESET in line:
            explained, self._reset_is_explained = self._reset_is_explained, False
            return not explained
        return False
