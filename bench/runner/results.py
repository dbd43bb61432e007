"""A line's figures, and the file in which they collect from run to run."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import TypedDict

from .model import Line, Round

HOTCACHE = "hotcache"


class Result(TypedDict):
    sides: dict[str, dict[str, float]]  # the median of each field of Round
    peer: str  # the side with the least CPU, hotcache apart
    cpu_ratio: float
    cpu_ratio_range: tuple[float, float]  # over single rounds
    throughput_ratio: float
    target: float
    met: bool
    hit_ratio: float | None  # None if nothing was read through hotcache
    figures: dict[str, float]  # from the line's probe and gauge
    rounds: int


def median_round(rounds: Sequence[Round]) -> Round:
    return Round._make(median(values) for values in zip(*rounds))


def summarize(
    line: Line,
    rounds: Mapping[str, Sequence[Round]],
    counts: Sequence[int],
    figures: dict[str, float],
) -> Result:
    """counts are the hits, misses and bypasses of hotcache's rounds."""
    medians = {name: median_round(played) for name, played in rounds.items()}
    peer = min((name for name in medians if name != HOTCACHE), key=lambda n: medians[n].cpu_us)
    ratios = [theirs.cpu_us / ours.cpu_us for theirs, ours in zip(rounds[peer], rounds[HOTCACHE])]
    cpu_ratio = medians[peer].cpu_us / medians[HOTCACHE].cpu_us
    return Result(
        sides={name: played._asdict() for name, played in medians.items()},
        peer=peer,
        cpu_ratio=cpu_ratio,
        cpu_ratio_range=(min(ratios), max(ratios)),
        throughput_ratio=medians[HOTCACHE].per_second / medians[peer].per_second,
        target=line.target,
        met=cpu_ratio >= line.target,
        hit_ratio=counts[0] / sum(counts) if any(counts) else None,
        figures=figures,
        rounds=len(ratios),
    )


def load(path: Path) -> dict[str, Result]:
    return json.loads(path.read_text()) if path.exists() else {}


def save(path: Path, name: str, result: Result) -> None:
    """Replaces this line's earlier result and keeps the others."""
    path.write_text(json.dumps({**load(path), name: result}, indent=1) + "\n")
