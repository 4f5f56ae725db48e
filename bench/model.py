"""What a scenario is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from bench.contenders import Contender
from bench.lab import Lab
from bench.targets import Target

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    """How much to measure: "full", "quick" or "smoke", and what the command line overrides."""

    mode: str
    given_seconds: float | None = None
    given_repeats: int | None = None
    given_rate: int | None = None

    def pick(self, full: T, quick: T, smoke: T) -> T:
        return {"full": full, "quick": quick, "smoke": smoke}[self.mode]

    def seconds(self, full: float = 5, quick: float = 2, smoke: float = 0.3) -> float:
        return self.given_seconds or self.pick(full, quick, smoke)

    def repeats(self, usual: int) -> int:
        return self.given_repeats or self.pick(usual, min(usual, 3), 1)

    def size(self, full: int, smoke: int) -> int:
        """A number of jobs, of which the quick mode takes a tenth."""
        return self.pick(full, max(full // 10, smoke), smoke)


@dataclass
class Run:
    """One measurement. The keys are those of `tables.METRICS`."""

    metrics: dict[str, float]
    #: Columns of equal length, one of them "seconds", if the run was watched over time.
    series: dict[str, list[float]] = field(default_factory=dict)
    #: The share of its time that the host of a virtual machine gave to others.
    stolen: float = 0


@dataclass(frozen=True)
class Case:
    """One row of a scenario's table."""

    name: str
    contender: Contender
    run: Callable[[Lab], Run]
    #: Estimates, on two cores, for each run and for loading a shared fixture.
    seconds: float
    setup_seconds: float = 0
    #: False for a case that is measured only when `--contenders` names it.
    by_default: bool = True


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str
    cases: Callable[[Plan], Sequence[Case]]
    targets: Sequence[Target] = ()
    repeats: int = 5
    #: False if it counts bytes or instructions, which a busy machine does not change.
    is_timed: bool = True
    #: Whether the quick mode runs it without being asked.
    in_quick: bool = False
    #: Names the work that a plan asks for. If given, `report` joins the cases of separate
    #: results that did the same work, so that a long scenario can be run in parts.
    workload: Callable[[Plan], str] | None = None
