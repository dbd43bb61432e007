"""The terms in which the lines of the benchmark are declared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Literal, NamedTuple

# "postgres" has hotcache loaded and "bare" has not; "port" is the Redis port of the former.
ServerName = Literal["postgres", "bare", "port", "redis", "valkey"]


class Request(NamedTuple):
    params: Sequence[object] = ()
    statement: int = 0


Requests = Callable[[Random], list[Request]]


@dataclass(frozen=True)
class Side:
    """One way of answering a line's requests."""

    statements: Sequence[str]  # SQL, or the names of Redis commands
    server: ServerName = "postgres"
    settings: Mapping[str, str] = field(default_factory=dict)
    depth: int | None = None  # in place of the line's
    reset: Sequence[str] = ()  # SQL to run before each round
    background: "Background | None" = None


@dataclass(frozen=True)
class Background:
    """Load that runs during a side's rounds, on a connection of its own."""

    side: Side
    requests: Requests
    rate: int  # requests a second


@dataclass(frozen=True)
class Line:
    """One comparison.  All sides get the same requests and must answer alike."""

    name: str
    peers: Mapping[str, Side]  # the cheapest one counts
    hotcache: Side
    requests: Requests
    target: float  # the least ratio of the peer's CPU to hotcache's
    depth: int = 16  # requests in flight on a connection
    connections: int = 1
    prepared: bool = True
    once: bool = False  # a round plays the requests once, however long that takes
    bulk: bool = False  # too slow to rehearse; implies once
    setup: Sequence[str] = ()  # SQL to run first on each PostgreSQL server of the line
    watch: Sequence[str] = ("blogs",)
    warm: Sequence[str] = ()  # SQL that fills the cache where the requests do not
    mirror: str | None = None  # SQL for the keys and values that the Redis peers hold
    probe: str | None = None  # SQL that must return true after the last round
    gauge: Sequence[str] = ()  # untimed SQL, rolled back; its last row is reported


def costs_at_most(factor: float) -> float:
    """The target of a line where hotcache may take this many times the peer's CPU."""
    return 1 / factor


class Round(NamedTuple):
    """Times are in microseconds.  The percentiles are of a whole batch's round trip."""

    cpu_us: float
    per_second: float
    p50_us: float
    p99_us: float


class BenchError(Exception):
    """A reason to give up that the user can act on."""
