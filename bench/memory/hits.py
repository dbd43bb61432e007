"""Replays traces through the extension, and through models of the same capacity."""

import lzma
import struct
from collections.abc import Sequence
from pathlib import Path

from runner.model import BenchError
from store import LOADS, Replay, create_rows, lru, renumber, replay, s3_fifo

from .server import new_server

READS_PER_ENTRY = 250
TOLERANCE = 0.003

SMALLEST_STORE = 4 * 2**20
ENTRY_OVERHEAD = 40


def read_trace(path: Path) -> list[int]:
    try:
        data = path.read_bytes()
        if path.suffix == ".xz":
            data, path = lzma.decompress(data), path.with_suffix("")
        if path.suffix == ".txt":
            return renumber(data.split())
        return renumber([key for (key,) in struct.iter_unpack(">I", data)])
    except (OSError, lzma.LZMAError, struct.error) as error:
        raise BenchError(f'could not read the trace "{path}": {error}') from None


def get_trace(name: str, entries: int) -> list[int]:
    if name in LOADS:
        return renumber(LOADS[name](entries, READS_PER_ENTRY * entries))
    if not (trace := read_trace(Path(name))):
        raise BenchError(f'the trace "{name}" is empty')
    return trace


def choose_sizes(entries: int) -> tuple[int, int]:
    """Kilobytes of store and bytes of row: 343, unless even the smallest store holds too many."""
    store = max(SMALLEST_STORE, 400 * entries)
    usable = store * 0.97 - 180_000
    return store // 1024, int(usable / entries) - ENTRY_OVERHEAD


def run(trace: Sequence[int], kilobytes: int, json_bytes: int) -> Replay:
    with new_server(kilobytes) as cluster, cluster.connect() as session:
        create_rows(session, "items", max(trace) + 1, json_bytes)
        return replay(session, "items", trace)


def report_trace(name: str, entries: int, doubled: bool) -> None:
    trace = get_trace(name, entries)
    kilobytes, json_bytes = choose_sizes(entries)
    result = run(trace, kilobytes, json_bytes)
    models = lru(trace, result.entries), s3_fifo(trace, result.entries)
    lead = result.hit_ratio - max(models)
    ratios = [*models, result.hit_ratio, lead, result.hit_ratio_if_doubled]
    if doubled:
        ratios.append(run(trace, 2 * kilobytes, json_bytes).hit_ratio)
    print(
        f"{Path(name).name:20}{len(trace):9}{result.entries:9}",
        *(f"{100 * ratio:8.2f}" for ratio in ratios),
        "short of the target" if lead < -TOLERANCE else "",
    )


def report(names: Sequence[str], entry_counts: Sequence[int], doubled: bool) -> None:
    headings = ["LRU", "S3-FIFO", "hotcache", "lead", "2x guess", *["2x real"] * doubled]
    print(f"{'hits in percent':20}{'reads':>9}{'entries':>9}", *(f"{h:>8}" for h in headings))
    for name in names:
        for entries in entry_counts:
            report_trace(name, entries, doubled)
