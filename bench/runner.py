"""Runs scenarios: their cases in turn, again and again. Each result is saved at once."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from bench import machine, plots, tables
from bench.contenders import AS_PGMQ, QUEUE_EXT
from bench.lab import SETTINGS, Lab
from bench.model import Case, Plan, Run, Scenario
from bench.peers import Unavailable
from bench.results import MOST_STOLEN, RESULTS, Result
from harness import Cluster

#: For each of a case's repeated runs.
TRIES = 2


@dataclass(frozen=True)
class Task:
    """A scenario, cut down to the cases and repeats that were asked for."""

    scenario: Scenario
    cases: Sequence[Case]
    repeats: int

    @property
    def seconds(self) -> float:
        return sum(case.setup_seconds + self.repeats * case.seconds for case in self.cases)


def clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def run(tasks: Sequence[Task], plan: Plan, command_for: Callable[[Scenario], str]) -> bool:
    """Returns whether every run passed its checks. A missed target is a figure, not a failure."""
    with_us = any(case.contender in (QUEUE_EXT, AS_PGMQ) for task in tasks for case in task.cases)
    failed, short = [], []
    with Cluster(preload=with_us, settings=SETTINGS, durable=True) as cluster:
        lab = Lab(cluster)
        for place, task in enumerate(tasks):
            scenario, started = task.scenario, time.monotonic()
            left = clock(sum(later.seconds for later in tasks[place:]))
            print(f"\n## {scenario.name}: {scenario.title}", flush=True)
            _progress(f"scenario {place + 1} of {len(tasks)}, about {left} left in all")
            now = time.strftime("%Y-%m-%dT%H%M%S", time.gmtime())
            result = Result(
                scenario.name, plan.mode, now, command_for(scenario), machine.describe(), SETTINGS
            )
            result.workload = scenario.workload(plan) if scenario.workload else ""
            _measure(lab, task, result)
            result.save()
            if result.runs:
                result.path.with_suffix(".svg").write_text(plots.plot(scenario.title, result))
            _progress(f"took {clock(time.monotonic() - started)}")
            print(f"\n{tables.render(scenario, result)}", flush=True)

            failed += [f"{scenario.name}: {case}" for case in result.failures]
            for verdict in (target.judge(result.medians()) for target in scenario.targets):
                if verdict.value is not None and not verdict.met:
                    value = tables.number(verdict.value)
                    short.append(
                        f"{scenario.name}: {verdict.text} is {value}, not {verdict.wanted}"
                    )

    print(f"\nData and plots are in {RESULTS / plan.mode}.")
    for heading, lines in [("Short of a target", short), ("Failed", failed)]:
        if lines:
            print(f"{heading}:", *lines, sep="\n  ")
    return not failed


def _measure(lab: Lab, task: Task, result: Result) -> None:
    cases = []
    for case in task.cases:
        try:
            lab.install(case.contender)
            cases.append(case)
        except Unavailable as reason:
            _progress(f"{case.name} is left out: {reason}")
    result.runs = {case.name: [] for case in cases}

    for repeat in range(task.repeats):
        # Each repeat starts one case further on, so that no case always follows the same one.
        shift = repeat % max(len(cases), 1)
        for case in cases[shift:] + cases[:shift]:
            if case.name not in result.failures:
                _progress(f"{repeat + 1}/{task.repeats} {case.name} ...", end="")
                with _noting_failure(result, [case]):
                    run = _run_undisturbed(lab, case, TRIES if task.repeats > 1 else 1)
                    result.runs[case.name].append(run)
                    metric, value = next(iter(run.metrics.items()))
                    _progress(f"{tables.number(value)} {tables.METRICS[metric]}")

    contenders = {case.contender.name: case.contender for case in cases}
    for contender in contenders.values():
        with _noting_failure(result, [case for case in cases if case.contender is contender]):
            lab.release_shared(contender)
    result.runs = {case: runs for case, runs in result.runs.items() if runs}
    result.versions = {
        name: version
        for name, version in lab.versions.items()
        if name == "PostgreSQL" or name in contenders
    }


def _run_undisturbed(lab: Lab, case: Case, tries: int) -> Run:
    """Only the host decides which run counts: the first that it left alone, or else the last."""
    stolen, started = machine.stolen_seconds(), time.monotonic()
    run = case.run(lab)
    run.stolen = (machine.stolen_seconds() - stolen) / (time.monotonic() - started)
    if run.stolen <= MOST_STOLEN or tries == 1:
        return run
    _progress(f"the host took {run.stolen:.0%}, again ...", end="")
    return _run_undisturbed(lab, case, tries - 1)


@contextmanager
def _noting_failure(result: Result, cases: Sequence[Case]) -> Iterator[None]:
    """A case that fails loses its figures, and the others go on."""
    try:
        yield
    except Unavailable as reason:
        _progress(f"left out: {reason}")
    except Exception as error:
        why = f"{type(error).__name__}: {error}"
        _progress(why)
        for case in cases:
            result.failures[case.name] = why
            result.runs[case.name] = []


def _progress(text: str, end: str = "\n") -> None:
    print(f"  {text}", end=end, file=sys.stderr, flush=True)
