"""Turns the results of `make bench` into a table in Markdown, and a plot of each figure against its target."""

import argparse
import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

START, END = "<!-- make bench-report writes from here -->\n", "<!-- to here -->\n"

WIDTH, LABELS_WIDTH, TOP, LINE = 900, 390, 52, 18
STRAIN_TICKS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
PIXELS_PER_DOUBLING = 75
MET, MISSED, GRID = "#2a7ab0", "#c8452d", "#d8d8d8"


@dataclass
class Figure:
    row: str
    title: str
    unit: str
    median: float
    baseline_title: str
    baseline: float | None
    outcome: str
    target: str = ""
    # How much of its target it uses: above 1 is a miss.
    strain: float | None = None


def read_runs(paths: list[Path]) -> tuple[str, list[Figure]]:
    """The first run's host, and the figures. A row that a later run has again replaces the earlier one."""
    host = ""
    rows: dict[str, list[Figure]] = {}
    for path in paths:
        heading, *lines = (json.loads(line) for line in path.read_text().splitlines())
        host = host or f'Medians from `make bench BENCH_ARGS="--samples {heading["samples"]}"`: {heading["host"]}'
        figures = [Figure(**line) for line in lines]
        rows |= {figure.row: [each for each in figures if each.row == figure.row] for figure in figures}
    return host, [figure for figures in rows.values() for figure in figures]


def amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if abs(value) >= 100 else f"{value:.3g} {unit}"


def table(figures: list[Figure]) -> str:
    lines = ["| Row | Figure | Berth | Baseline | Result | Target | |", "|---|---|---|---|---|---|---|"]
    for figure in figures:
        cells = (
            f"`{figure.row}`",
            figure.title,
            amount(figure.median, figure.unit),
            "" if figure.baseline is None else f"{figure.baseline_title}: {amount(figure.baseline, figure.unit)}",
            "" if figure.baseline is None else figure.outcome,
            figure.target.replace("<=", "≤").replace(">=", "≥"),
            "" if figure.strain is None else "met" if figure.strain <= 1 else "**missed**",
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def x_of(strain: float) -> int:
    """On a logarithmic scale, which holds what lies beyond it at its ends."""
    shown = min(max(strain, STRAIN_TICKS[0]), STRAIN_TICKS[-1])
    return LABELS_WIDTH + round(PIXELS_PER_DOUBLING * math.log2(shown / STRAIN_TICKS[0]))


def text(x: int, y: int, anchor: str, content: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(content)}</text>'


def plot(figures: list[Figure]) -> str:
    bars = [(figure, figure.strain) for figure in figures if figure.strain is not None]
    bottom, target = TOP + LINE * len(bars), x_of(1)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 10}" font-family="sans-serif"'
        ' font-size="12" role="img">',
        "<title>Each figure as a multiple of what its target allows</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        text(target - 10, 18, "end", "← met, with this much of the allowance used"),
        text(target + 10, 18, "start", "missed, by this factor →"),
    ]
    for tick in STRAIN_TICKS:
        parts.append(f'<path d="M{x_of(tick)} {TOP - 6}V{bottom}" stroke="{"black" if tick == 1 else GRID}"/>')
        label = "target" if tick == 1 else f"{tick}" if tick > 1 else f"1/{1 / tick:.0f}"
        parts.append(text(x_of(tick), TOP - 12, "middle", label))
    for number, (figure, strain) in enumerate(bars):
        y = TOP + LINE * number
        parts.append(text(LABELS_WIDTH - 10, y + 11, "end", f"{figure.row}: {figure.title}, {figure.unit}"))
        parts.append(
            f'<path d="M{target} {y + 7}H{x_of(strain)}" stroke="{MET if strain <= 1 else MISSED}" stroke-width="11"/>'
        )
        parts.append(text(max(target, x_of(strain)) + 6, y + 11, "start", figure.outcome))
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, metavar="FILE", help="that `make bench` wrote")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="the SVG to write")
    parser.add_argument("--page", type=Path, metavar="FILE", help="a page in which to replace the table")
    arguments = parser.parse_args()
    try:
        host, figures = read_runs(arguments.results)
    except (OSError, ValueError, KeyError, TypeError) as failure:
        sys.exit(f"cannot read the results of `make bench`: {failure}")

    markdown = f"{host}\n\n{table(figures)}"
    print(markdown, end="")
    if arguments.plot:
        arguments.plot.write_text(plot(figures))
    if arguments.page:
        before, start, rest = arguments.page.read_text().partition(START)
        _, end, after = rest.partition(END)
        if not end:
            sys.exit(f"{arguments.page} lacks the lines {START!r} and {END!r}")
        arguments.page.write_text(f"{before}{start}\n{markdown}\n{end}{after}")


if __name__ == "__main__":
    main()
