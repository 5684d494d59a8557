"""The table that `make bench` prints, and the figures that it keeps for report.py."""

import math
import operator
import os
import statistics
from dataclasses import dataclass

COLUMNS = "{:<40} {:>17}   {:<22} {:>17}   {:>9} {:>10}  {}"


@dataclass
class Target:
    """Holds a figure's median against its baseline's."""

    combine: object
    form: str
    holds: object = None
    limit: float = 0


def at_most(ratio):
    return Target(operator.truediv, "{:.2f}x", operator.le, ratio)


def at_least(ratio):
    return Target(operator.truediv, "{:.2f}x", operator.ge, ratio)


def times_as_fast(ratio):
    return Target(lambda ours, theirs: theirs / ours, "{:.1f}x", operator.ge, ratio)


def at_most_more(amount):
    return Target(operator.sub, "{:+.2f}", operator.le, amount)


def no_more_than(amount):
    return Target(lambda ours, _: ours, "{:.1f}", operator.le, amount)


def no_less_than(amount):
    return Target(lambda ours, _: ours, "{:.0f}", operator.ge, amount)


def percentile(samples, percent):
    """By nearest rank."""
    return sorted(samples)[math.ceil(percent * len(samples) / 100) - 1]


NO_TARGET = Target(operator.truediv, "{:.2f}x")
DIFFERENCE = Target(operator.sub, "{:+.2f}")
NO_BASELINE = Target(lambda ours, _: ours, "")


@dataclass
class Result:
    title: str
    unit: str
    samples: list
    target: Target
    baseline_title: str = ""
    baseline: tuple = ()


def spread(samples, unit):
    """p50 and p90. For a rate p90 is the slow end too."""
    if not samples:
        return ""
    ordered = sorted(samples, reverse=unit.endswith("/s"))
    figures = [statistics.median(ordered), ordered[math.ceil(0.9 * len(ordered)) - 1]][: len(samples)]
    return " / ".join(f"{figure:.2f}" if figure < 10 else f"{figure:.1f}" for figure in figures)


def describe_host(made):
    return (
        f"{made['driver']} {made['vmm_version']} ({made['accel']}) on {os.cpu_count()} x {made['cpu_model']}, "
        f"load {os.getloadavg()[0]:.1f}; guests have {made['vcpus']} vCPU and {made['memory_mib']} MiB."
    )


def print_heading(host):
    print(
        f"{host}\nF is the bare VMM restoring the same template and running /bin/true. Targets are for the medians.\n"
    )
    print(COLUMNS.format("", "p50 / p90", "Baseline", "p50 / p90", "Result", "Target", ""), flush=True)


def figure_of(result):
    """As report.py's Figure, but for its row."""
    target = result.target
    median, baseline = statistics.median(result.samples), statistics.median(result.baseline or [0])
    outcome = target.combine(median, baseline)
    figure = {
        "title": result.title,
        "unit": result.unit,
        "median": median,
        "baseline_title": result.baseline_title,
        "baseline": baseline if result.baseline else None,
        "outcome": target.form.format(outcome),
    }
    if not target.holds:
        return figure
    is_ceiling = target.holds is operator.le
    return figure | {
        "target": ("<= " if is_ceiling else ">= ") + target.form.format(target.limit),
        "strain": outcome / target.limit if is_ceiling else target.limit / max(outcome, 1e-9),
    }


def print_result(result):
    """A string is a note."""
    if isinstance(result, str):
        print(f"  ({result})", flush=True)
        return
    figure = figure_of(result)
    verdict = "" if "strain" not in figure else "met" if figure["strain"] <= 1 else "MISSED"
    cells = spread(result.samples, result.unit), result.baseline_title, spread(result.baseline, result.unit)
    line = COLUMNS.format(
        f"{result.title}, {result.unit}", *cells, figure["outcome"], figure.get("target", ""), verdict
    )
    print(line.rstrip(), flush=True)
