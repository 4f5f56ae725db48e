"""A result as a small SVG: lines if it was watched over time, else bars."""

import math
from html import escape

from bench.results import Result
from bench.tables import METRICS, number
from bench.targets import OURS

WIDTH = 760
OUR_COLOUR = "#0072b2"
#: Told apart by colour-blind readers too.
COLOURS = [OUR_COLOUR, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#666666", "#56b4e9", "#000000"]
#: Series in which contenders lie orders of magnitude apart.
LOGARITHMIC = {"server_us", "due_p99_ms"}


def is_timeline(result: Result) -> bool:
    return any(runs[0].series for runs in result.runs.values())


def plot(title: str, result: Result) -> str:
    height, shapes = _timelines(result) if is_timeline(result) else _bars(result)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">',
            f"<title>{escape(title)}</title>",
            f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
            _text(16, 24, title, 'font-size="15" font-weight="bold"'),
            *shapes,
            "</svg>\n",
        ]
    )


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'


def _ticks(highest: float) -> list[float]:
    """Round numbers from zero to `highest` or just beyond."""
    highest = highest or 1
    power = 10 ** math.floor(math.log10(highest / 6))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power * 6 >= highest)
    return [step * i for i in range(math.ceil(highest / step - 1e-9) + 1)]


def _decades(lowest: float, highest: float) -> list[float]:
    """Powers of ten from `lowest` or just below, to `highest` or just beyond."""
    first = math.floor(math.log10(lowest))
    return [
        10.0**power for power in range(first, max(math.ceil(math.log10(highest)), first + 1) + 1)
    ]


def _bars(result: Result) -> tuple[int, list[str]]:
    left, right, top, row = 290, WIDTH - 80, 58, 24
    medians = result.medians()
    metric = next(iter(next(iter(medians.values()))))
    scale = (right - left) / (max(max(result.values(case, metric)) for case in medians) or 1)
    shapes = [_text(left, top - 10, f"{METRICS[metric]}: median, lowest and highest run")]
    for place, case in enumerate(medians):
        y, median, values = top + place * row, medians[case][metric], result.values(case, metric)
        low, high = left + min(values) * scale, left + max(values) * scale
        colour = OUR_COLOUR if case.startswith(OURS) else "#b0b0b0"
        shapes += [
            _text(left - 8, y + 13, case, 'text-anchor="end"'),
            f'<path d="M{left} {y + 9}h{median * scale:.0f}" stroke="{colour}" stroke-width="18"/>',
            f'<path d="M{low:.0f} {y + 9}H{high:.0f}" stroke="black"/>',
            _text(high + 6, y + 13, number(median)),
        ]
    return top + len(medians) * row + 12, shapes


def _timelines(result: Result) -> tuple[int, list[str]]:
    series = {case: runs[0].series for case, runs in result.runs.items()}
    columns = [column for column in next(iter(series.values())) if column != "seconds"]
    top, height = 60, {1: 240, 2: 170}.get(len(columns), 130)
    shapes = [
        _text(WIDTH - 185, top + 10 + place * 20, case, f'fill="{colour}" font-weight="bold"')
        for place, (case, colour) in enumerate(zip(series, COLOURS, strict=False))
    ]
    for column in columns:
        shapes += _panel(series, column, top, top + height)
        top += height + 56
    return top - 20, shapes


def _panel(
    series: dict[str, dict[str, list[float]]], column: str, top: int, bottom: int
) -> list[str]:
    left, right = 70, WIDTH - 200
    end = max(each["seconds"][-1] for each in series.values())
    values = [value for each in series.values() for value in each[column]]
    is_log = column in LOGARITHMIC and min(values) > 0
    levels = _decades(min(values), max(values)) if is_log else _ticks(max(values))

    def x(second: float) -> float:
        return left + (right - left) * second / end

    def y(value: float) -> float:
        if is_log:
            return bottom - (bottom - top) * math.log(value / levels[0], levels[-1] / levels[0])
        return bottom - (bottom - top) * value / levels[-1]

    shapes = [_text(left, top - 10, METRICS[column] + ", logarithmic" * is_log)]
    for level in levels:
        shapes.append(f'<path d="M{left} {y(level):.0f}H{right}" stroke="#e0e0e0"/>')
        shapes.append(_text(left - 6, y(level) + 4, number(level), 'text-anchor="end"'))
    for second in (tick for tick in _ticks(end) if tick <= end):
        shapes.append(_text(x(second), bottom + 18, f"{number(second)} s", 'text-anchor="middle"'))
    for each, colour in zip(series.values(), COLOURS, strict=False):
        pairs = zip(each["seconds"], each[column], strict=True)
        points = " ".join(f"{x(second):.0f},{y(value):.0f}" for second, value in pairs)
        shapes.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
    return shapes
