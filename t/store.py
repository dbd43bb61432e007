"""Tables, loads and model caches for testing and measuring the store."""

import itertools
import random
from collections import OrderedDict, deque
from dataclasses import dataclass
from statistics import mean
from typing import Callable, Iterator, Sequence

from harness import Session

# All keys have eight digits, so that all rows have the same length as JSON.
FIRST_KEY = 10_000_000

# What a row's JSON takes before any padding, and what one padding column adds.
BARE_BYTES = len('{"id":10000000,"at":null,"body":""}')
COLUMN_BYTES = len(',"":null') + 60


def create_rows(session: Session, table: str, count: int, json_bytes: int) -> None:
    """A watched table.  Most of its JSON is the names of NULL columns, so it loads quickly."""
    columns, body = divmod(json_bytes - BARE_BYTES, COLUMN_BYTES)
    padding = "".join(f", c{column:059} int" for column in range(columns))
    session.run(
        f"""CREATE UNLOGGED TABLE {table} (id bigint, at timestamptz, body text{padding});
        INSERT INTO {table} (id, body)
        SELECT {FIRST_KEY} + i, repeat('x', {body}) FROM generate_series(0, {count - 1}) i;
        ALTER TABLE {table} ADD PRIMARY KEY (id);
        SELECT hotcache.watch('{table}')"""
    )


def read_range(session: Session, table: str, start: int, stop: int, times: int = 1) -> None:
    """Read each row of the range as JSON, so many times in a row."""
    session.run(
        f"""SELECT count(hotcache.get_json('{table}', {FIRST_KEY} + i / {times}))
        FROM (SELECT generate_series({start * times}::bigint, {stop * times - 1})) s (i)"""
    )


def live_share(session: Session) -> float:
    return float(session.value("SELECT bytes_used::float8 / bytes_total FROM hotcache.stats"))


def bytes_per_row(session: Session, table: str, json_bytes: int) -> float:
    """Overfill the store, and return all of its bytes over the rows that it holds."""
    count = session.value("SELECT bytes_total FROM hotcache.stats") // json_bytes
    create_rows(session, table, count, json_bytes)
    read_range(session, table, 0, count)
    return float(session.value("SELECT bytes_total::float8 / entries FROM hotcache.stats"))


def shift_sizes(session: Session, sizes: Sequence[int]) -> Iterator[float]:
    """Turn the store over with rows of each size in turn, and yield the live share after each."""
    total = session.value("SELECT bytes_total FROM hotcache.stats")
    for number, json_bytes in enumerate(sizes):
        count = 2 * total // (json_bytes + 40)
        create_rows(session, f"shift{number}", count, json_bytes)
        read_range(session, f"shift{number}", 0, count, times=2)
        yield live_share(session)


@dataclass
class Replay:
    hit_ratio: float
    hit_ratio_if_doubled: float  # as the store estimates it
    entries: int  # on average, once the store was full


def replay(session: Session, table: str, trace: Sequence[int]) -> Replay:
    """Read the rows of a trace one by one.  Its keys count from 0."""
    session.run("SELECT hotcache.reset_stats()")
    held = []
    for start in range(0, len(trace), 5000):
        stop = start + 5000
        keys = ",".join(map(str, trace[start:stop]))
        session.run(
            f"""SELECT count(hotcache.get_json('{table}', {FIRST_KEY} + key))
            FROM unnest('{{{keys}}}'::bigint[]) key"""
        )
        ((entries, evictions, hits, doubled),) = session.run(
            "SELECT entries, evictions, hits, hits_if_doubled FROM hotcache.stats"
        )
        if evictions:
            held.append(entries)
    return Replay(hits / len(trace), doubled / len(trace), round(mean(held or [entries])))


def renumber(trace: Sequence[object]) -> list[int]:
    numbers: dict[object, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in trace]


