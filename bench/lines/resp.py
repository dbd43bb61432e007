"""The Redis port, beside Redis and Valkey holding the same JSON."""

from dataclasses import replace
from random import Random

from runner.model import Background, Line, Request, Side

from .rows import HOT_KEYS, batches, shuffled
from .writes import UPDATE, WRITTEN_KEYS, in_schema, new_titles

COPY = "cached.blogs"
UPDATES_A_SECOND = 1000


def command(
    name: str, target: float, depth: int, connections: int = 1, keys: int = 1, table: str = "blogs"
) -> Line:
    def requests(random: Random) -> list[Request]:
        return [
            Request([f"{table}:{number}" for number in some])
            for some in batches(shuffled(random, HOT_KEYS), keys)
        ]

    statements = ["GET" if keys == 1 else "MGET"]
    return Line(
        name,
        peers={"redis": Side(statements, "redis"), "valkey": Side(statements, "valkey")},
        hotcache=Side(statements, "port"),
        requests=requests,
        target=target,
        depth=depth,
        connections=connections,
        watch=[table],
        mirror=f"SELECT '{table}:' || id, row_to_json(t)::text FROM {table} t"
        f" WHERE id <= {HOT_KEYS}",
    )


def new_values(random: Random) -> list[Request]:
    return [Request([f"{COPY}:{key}", "x" * 343]) for key in shuffled(random, WRITTEN_KEYS)]


def under_updates(name: str, connections: int) -> Line:
    """Redis is spared the database write: it only takes a SET for each update."""
    line = command(name, 1, depth=1, connections=connections, table=COPY)

    def setting(side: Side) -> Side:
        sets = Background(Side(["SET"], side.server), new_values, UPDATES_A_SECOND)
        return replace(side, background=sets)

    updates = Background(in_schema("cached", UPDATE), new_titles, UPDATES_A_SECOND)
    return replace(
        line,
        peers={peer: setting(side) for peer, side in line.peers.items()},
        hotcache=replace(line.hotcache, background=updates),
        setup=[f"CALL copy_blog('cached', {HOT_KEYS}, 80)"],
    )


LINES = [
    command("resp_get", 2, depth=128),
    command("resp_mget", 2, depth=4, keys=100),
    command("resp_1_client", 1, depth=1),
    command("resp_50_clients", 1, depth=1, connections=50),
    under_updates("resp_1_client_updates", connections=1),
    under_updates("resp_50_clients_updates", connections=50),
]
