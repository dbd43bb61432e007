"""Runs scripts on one connection, and decides what counts as a finding."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

import psycopg

from . import definitions
from .steps import ROLES, Refusal, Script, Step

Connection = psycopg.Connection[tuple[Any, ...]]

# What concurrent sessions do to each other with or without hotcache.
CONTENTION = {
    "40001",  # serialization_failure
    "40P01",  # deadlock_detected
    "55P03",  # lock_not_available
    "57014",  # query_canceled
}
REFUSED_WRITE = {
    "23503",  # foreign_key_violation
    "23505",  # unique_violation
    "23514",  # check_violation: the partition is detached
}

# PostgreSQL's own failure when an upsert meets DETACH PARTITION CONCURRENTLY.
SERVER_RACE = "invalid arbiter index list"


class Finding(Exception):
    """Something that hotcache must never do."""


@dataclass
class Tally:
    reads: Counter[str] = field(default_factory=Counter)  # by function
    selects: int = 0
    scripts: int = 0
    abandoned: int = 0
    undecided: int = 0

    def add(self, other: "Tally") -> None:
        self.reads += other.reads
        self.selects += other.selects
        self.scripts += other.scripts
        self.abandoned += other.abandoned
        self.undecided += other.undecided


@dataclass
class Trial:
    """What the sessions of one seed share."""

    stop: threading.Event = field(default_factory=threading.Event)
    findings: list[str] = field(default_factory=list)
    settled_at: dict[str, float] = field(default_factory=dict)
    # Returns once every server has seen what is committed.
    catch_up: Callable[[], None] = lambda: None

    @contextmanager
    def unsettling(self, tables: tuple[str, ...]) -> Iterator[None]:
        """Brackets DDL, such as GRANT, that neither waits for readers nor obeys their snapshots.

        Two plain SELECTs of a transaction that overlaps it can disagree as well.
        """
        self.settled_at.update(dict.fromkeys(tables, float("inf")))
        try:
            yield
            if tables:
                self.catch_up()
        finally:
            self.settled_at.update(dict.fromkeys(tables, monotonic()))

    def settled_since(self, tables: list[str], moment: float) -> bool:
        return all(self.settled_at.get(table, 0) < moment for table in tables)


def connect(dsn: str) -> Connection:
    connection = psycopg.connect(dsn, autocommit=True, prepare_threshold=None)
    connection.execute(
        f"SET search_path = {definitions.SEARCH_PATHS[0]}; SET checker.tenant = true;"
        " SET client_min_messages = warning; SET client_encoding = UTF8; SET jit = off;"
        " SET plan_cache_mode = force_generic_plan; SET deadlock_timeout = '30ms'"
    )
    return connection


class Actor(threading.Thread):
    """Repeats one action until the trial stops, or ends the trial with a finding."""

    def __init__(self, name: str, trial: Trial) -> None:
        super().__init__(name=name, daemon=True)
        self.trial = trial
        self.tally = Tally()
        self.history: deque[str] = deque(maxlen=8)

    def act(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def run(self) -> None:
        try:
            while not self.trial.stop.is_set():
                self.act()
        except Finding as finding:
            self.report(str(finding))
        except Exception as error:  # a crashed server or a fault of the checker, too
            self.report(f"{type(error).__name__}: {error}")
        finally:
            self.close()

    def report(self, what: str) -> None:
        history = "".join(f"\n    {sql[:300]}" for sql in list(self.history))
        self.trial.findings.append(f"{what}\n  last statements of {self.name}:{history}")
        self.trial.stop.set()


class Session(Actor):
    def __init__(self, name: str, trial: Trial, dsn: str, draw: Callable[[], Script]) -> None:
        super().__init__(name, trial)
        self.dsn = dsn
        self.connection = self.connect()
        self.on_standby = self.connection.info.parameter_status("in_hot_standby") == "on"
        self.draw = draw
        self.script_began = 0.0

    def connect(self) -> Connection:
        connection = connect(self.dsn)
        connection.add_notice_handler(self.on_warning)
        return connection

    def on_warning(self, warning: psycopg.errors.Diagnostic) -> None:
        """Leaked resources and failed aborts are only ever warnings."""
        # warm() rightly warns of a table whose trigger is off just now.
        expected = (warning.message_primary or "").startswith("cannot warm table")
        if not expected and warning.sqlstate not in CONTENTION:
            self.report(f"{warning.severity}: {warning.message_primary}")

    def close(self) -> None:
        self.connection.close()

    def act(self) -> None:
        previous_began, self.script_began = self.script_began, monotonic()
        self.tally.scripts += 1
        script = self.draw()
        # Servers such as 16.14 and 17.10 keep a plan's policies when a role's rights change,
        # which makes the SELECT wrong.
        if self.trial.settled_at.get(ROLES, 0) > previous_began:
            script = [Step("DISCARD PLANS", if_refused=Refusal.REPEAT), *script]
        for step in script:
            while not self.attempt(step) and step.if_refused != Refusal.GO_ON:
                if step.if_refused == Refusal.ABANDON_SCRIPT or self.trial.stop.is_set():
                    self.tally.abandoned += 1
                    return
            if step.pause:
                self.trial.stop.wait(step.pause)

    def attempt(self, step: Step) -> bool:
        """Runs a step; if another session gets in its way, rolls back and returns false."""
        self.history.append(step.sql)
        try:
            with self.trial.unsettling(step.unsettles):
                cursor = self.connection.execute(step.sql.encode())
        except psycopg.Error as error:
            # Replay ends a session that it deadlocks with inside a subtransaction. A crash
            # would end the trial's own connection as well, and be noticed there.
            if self.on_standby and self.connection.broken:
                self.connection = self.connect()
                return False
            if error.sqlstate not in CONTENTION | REFUSED_WRITE and str(error) != SERVER_RACE:
                raise Finding(f"unexpected error {error.sqlstate}: {error}") from error
            self.roll_back()
            return False
        if step.read or step.expect_no_rows:
            self.judge(step, cursor.fetchall())
        return True

    def roll_back(self) -> None:
        while self.connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            try:
                self.connection.execute("ROLLBACK")
            except psycopg.errors.QueryCanceled:
                pass  # a timeout that was meant for the statement before

    def judge(self, step: Step, rows: list[tuple[Any, ...]]) -> None:
        read = step.read
        if read is None:
            if rows:
                raise Finding(f"entries differ from the table: {rows[:5]}")
            return
        compared, difference = rows[0]
        if difference is None:
            self.tally.reads[read.function] += compared
            self.tally.selects += min(step.selects, compared)
        elif self.trial.settled_since([table.name for table in read.tables], self.script_began):
            raise Finding(
                f"{read.function} differs from SELECT: {difference[:3000]}\n"
                f"  call: {read.got}\n  query: {read.want}\n  arguments: {read.arguments}"
            )
        else:
            self.tally.undecided += 1