def lru(trace: Sequence[int], capacity: int) -> float:
    cache: OrderedDict[int, None] = OrderedDict()
    hits = 0
    for key in trace:
        if key in cache:
            hits += 1
            cache.move_to_end(key)
        else:
            cache[key] = None
            if len(cache) > capacity:
                cache.popitem(last=False)
    return hits / len(trace)


class S3Fifo:
    """A tenth for the small queue, ghosts for nine tenths, and two bits of count."""

    def __init__(self, capacity: int, reads_to_promote: int) -> None:
        self.capacity = capacity
        self.reads_to_promote = reads_to_promote
        self.counts: dict[int, int] = {}
        self.small: deque[int] = deque()
        self.main: deque[int] = deque()
        self.ghosts: OrderedDict[int, bool] = OrderedDict()

    def read(self, key: int) -> bool:
        if key in self.counts:
            self.counts[key] = min(self.counts[key] + 1, 3)
            return True
        queue = self.main if self.ghosts.pop(key, False) else self.small
        while len(self.counts) >= self.capacity:
            if len(self.small) >= self.capacity / 10:
                self._retire_small(self.small.popleft())
            else:
                self._retire_main(self.main.popleft())
        queue.append(key)
        self.counts[key] = 0
        return False

    def _retire_small(self, key: int) -> None:
        if self.counts.pop(key) >= self.reads_to_promote:
            self.counts[key] = 0
            self.main.append(key)
            return
        self.ghosts[key] = True
        if len(self.ghosts) > self.capacity * 0.9:
            self.ghosts.popitem(last=False)

    def _retire_main(self, key: int) -> None:
        if count := self.counts.pop(key):
            self.counts[key] = count - 1
            self.main.append(key)


def s3_fifo(trace: Sequence[int], capacity: int) -> float:
    """The better of promoting after one read and after two."""
    return max(sum(map(S3Fifo(capacity, reads).read, trace)) for reads in (1, 2)) / len(trace)


def zipf(keys: int, skew: float, length: int) -> list[int]:
    weights = itertools.accumulate(rank**-skew for rank in range(1, keys + 1))
    return random.Random(1).choices(range(keys), cum_weights=list(weights), k=length)


def with_scans(n: int, length: int) -> list[int]:
    """Zipf, but 3n of every 25n reads are of rows that are never read again."""
    hot = zipf(12 * n, 0.9, length)
    return [-i if i % (25 * n) > 22 * n else key for i, key in enumerate(hot)]


def moving(length: int, width: int, start: Callable[[int], int]) -> list[int]:
    """Uniform in a range whose start depends on the time."""
    draw = random.Random(1).randrange
    return [start(i) + draw(width) for i in range(length)]


def shifting_zipf(n: int, length: int) -> list[int]:
    """Zipf, with new keys every 10n reads."""
    return [i // (10 * n) * 4 * n + key for i, key in enumerate(zipf(4 * n, 0.9, length))]


def alternating(n: int, length: int) -> list[int]:
    """Turns of 25n reads between a load that rewards frequency and one that rewards recency."""
    pairs = zip(LOADS["zipf"](n, length), LOADS["sliding"](n, length))
    return [-1 - new if i // (25 * n) % 2 else old for i, (old, new) in enumerate(pairs)]


# Each takes the number of entries n that the store holds, and the number of reads.
LOADS: dict[str, Callable[[int, int], list[int]]] = {
    "zipf": lambda n, length: zipf(25 * n, 0.99, length),
    "zipf_flat": lambda n, length: zipf(25 * n, 0.7, length),
    "scans": with_scans,
    "loop": lambda n, length: [i % (n * 13 // 10) for i in range(length)],
    "shifting_zipf": shifting_zipf,
    "shifting_set": lambda n, length: moving(length, n * 3 // 4, lambda i: i // (6 * n) * n),
    "sliding": lambda n, length: moving(length, n * 7 // 10, lambda i: i // 10),
    "alternating": alternating,
}
