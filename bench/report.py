"""Writes the newest results into docs/benchmarks.md, docs/plots and docs/performance.md."""

import re
from pathlib import Path

from bench import plots, results, summary, tables
from bench.model import Plan, Run, Scenario
from bench.results import Result
from bench.scenarios import SCENARIOS


def write(docs: Path, modes: list[str]) -> None:
    """Fills each scenario's marked block. One that has no sound result here keeps what it holds."""
    page = docs / "benchmarks.md"
    for scenario in SCENARIOS:
        result = results.newest(scenario.name, modes)
        print(f"{scenario.name}: {result.path if result else 'no result'}")
        if result and scenario.is_timed and result.is_disturbed:
            print("  is left out, since the host was busy")
        elif result:
            result.runs = _in_order(scenario, result)
            _fill(page, scenario.name, _section(scenario, result, docs))
    blocks = {scenario.name: _block(page, scenario.name)[1] for scenario in SCENARIOS}
    _fill(docs / "performance.md", "summary", summary.render(blocks))


def _block(page: Path, name: str) -> re.Match[str]:
    block = re.search(f"<!-- figures: {name} -->\n(.*?)<!-- end -->", page.read_text(), re.DOTALL)
    if not block:
        raise SystemExit(f"{page} has no block for {name}")
    return block


def _fill(page: Path, name: str, body: str) -> None:
    block = _block(page, name)
    page.write_text(f"{block.string[: block.start(1)]}\n{body}\n\n{block.string[block.end(1) :]}")


def _in_order(scenario: Scenario, result: Result) -> dict[str, list[Run]]:
    """Cases of separate results come newest first, but the scenario's order decides the colours."""
    order = [case.name for case in scenario.cases(Plan(result.mode))]
    return {case: result.runs[case] for case in [*order, *result.runs] if case in result.runs}


def _section(scenario: Scenario, result: Result, docs: Path) -> str:
    parts = [tables.render(scenario, result)]
    if plots.is_timeline(result):
        picture = Path("plots", f"{scenario.name}.svg")
        (docs / picture).parent.mkdir(exist_ok=True)
        (docs / picture).write_text(plots.plot(scenario.title, result))
        parts.insert(0, f"![{scenario.title}]({picture})")
    versions = ", ".join(f"{name} {version}" for name, version in result.versions.items())
    commands = ", ".join(f"`{command}`" for command in [result.command, *result.other_commands])
    parts.append(f"<sub>{commands} on {result.hardware}; {versions}.</sub>")
    return "\n\n".join(parts)
