"""Reads by primary key, beside the SELECT that gives the same answer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from runner.model import Line, Request, Side

HOT_KEYS = 50_000

# A generic plan spares the peer all planning, and is the best plan for each of its queries.
PEER_SETTINGS = {"plan_cache_mode": "force_generic_plan"}


def plain_sql(*statements: str, depth: int | None = None) -> dict[str, Side]:
    return {"sql": Side(statements, settings=PEER_SETTINGS, depth=depth)}


def shuffled(random: Random, count: int) -> list[int]:
    return random.sample(range(1, count + 1), count)


def batches(numbers: Sequence[int], size: int) -> list[Sequence[int]]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


def array_literal(keys: Iterable[Sequence[object]]) -> str:
    """Keys of several fields become records.  No field may need quoting."""
    elements = (
        str(key[0]) if len(key) == 1 else '"(' + ",".join(map(str, key)) + ')"' for key in keys
    )
    return "{" + ",".join(elements) + "}"


@dataclass(frozen=True)
class Table:
    """A table whose rows are numbered from 1, and how to spell each one's key."""

    name: str
    rows: int = HOT_KEYS
    key_types: Mapping[str, str] = field(default_factory=lambda: {"id": "bigint"})
    key_of: Callable[[int], Sequence[object]] = lambda number: (number,)
    record_type: str | None = None  # of a composite key

    def read_one(self, json: bool) -> tuple[str, str]:
        """The plain query and hotcache's, given the key's fields as parameters."""
        params = [f"${n}::{kind}" for n, kind in enumerate(self.key_types.values(), 1)]
        key = f"({', '.join(params)})"
        source = f"FROM {self.name} t WHERE ({', '.join(self.key_types)}) = {key}"
        if json:
            return (
                f"SELECT row_to_json(t) {source}",
                f"SELECT hotcache.get_json('{self.name}', {key})",
            )
        return f"SELECT * {source}", f"SELECT * FROM hotcache.get(NULL::{self.name}, {key})"

    def read_many(self, json: bool) -> tuple[str, str]:
        """The plain query and hotcache's, given an array of keys."""
        keys = f"$1::{self.record_type or next(iter(self.key_types.values()))}[]"
        columns = ", ".join(self.key_types)
        source = (
            f"FROM unnest({keys}) WITH ORDINALITY k ({columns}, n)"
            f" JOIN {self.name} t USING ({columns})"
        )
        if json:
            return (
                f"SELECT json_agg(t ORDER BY n) {source}",
                f"SELECT hotcache.get_many_json('{self.name}', {keys})",
            )
        return (
            f"SELECT t.* {source} ORDER BY n",
            f"SELECT * FROM hotcache.get_many(NULL::{self.name}, {keys})",
        )

    def requests(self, numbers: Sequence[int], batch: int | None) -> list[Request]:
        if batch is None:
            return [Request(self.key_of(number)) for number in numbers]
        return [
            Request([array_literal(map(self.key_of, some))]) for some in batches(numbers, batch)
        ]


BLOGS = Table("blogs")


def read(
    name: str, table: Table, target: float, json: bool = False, batch: int | None = None
) -> Line:
    """Reads all of the table in random order, one key or one batch a request."""
    plain, cached = table.read_one(json) if batch is None else table.read_many(json)
    return Line(
        name,
        peers=plain_sql(plain),
        hotcache=Side([cached]),
        requests=lambda random: table.requests(shuffled(random, table.rows), batch),
        target=target,
        watch=[table.name],
    )


GET = read("get", BLOGS, 1.1)
GET_JSON = read("get_json", BLOGS, 1.6, json=True)
GET_MANY = read("get_many", BLOGS, 2.4, batch=100)
GET_MANY_JSON = read("get_many_json", BLOGS, 7, json=True, batch=100)

LINES = [GET, GET_JSON, GET_MANY, GET_MANY_JSON]
