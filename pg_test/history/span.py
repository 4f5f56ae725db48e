"""Stretches of time, which is all that a client knows about when something happened."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

#: The server rounds times to microseconds, and Python to a float.
SLACK = 0.0001


class Span(NamedTuple):
    start: float
    end: float

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end

    def without(self, holes: Iterable["Span"]) -> Iterator["Span"]:
        start = self.start
        for hole in sorted(holes):
            if start < min(hole.start, self.end):
                yield Span(start, min(hole.start, self.end))
            start = max(start, hole.end)
        if start < self.end:
            yield Span(start, self.end)


NEVER = Span(math.inf, math.inf)
