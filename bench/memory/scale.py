"""Times of what must not grow with the store."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median

from harness import Cluster, Session
from runner.model import BenchError
from store import FIRST_KEY, create_rows, read_range

from .server import new_server

JSON_BYTES = 443
BYTES_PER_ROW = 512  # of store, which leaves it nearly full
READS = 200_000
CONNECTIONS = 200

# Visits keys in an order that no prefetcher can follow.
SCATTER = "(hashint8(i)::bigint + 2147483648)"


def show(what: str, figure: str) -> None:
    print(f"    {what:52}{figure}")


class Store:
    """A store that is nearly full of the rows of one table, and a table of rows to add."""

    def __init__(self, cluster: Cluster, megabytes: int) -> None:
        self.cluster = cluster
        self.session: Session = cluster.connect()
        self.rows = megabytes * 2**20 // BYTES_PER_ROW * 98 // 100
        self.extra_rows = max(self.rows // 8, READS)
        self.reads_so_far = 0

    def load(self) -> None:
        create_rows(self.session, "loaded", self.rows, JSON_BYTES)
        create_rows(self.session, "twin", self.rows, JSON_BYTES)
        self.session.run("SELECT hotcache.unwatch('twin')")
        create_rows(self.session, "extra", 2 * self.extra_rows, JSON_BYTES)
        read_range(self.session, "loaded", 0, self.rows, times=2)
        show("entries", str(self.session.value("SELECT entries FROM hotcache.stats")))

    def seconds(self, sql: str) -> float:
        start = time.perf_counter()
        self.session.run(sql)
        return time.perf_counter() - start

    def time_hits(self, keys: int, batch: int) -> float:
        """Nanoseconds for each key, with what the statement spends on making it up."""
        first, self.reads_so_far = self.reads_so_far, self.reads_so_far + READS
        key = f"{FIRST_KEY} + {SCATTER} % {keys}"
        if batch == 1:
            read = f"hotcache.get_json('loaded', {key})"
        else:
            array = ", ".join(key.replace("(i)", f"(i + {n})") for n in range(batch))
            read = f"hotcache.get_many_json('loaded', ARRAY[{array}])"
        series = f"generate_series({first}, {first + READS - 1}, {batch})"
        return self.seconds(f"SELECT count({read}) FROM (SELECT {series}) s (i)") * 1e9 / READS

    def measure_hits(self) -> None:
        for batch, function in (1, "get_json"), (100, "get_many_json"):
            for keys, which in (1000, "1,000 keys"), (self.rows, "all keys"):
                with self.session.counting() as counts:
                    nanoseconds = median(self.time_hits(keys, batch) for _ in range(5))
                show(f"{function}, {which}", f"{nanoseconds:.0f} ns, {counts.hit_ratio:.1%} hits")

    @contextmanager
    def showing_longest_hold(self) -> Iterator[None]:
        self.session.run("SELECT hotcache.reset_stats()")
        yield
        hold = self.session.value("SELECT longest_hold FROM hotcache.eviction")
        show("  longest hold of the lock", f"{hold.total_seconds() * 1e6:.0f} µs")

    def measure_refresh(self) -> None:
        with self.showing_longest_hold():
            show("refresh", f"{self.seconds('SELECT hotcache.refresh()') * 1e3:.0f} ms")

    def measure_fills(self) -> None:
        """Rows that are read once are evicted on probation; those read twice displace others."""
        for times, which in (1, "once"), (2, "twice"):
            with self.showing_longest_hold():
                start = (times - 1) * self.extra_rows
                read_range(self.session, "extra", start, start + self.extra_rows, times)
                evicting = self.session.value("SELECT evicting_fills FROM hotcache.eviction")
                share = evicting / self.extra_rows
                show(f"fills that had to make room, rows read {which}", f"{share:.2%}")

    def measure_connections(self) -> None:
        for keys, which in (1, "one key"), (1000, "1,000 keys"):
            script = (
                f"\\set key {FIRST_KEY} + random(0, {keys - 1})\n"
                "SELECT hotcache.get_json('loaded', :key::bigint);"
            )
            options = [f"--client={CONNECTIONS}", "--protocol=prepared", "--time=3"]
            output, errors = self.cluster.pgbench("postgres", [script], *options).communicate()
            if not (match := re.search(r"tps = (\d+)", output)):
                raise BenchError(f"pgbench failed: {errors}")
            show(f"{CONNECTIONS} connections on {which}", f"{match[1]} reads a second")

    def measure_flushes(self) -> None:
        """TRUNCATE also removes files, which takes as long for the twin."""
        flush = self.seconds("SELECT hotcache.flush('extra')")
        show("flush", f"{flush * 1e3:.2f} ms")
        for table, which in ("loaded", "the cached table"), ("twin", "its unwatched twin"):
            show(f"TRUNCATE of {which}", f"{self.seconds(f'TRUNCATE {table}') * 1e3:.0f} ms")

    def measure(self) -> None:
        self.measure_connections()  # first, as their exits would disturb a short timing
        self.measure_hits()
        self.measure_refresh()
        self.measure_fills()
        self.measure_flushes()


def new_scale_server(megabytes: int) -> Cluster:
    return new_server(megabytes * 1024, max_connections=CONNECTIONS + 10)


def report(sizes: Sequence[int]) -> None:
    for megabytes in sizes:
        print(f"{megabytes}MB")
        with new_scale_server(megabytes) as cluster:
            store = Store(cluster, megabytes)
            store.load()
            store.measure()
