"""Reads through the Redis port, where no snapshot can be shared with a SELECT.

Generated tables are compared while a lock holds their writers off. What happens next to a
commit is checked on a ledger, whose rows all carry one version that only ever rises.
"""

import json
import secrets
from collections.abc import Iterator
from random import Random
from time import monotonic
from typing import Any

import psycopg
import redis  # type: ignore[import]

from . import definitions, reads, writes
from .schema import Table
from .session import CONTENTION, Actor, Finding, Trial, connect
from .steps import Script, Step
from .traffic import Traffic

LEDGER_ROWS = 4

LEDGER = [
    "CREATE TABLE ledger (id int PRIMARY KEY, version int NOT NULL)",
    f"CREATE INDEX ledger_order ON ledger (((id + version) % {LEDGER_ROWS}))",
    "CREATE INDEX ledger_even ON ledger (id) WHERE version % 2 = 0",
    f"INSERT INTO ledger SELECT generate_series(0, {LEDGER_ROWS - 1}), 0",
    f"GRANT SELECT ON ledger TO {definitions.READER}",
    "SELECT hotcache.watch('ledger')",
]


def bookkeeper(traffic: Traffic) -> Script:
    """Raises the ledger's version, or spoils it and rolls back."""
    rng = traffic.rng
    change = rng.choice(["version + 1; COMMIT"] * 5 + ["-1; ROLLBACK"])
    statements = ["BEGIN", *traffic.draw_apply_delay(), f"UPDATE ledger SET version = {change}"]
    return [Step("; ".join(statements), pause=rng.expovariate(1 / 0.005))]


def port_key(table: Table, pick: str) -> str:
    values = table.key_values(pick)
    key = values[0] if len(values) == 1 else f"ROW({', '.join(values)})"
    return f"format('{definitions.SCHEMA}.{table.name}:%s', {key})"


def commands(rng: Random, table: Table) -> Iterator[tuple[str, str]]:
    """Pairs of SQL expressions over a pick p: the words of a command, and its replies."""

    def row(pick: str) -> str:
        where = table.key_is(table.key_values(pick))
        return f"(SELECT row_to_json({table.name})::text FROM {table.name} WHERE {where})"

    yield f"'GET', {port_key(table, 'p')}", row("p")
    picks = ["p", "p / 7", "p / 49"]
    yield f"'MGET', {', '.join(port_key(table, p) for p in picks)}", ", ".join(map(row, picks))

    index = rng.choice(table.indexes)
    listing = reads.index_listing(rng, table, index, table.target or table)
    name = f"'{definitions.SCHEMA}.{index.name}'"
    filters = "".join(f", {reads.as_text(value)}" for value in listing.filters)
    yield f"'HC.TOTAL', {name}{filters}", f"{reads.count_rows(listing)}::text"
    page = f"'{definitions.SCHEMA}.{listing.rows.name}', {name}, a.page::text, a.per_page::text"
    json_row = f"row_to_json({listing.rows.name})::text"
    yield f"'HC.PAGE', {page}{filters}", reads.page_as_json(listing, json_row)


class PortActor(Actor):
    def __init__(
        self, trial: Trial, dsn: str, port: redis.Redis, tables: list[Table], rng: Random
    ) -> None:
        super().__init__(type(self).__name__, trial)
        self.connection = connect(dsn)
        self.port = port
        self.tables = tables
        self.rng = rng

    def close(self) -> None:
        self.connection.close()
        self.port.close()

    def query(self, sql: str) -> list[Any]:
        cursor = self.connection.execute(sql.encode())
        return [row[0] for row in cursor] if cursor.description else []

    def send(self, *words: str) -> list[str | None]:
        """The reply as a list of texts, whatever its type."""
        self.history.append(" ".join(words))
        self.tally.reads[words[0]] += 1
        try:
            reply: Any = self.port.execute_command(*words)
        except redis.exceptions.NoPermissionError:
            reply = "NOPERM"
        replies = reply if isinstance(reply, list) else [reply]
        return [None if value is None else str(value) for value in replies]


