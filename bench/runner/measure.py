"""Takes one line through set-up, checks, rehearsal and timed rounds."""

import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from random import Random

from .answers import check_alike
from .client import Client
from .model import BenchError, Line, Request, Round, Side
from .results import HOTCACHE, Result, summarize
from .servers import REDIS_PEERS, Servers, is_installed, speaks_resp

SEED = 1
REHEARSAL_DEPTH = 64
PROFILE_SECONDS = 2


@dataclass(frozen=True)
class Pace:
    seconds: float  # of one round
    rounds: int
    bulk_rounds: int


class Player(ExitStack):
    """One side of a line, connected along with its background load."""

    def __init__(self, servers: Servers, line: Line, side: Side, requests: Sequence[Request]):
        super().__init__()
        self._admin = servers.admin(side.server)
        self._line = line
        self._side = side
        self._background = None
        self.client = self.enter_context(
            Client(servers, side, requests, line.connections, line.prepared)
        )
        if load := side.background:
            self._background = self.enter_context(
                Client(servers, load.side, load.requests(Random(SEED)), rate=load.rate)
            )

    def reset(self) -> None:
        for statement in self._side.reset:
            self._admin.run(statement)

    def play(self, seconds: float) -> Round:
        depth = self._side.depth or self._line.depth
        if self._line.once or self._line.bulk:
            return self.client.play_once(depth)
        if self._background:
            self._background.start(seconds, depth=1)
        self.client.start(seconds, depth)
        played = self.client.finish()
        if self._background:
            self._background.finish()
        return played


class Trial(ExitStack):
    """A line whose sides are connected, warm, and known to answer alike."""

    def __init__(self, servers: Servers, line: Line) -> None:
        super().__init__()
        self._servers = servers
        self._admin = servers.admin()
        self._line = line
        self._sides = {name: side for name, side in line.peers.items() if is_installed(side.server)}
        self._sides[HOTCACHE] = line.hotcache
        self._players: dict[str, Player] = {}

    def prepare(self, pace: Pace) -> None:
        requests = self._line.requests(Random(SEED))
        self._set_up()
        for name, side in self._sides.items():
            self._players[name] = self.enter_context(
                Player(self._servers, self._line, side, requests)
            )
        if self._line.bulk:
            return
        # Checked twice: on misses, then on hits.
        check_alike(self._servers, self._sides, requests)
        for statement in self._line.warm:
            self._admin.run(statement)
        for player in self._players.values():
            player.client.play_once(REHEARSAL_DEPTH)
        check_alike(self._servers, self._sides, requests)
        for player in self._players.values():
            player.reset()
            player.play(pace.seconds)

    def _set_up(self) -> None:
        sides = self._sides.values()
        for admin in {self._servers.admin(side.server) for side in sides}:
            for statement in self._line.setup:
                admin.run(statement)
        for table in self._line.watch:
            self._admin.run("SELECT hotcache.watch(%s)", table)
        self._admin.run("SELECT hotcache.flush()")
        for side in filter(speaks_resp, sides):
            self._servers.wait_for_resp(side.server)
            if side.server in REDIS_PEERS:
                self._mirror(side)

    def _mirror(self, side: Side) -> None:
        assert self._line.mirror is not None
        rows = self._admin.run(self._line.mirror)
        with self._servers.resp_client(side.server) as client:
            client.flushall()
            for start in range(0, len(rows), 1000):
                client.mset({key: value for key, value in rows[start : start + 1000]})

    def _counters(self) -> tuple[int, ...]:
        return self._admin.run("SELECT hits, misses, bypasses FROM hotcache.stats")[0]

    def measure(self, pace: Pace) -> Result:
        rounds: dict[str, list[Round]] = {name: [] for name in self._players}
        counts = [0, 0, 0]
        for _ in range(pace.bulk_rounds if self._line.bulk else pace.rounds):
            for name, player in self._players.items():
                player.reset()
                before = self._counters()
                rounds[name].append(player.play(pace.seconds))
                if name == HOTCACHE:
                    counts = [sum_ + y - x for sum_, x, y in zip(counts, before, self._counters())]
        figures = self._probe() | self._gauge()
        return summarize(self._line, rounds, counts, figures)

    def _probe(self) -> dict[str, float]:
        if self._line.probe is None:
            return {}
        with self._admin.counting() as counts:
            if not self._admin.value(self._line.probe):
                raise BenchError(f"this should be true after the writes:\n{self._line.probe}")
        return {"hits_afterwards": counts.hits, "misses_afterwards": counts.misses}

    def _gauge(self) -> dict[str, float]:
        if not self._line.gauge:
            return {}
        self._players[HOTCACHE].reset()
        connection = self._admin.connection
        with connection.transaction(force_rollback=True):
            for statement in self._line.gauge:
                cursor = connection.execute(statement.encode())
            (row,) = cursor.fetchall()
        return {column.name: value for column, value in zip(cursor.description or [], row)}

    def profile(self, name: str, output: Path) -> None:
        """Record rounds of their own, so that perf's overhead stays out of the figures."""
        player = self._players[name]
        pids = ",".join(map(str, player.client.pids))
        record = ["perf", "record", "-q", "-g", "-e", "cpu-clock", "-p", pids, "-o", str(output)]
        with subprocess.Popen(record) as perf:
            try:
                deadline = time.monotonic() + PROFILE_SECONDS
                while time.monotonic() < deadline:
                    player.reset()
                    player.play(PROFILE_SECONDS)
            finally:
                perf.send_signal(signal.SIGINT)
