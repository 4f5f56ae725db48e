"""Measures queue_ext beside the other queues. docs/benchmarks.md has the method."""

import argparse
import os
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from bench import contenders, report, runner
from bench.model import Plan, Scenario
from bench.runner import Task, clock
from bench.scenarios import SCENARIOS
from harness import ROOT


def names_among(known: Iterable[str]) -> Callable[[str], list[str]]:
    choices = list(known)

    def names(text: str) -> list[str]:
        given = choices if text == "all" else text.split(",")
        if unknown := [name for name in given if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(choices)}")
        return given

    return names


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("action", nargs="?", choices=["report"], help="write the newest results into the docs")
    modes = parser.add_mutually_exclusive_group()
    for mode, meaning in [
        ("quick", "the headline scenarios at small sizes, in a few minutes (the default)"),
        ("full", "every scenario at its full size"),
        ("smoke", "every scenario and contender at a tiny size, only to show that it runs"),
    ]:
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, help=meaning)
    scenarios = names_among(scenario.name for scenario in SCENARIOS)
    add("--only", type=scenarios, metavar="A,B", help="these scenarios, or all")
    add("--skip", type=scenarios, metavar="A,B", default=[], help="not these scenarios")
    everyone = names_among(contender.name for contender in contenders.ALL)
    add("--contenders", type=everyone, metavar="A,B", help="these contenders, or all")
    add("--seconds", type=positive, help="the length of each timed run")
    add("--repeats", type=positive, help="how many runs each case gets")
    add("--rate", type=positive, help="jobs a second in the real mix")
    add("--list", action="store_true", help="show the scenarios and how long they take")
    add("--docs", type=Path, default=ROOT / "docs", metavar="DIR", help="where `report` writes")
    return parser.parse_args()


def task_for(scenario: Scenario, plan: Plan, names: list[str] | None) -> Task:
    cases = [
        case
        for case in scenario.cases(plan)
        if (case.contender.name in names if names else case.by_default or plan.mode == "smoke")
    ]
    return Task(scenario, cases, plan.repeats(scenario.repeats))


def command_for(scenario: Scenario, plan: Plan, names: list[str] | None) -> str:
    """The command that repeats just this scenario."""
    options = {
        "only": scenario.name,
        "contenders": ",".join(names or []),
        "seconds": plan.given_seconds,
        "repeats": plan.given_repeats,
        "rate": plan.given_rate if scenario.workload else None,
    }
    given = " ".join(f"--{option} {value}" for option, value in options.items() if value)
    return f'make bench ARGS="--{plan.mode} {given}"'


def main() -> int:
    args = parse_arguments()
    if args.action == "report":
        report.write(args.docs, [args.mode] if args.mode else ["full", "quick"])
        return 0

    plan = Plan(args.mode or "quick", args.seconds, args.repeats, args.rate)
    usual = [each.name for each in SCENARIOS if each.in_quick or plan.mode != "quick"]
    wanted = set(args.only or usual) - set(args.skip)
    every_task = [task_for(scenario, plan, args.contenders) for scenario in SCENARIOS]
    tasks = [task for task in every_task if task.scenario.name in wanted and task.cases]
    if args.list:
        for task in every_task:
            mark = "*" if task in tasks else " "
            print(f"{mark} {task.scenario.name:15} {clock(task.seconds):>6}  {task.scenario.title}")
        print(f"The marked ones would run, in about {clock(sum(task.seconds for task in tasks))}.")
        return 0
    if not tasks:
        sys.exit("None of these scenarios has one of these contenders.")

    # With this, each error of the extension would read the library's symbols.
    os.environ.pop("RUST_BACKTRACE", None)
    # Unwinding is what stops the server and removes its files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    passed = runner.run(tasks, plan, lambda each: command_for(each, plan, args.contenders))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
