"""Draws a results file as an SVG: one bar a line, with a tick at its target."""

import sys
from collections.abc import Mapping
from pathlib import Path

from lines import GROUPS
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .report import figure
from .results import Result, load

INCHES_A_BAR = 0.2
MET, SHORT = "#336791", "#d9822b"

# Text stays text, and the same results give the same file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "hotcache", "font.size": 8}


def draw_bars(axes: Axes, group: str, results: Mapping[str, Result]) -> None:
    """Bars start at 1, so a loss points left."""
    for row, result in enumerate(results.values()):
        ratio, target = result["cpu_ratio"], result["target"]
        axes.barh(row, ratio - 1, left=1, height=0.7, color=MET if result["met"] else SHORT)
        axes.plot(target, row, marker="|", color="black", markersize=10)
        axes.text(max(ratio, target, 1) * 1.08, row, figure(ratio) + "x", va="center")
    axes.set_yticks(range(len(results)), list(results))
    axes.set_ylim(len(results) - 0.4, -0.6)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(which="minor", bottom=False, labelbottom=False)
    axes.axvline(1, color="gray", linewidth=0.6)
    axes.set_title(group, loc="left", fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: Mapping[str, Result]) -> Figure:
    measured = {
        group: {line.name: results[line.name] for line in lines if line.name in results}
        for group, lines in GROUPS.items()
    }
    panels = {group: some for group, some in measured.items() if some}
    bars = [len(some) for some in panels.values()]
    chart = Figure((8, INCHES_A_BAR * sum(bars) + 0.4 * len(bars) + 0.6), layout="constrained")
    grid = chart.subplots(len(bars), sharex=True, squeeze=False, height_ratios=bars)
    for (axes,), (group, some) in zip(grid, panels.items()):
        draw_bars(axes, group, some)
    ratios = [x for result in results.values() for x in (result["cpu_ratio"], result["target"])]
    axes.set_xlim(min(*ratios, 1) * 0.8, max(*ratios, 1) * 2.5)
    chart.suptitle("The peer's server CPU over hotcache's (tick: target; orange: short of it)")
    return chart


def main(results_path: str, svg_path: str) -> None:
    with rc_context(STYLE):
        chart = draw(load(Path(results_path)))
        chart.savefig(svg_path, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