class LedgerReader(PortActor):
    """A reply holds one version, between those that SQL sees before and after it."""

    def act(self) -> None:
        seen = self.committed_version()
        for _ in range(self.rng.randint(1, 10)):
            rows = self.rng.choice([self.get, self.mget, self.page])()
            versions = {row["version"] for row in rows}
            if len(versions) != 1 or min(versions) < seen:
                raise Finding(f"the port gave {rows} after version {seen} was visible")
            seen = min(versions)
            self.total()
        if seen > self.committed_version():
            raise Finding(f"the port gave version {seen} before it was committed")
        self.trial.stop.wait(0.001)

    def committed_version(self) -> int:
        self.tally.selects += 1
        return int(self.query("SELECT max(version) FROM ledger")[0])

    def fetch(self, *words: str) -> list[Any]:
        return [json.loads(reply or "null") for reply in self.send(*words)]

    def get(self) -> list[Any]:
        return self.fetch("GET", f"{definitions.SCHEMA}.ledger:{self.rng.randrange(LEDGER_ROWS)}")

    def mget(self) -> list[Any]:
        return self.fetch("MGET", *(f"{definitions.SCHEMA}.ledger:{i}" for i in range(LEDGER_ROWS)))

    def total(self) -> None:
        (total,) = self.fetch("HC.TOTAL", f"{definitions.SCHEMA}.ledger_even")
        if total not in (0, LEDGER_ROWS):
            raise Finding(f"the port counted {total} rows, which no snapshot has")

    def page(self) -> list[Any]:
        table = f"{definitions.SCHEMA}.ledger"
        (page,) = self.fetch("HC.PAGE", table, f"{table}_order", "1", "10")
        places = [(row["id"] + row["version"]) % LEDGER_ROWS for row in page["rows"]]
        if places != list(range(LEDGER_ROWS)) or page["total"] != LEDGER_ROWS:
            raise Finding(f"the list and the rows of a page disagree: {page}")
        return list(page["rows"])


class TableReader(PortActor):
    """Compares each reply with a SELECT by the same role."""

    def act(self) -> None:
        table = self.rng.choice(self.tables)
        names = [table.target.name, table.name] if table.target else [table.name]
        command, replies = self.rng.choice(list(commands(self.rng, table)))
        picks = ",".join(writes.pick(self.rng) for _ in range(6))
        arguments = (
            "(SELECT p, 1 + p / 17 % 2 AS page, 3 AS per_page"
            f" FROM unnest('{{{picks}}}'::int[]) p) a"
        )
        began = monotonic()
        try:
            self.query(f"BEGIN; LOCK {', '.join(names)} IN SHARE MODE")
            self.compare(*(f"SELECT ARRAY[{s}] FROM {arguments}" for s in (command, replies)))
        except Finding:
            if self.trial.settled_since(names, began):
                raise
            self.tally.undecided += 1
        except psycopg.Error as error:
            if error.sqlstate not in CONTENTION:
                raise
        self.query("ROLLBACK")
        self.trial.stop.wait(0.02)

    def compare(self, commands_query: str, replies_query: str) -> None:
        requests = self.query(commands_query)
        self.query(f"SAVEPOINT s; SET LOCAL ROLE {definitions.READER}")
        try:
            expected = self.query(replies_query)
        except psycopg.errors.InsufficientPrivilege:
            expected = [["NOPERM"]] * len(requests)
        self.tally.selects += len(requests)
        for words, want in list(zip(requests, expected)) * 2:
            # The protocol has no spelling for a NULL filter.
            if None not in words and (got := self.send(*words)) != want:
                raise Finding(f"{words} differs\n  SELECT:   {want}\n  hotcache: {got}")


def port_actors(
    trial: Trial, dsn: str, port: int, tables: list[Table], rng: Random
) -> Iterator[Actor]:
    """Gives the reader role a password for this trial, and logs in with it."""
    password = secrets.token_hex(16)
    with connect(dsn) as admin:
        admin.execute(f"ALTER ROLE {definitions.READER} LOGIN PASSWORD '{password}'".encode())
    for kind in (LedgerReader, TableReader):
        client = redis.Redis(
            "localhost", port, username=definitions.READER, password=password, decode_responses=True
        )
        yield kind(trial, dsn, client, tables, Random(rng.random()))
