"""Reads through the Redis port, where no snapshot can be shared with a SELECT.

Generated tables are compared while a lock holds their writers off. What happens next to a
commit is checked on the ledger.
"""

import json
import secrets
from collections.abc import Iterator
from random import Random
from time import monotonic
from typing import Any

import psycopg
import redis  # type: ignore[import]

from . import definitions, ledger, reads, writes
from .schema import Table
from .session import CONTENTION, Actor, Finding, Trial, connect

LEDGER = f"{definitions.SCHEMA}.ledger"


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


def send(actor: Actor, port: redis.Redis, *words: str) -> list[str | None]:
    """The reply as a list of texts, whatever its type."""
    actor.history.append(" ".join(words))
    actor.tally.reads[words[0]] += 1
    try:
        reply: Any = port.execute_command(*words)
    except redis.exceptions.NoPermissionError:
        reply = "NOPERM"
    except redis.ResponseError as error:
        if "40P01" in str(error):
            raise psycopg.errors.DeadlockDetected from error
        raise
    replies = reply if isinstance(reply, list) else [reply]
    return [None if value is None else str(value) for value in replies]


class PortLedgerReader(ledger.LedgerReader):
    def __init__(self, trial: Trial, dsn: str, rng: Random, port: redis.Redis) -> None:
        super().__init__("the port's ledger reader", trial, dsn, rng)
        self.port = port

    def fetch(self, *words: str) -> list[Any]:
        return [json.loads(reply or "null") for reply in send(self, self.port, *words)]

    def one(self) -> list[Any]:
        return self.fetch("GET", f"{LEDGER}:{self.rng.randrange(ledger.ROWS)}")

    def all(self) -> list[Any]:
        return self.fetch("MGET", *(f"{LEDGER}:{key}" for key in range(ledger.ROWS)))

    def page(self) -> Any:
        return self.fetch("HC.PAGE", LEDGER, f"{LEDGER}_order", "1", "10")[0]

    def total(self) -> Any:
        return self.fetch("HC.TOTAL", f"{LEDGER}_even")[0]


class PortTableReader(Actor):
    """Compares each reply with a SELECT by the same role."""

    def __init__(
        self, trial: Trial, dsn: str, rng: Random, port: redis.Redis, tables: list[Table]
    ) -> None:
        super().__init__("the port's table reader", trial)
        self.connection = connect(dsn)
        self.rng = rng
        self.port = port
        self.tables = tables

    def close(self) -> None:
        self.connection.close()

    def query(self, sql: str) -> list[Any]:
        cursor = self.connection.execute(sql.encode())
        return [row[0] for row in cursor] if cursor.description else []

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
        except (Finding, redis.ResponseError):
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
            if None not in words and (got := send(self, self.port, *words)) != want:
                raise Finding(f"{words} differs\n  SELECT:   {want}\n  hotcache: {got}")


def port_actors(
    trial: Trial, dsn: str, port: int, tables: list[Table], rng: Random
) -> Iterator[Actor]:
    """Gives the reader role a password for this trial, and logs in with it."""
    password = secrets.token_hex(16)
    with connect(dsn) as admin:
        admin.execute(f"ALTER ROLE {definitions.READER} LOGIN PASSWORD '{password}'".encode())
    # The client has a pool, which gives each thread a connection of its own.
    client = redis.Redis(
        "localhost", port, username=definitions.READER, password=password, decode_responses=True
    )
    yield PortLedgerReader(trial, dsn, Random(rng.random()), client)
    yield PortTableReader(trial, dsn, rng, client, tables)
