"""Checks reads that can share no snapshot with a SELECT.

These are reads through the Redis port, and calls that wait for the lock of a rewrite and must
then take a fresh snapshot. They read a ledger, whose rows all carry one version that only rises.
"""

import json
from random import Random
from typing import Any

import psycopg

from . import definitions
from .session import CONTENTION, Actor, Finding, Trial, connect
from .steps import Script, Step
from .traffic import Traffic

ROWS = 4
PLACE = f"(id + version) % {ROWS}"


def create(rng: Random) -> list[str]:
    table = "CREATE TABLE ledger (id int PRIMARY KEY, version int NOT NULL)"
    partitioned = [
        f"{table} PARTITION BY RANGE (id)",
        "CREATE TABLE ledger_low PARTITION OF ledger FOR VALUES FROM (0) TO (2)",
        f"CREATE TABLE ledger_high PARTITION OF ledger FOR VALUES FROM (2) TO ({ROWS})",
    ]
    return rng.choice([[table], partitioned]) + [
        f"CREATE INDEX ledger_order ON ledger (({PLACE}))",
        "CREATE INDEX ledger_even ON ledger (id) WHERE version % 2 = 0",
        f"INSERT INTO ledger SELECT generate_series(0, {ROWS - 1}), 0",
        f"GRANT SELECT ON ledger TO {definitions.READER}",
        "SELECT hotcache.watch('ledger')",
    ]


# Rewrites whichever table holds row 0. The lock on the parent lets only readers of it by.
REFILL = """LOCK ONLY ledger IN EXCLUSIVE MODE; DO $$
DECLARE
    part regclass := (SELECT tableoid FROM ledger WHERE id = 0);
    saved ledger[] := ARRAY(SELECT l FROM ledger l WHERE tableoid = part);
BEGIN
    EXECUTE format('TRUNCATE %s', part);
    INSERT INTO ledger SELECT * FROM unnest(saved);
END$$"""


def bookkeeper(traffic: Traffic) -> Script:
    """Raises the version, spoils it and rolls back, or rewrites the ledger as it is."""
    rng = traffic.rng
    changes = {
        "UPDATE ledger SET version = version + 1; COMMIT": 20,
        "UPDATE ledger SET version = -1; ROLLBACK": 4,
        f"{REFILL}; COMMIT": 1,
    }
    change = rng.choices(list(changes), list(changes.values()))[0]
    statements = ["BEGIN", *traffic.draw_apply_delay(), change]
    return [Step("; ".join(statements), pause=rng.expovariate(1 / 0.015))]


class LedgerReader(Actor):
    """A reply holds one version, between those that SELECT sees before and after it."""

    def __init__(self, name: str, trial: Trial, dsn: str, rng: Random) -> None:
        super().__init__(name, trial)
        self.connection = connect(dsn)
        self.rng = rng

    def close(self) -> None:
        self.connection.close()

    def act(self) -> None:
        try:
            self.check_some_reads()
        except psycopg.Error as error:
            if error.sqlstate not in CONTENTION:
                raise
        self.trial.stop.wait(0.01)

    def check_some_reads(self) -> None:
        seen = self.committed_version()
        for _ in range(self.rng.randint(1, 10)):
            read, count = self.rng.choice([(self.one, 1), (self.all, ROWS), (self.listed, ROWS)])
            rows = read()
            versions = {row["version"] for row in rows if row}
            if len(rows) != count or None in rows or len(versions) != 1 or min(versions) < seen:
                raise Finding(f"the ledger read {rows} after version {seen} was visible")
            seen = min(versions)
            if (total := self.total()) not in (0, ROWS):
                raise Finding(f"the ledger had a total of {total}, which no snapshot has")
        if seen > self.committed_version():
            raise Finding(f"the ledger had version {seen} before it was committed")

    def committed_version(self) -> int:
        self.tally.selects += 1
        return int(self.connection.execute("SELECT max(version) FROM ledger").fetchall()[0][0])

    def listed(self) -> list[Any]:
        page = self.page()
        places = [(row["id"] + row["version"]) % ROWS for row in page["rows"]]
        if places != list(range(ROWS)) or page["total"] != ROWS:
            raise Finding(f"the ledger had a page whose list and rows disagree: {page}")
        return list(page["rows"])

    def call(self, function: str, arguments: str) -> Any:
        sql = f"SELECT hotcache.{function}({arguments})::text"
        self.history.append(sql)
        self.tally.reads[function] += 1
        return json.loads(self.connection.execute(sql.encode()).fetchall()[0][0] or "null")

    def one(self) -> list[Any]:
        return [self.call("get_json", f"'ledger', {self.rng.randrange(ROWS)}")]

    def all(self) -> list[Any]:
        keys = self.rng.sample(range(ROWS), ROWS)
        return list(self.call("get_many_json", f"'ledger', ARRAY{keys}"))

    def page(self) -> Any:
        if self.rng.random() < 0.5:
            return self.call("page_json", "'ledger', 'ledger_order'")
        return self.call("query_page_json", f"'ledger', 'SELECT id FROM ledger ORDER BY {PLACE}'")

    def total(self) -> Any:
        return self.call("total", "'ledger_even'")
