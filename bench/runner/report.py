"""The table on the terminal."""

import subprocess
from pathlib import Path

from .model import Line
from .results import HOTCACHE, Result

COLUMNS = "{:<30} {:<10} {:>10} {:>11} {:>8} {:>13} {:>10} {:>7} {:>7}  {}"
PROFILE_LINES = 30


def figure(value: float) -> str:
    """Three significant digits, or all those before the point."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.5 else 3}f}"


def print_heading() -> None:
    titles = "line,peer,peer µs,hotcache µs,CPU,range,throughput,target,hits,"
    print(COLUMNS.format(*titles.split(",")).rstrip())


def print_result(line: Line, result: Result) -> None:
    sides, hit_ratio = result["sides"], result["hit_ratio"]
    row = COLUMNS.format(
        line.name,
        result["peer"],
        figure(sides[result["peer"]]["cpu_us"]),
        figure(sides[HOTCACHE]["cpu_us"]),
        figure(result["cpu_ratio"]) + "x",
        "-".join(map(figure, result["cpu_ratio_range"])),
        figure(result["throughput_ratio"]) + "x",
        figure(result["target"]) + "x",
        "-" if hit_ratio is None else f"{hit_ratio:.1%}",
        "met" if result["met"] else "SHORT",
    )
    print(row)
    if len(sides) > 2 or line.hotcache.server == "port":
        for name, side in sides.items():
            cpu, p50, p99 = (figure(side[key]) for key in ("cpu_us", "p50_us", "p99_us"))
            print(f"    {name:<9} CPU {cpu} µs; round trip: median {p50} µs, p99 {p99} µs")
    if result["figures"]:
        print("   ", ", ".join(f"{name} {value}" for name, value in result["figures"].items()))


def print_profile(path: Path) -> None:
    command = ["perf", "report", "-q", "--no-children", "-gnone", "--sort=dso,sym", f"-i{path}"]
    symbols = [row for row in subprocess.check_output(command, text=True).splitlines() if row]
    print(*(row.rstrip() for row in symbols[:PROFILE_LINES]), sep="\n")
    print(f"    more: perf report -i {path}")
