"""The figures that a scenario should reach, mostly as ratios between its own cases."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from bench.contenders import HAND_TUNED, JOB_QUEUES, QUEUE_EXT

#: By case, then by metric.
Medians = Mapping[str, Mapping[str, float]]

OURS = QUEUE_EXT.name
RIVALS = tuple(contender.name for contender in JOB_QUEUES)

_RELATIONS = {"≥": operator.ge, ">": operator.gt, "≤": operator.le, "<": operator.lt}


@dataclass(frozen=True)
class Verdict:
    text: str
    wanted: str
    #: None if a case that it needs did not run.
    value: float | None
    met: bool


@dataclass(frozen=True)
class Target:
    text: str
    #: A relation and a bound, such as "≥ 1.5".
    wanted: str
    value: Callable[[Medians], float]

    def judge(self, medians: Medians) -> Verdict:
        try:
            value = self.value(medians)
        except KeyError:
            return Verdict(self.text, self.wanted, None, False)
        relation, bound = self.wanted.split()
        return Verdict(self.text, self.wanted, value, _RELATIONS[relation](value, float(bound)))


def _divide(above: float, below: float) -> float:
    return above / below if below else math.inf


def figure(text: str, wanted: str, metric: str, case: str = OURS) -> Target:
    return Target(text, wanted, lambda medians: medians[case][metric])


def ratio(case: str, other: str, wanted: str, metric: str = "rate") -> Target:
    return ratio_to_best(case, [other], other, wanted, metric)


def ratio_to_best(
    case: str, others: Iterable[str], label: str, wanted: str, metric: str = "rate"
) -> Target:
    """`case` against the highest of the `others` that ran."""
    names = list(others)

    def value(medians: Medians) -> float:
        figures = [medians[name][metric] for name in names if name in medians]
        if not figures:
            raise KeyError(label)
        return _divide(medians[case][metric], max(figures))

    return Target(f"{case} ÷ {label}", wanted, value)


def best_to_best(
    cases: Iterable[str], others: Iterable[str], text: str, wanted: str, metric: str = "rate"
) -> Target:
    """The highest of the `cases` against the highest of the `others`. All must have run."""
    sides = list(cases), list(others)

    def value(medians: Medians) -> float:
        above, below = (max(medians[name][metric] for name in side) for side in sides)
        return _divide(above, below)

    return Target(text, wanted, value)


def over_time(text: str, wanted: str, late: str, early: str, case: str = OURS) -> Target:
    return Target(text, wanted, lambda medians: _divide(medians[case][late], medians[case][early]))


def leads(suffix: str = "") -> list[Target]:
    """What holds for every scenario: ahead of each job queue, and of hand-tuned SQL."""
    return [
        ratio_to_best(OURS + suffix, [name + suffix for name in RIVALS], "best job queue", "> 1"),
        ratio(OURS + suffix, HAND_TUNED.name + suffix, "> 1"),
    ]
