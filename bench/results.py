"""A scenario's measurements as they are kept: one JSON file for each time it ran."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.model import Run
from bench.statements import HERE
from bench.targets import Medians

RESULTS = HERE / "results"

#: A run of which the host took a larger share says more about the host than about the contender.
MOST_STOLEN = 0.05


@dataclass
class Result:
    scenario: str
    mode: str
    #: In UTC, as 2030-01-31T235959.
    started: str
    command: str
    hardware: str
    settings: dict[str, object]
    versions: dict[str, str] = field(default_factory=dict)
    #: By case.
    runs: dict[str, list[Run]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    #: See `Scenario.workload`.
    workload: str = ""
    #: The commands of older results that `newest` took cases from.
    other_commands: list[str] = field(default_factory=list)

    @property
    def path(self) -> Path:
        return RESULTS / self.mode / f"{self.scenario}-{self.started}.json"

    @property
    def _conditions(self) -> tuple[object, ...]:
        return self.workload, self.hardware, self.settings, self.versions.get("PostgreSQL")

    @property
    def is_disturbed(self) -> bool:
        """Whether most runs of some case were."""
        shares = (statistics.median(run.stolen for run in runs) for runs in self.runs.values())
        return max(shares, default=0) > MOST_STOLEN

    def values(self, case: str, metric: str) -> list[float]:
        return [run.metrics[metric] for run in self.runs[case]]

    def medians(self) -> Medians:
        """Errors are added up instead: one in any run counts."""
        return {
            case: {
                metric: sum(values) if metric == "errors" else statistics.median(values)
                for metric in runs[0].metrics
                for values in [self.values(case, metric)]
            }
            for case, runs in self.runs.items()
        }

    def complete_from(self, older: "Result") -> None:
        """Takes over the cases that this result lacks, if they ran under the same conditions."""
        known = {*self.runs, *self.failures}
        if not self.workload or older._conditions != self._conditions:
            return
        if {*older.runs, *older.failures} <= known:
            return
        self.runs |= {case: runs for case, runs in older.runs.items() if case not in known}
        self.failures |= {case: why for case, why in older.failures.items() if case not in known}
        self.versions = older.versions | self.versions
        self.other_commands.append(older.command)

    def save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(asdict(self), indent=1) + "\n")


def newest(scenario: str, modes: list[str]) -> Result | None:
    """The latest result in the first of these modes that has one, completed from older ones."""
    for mode in modes:
        if paths := sorted((RESULTS / mode).glob(f"{scenario}-*.json")):
            result = _load(paths.pop())
            for path in reversed(paths):
                result.complete_from(_load(path))
            return result
    return None


def _load(path: Path) -> Result:
    data = json.loads(path.read_text())
    runs = {case: [Run(**run) for run in runs] for case, runs in data["runs"].items()}
    return Result(**data | {"runs": runs})
