"""One seed from start to end: build its schema, run its sessions, collect what they found."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from random import Random
from time import monotonic, sleep

from psycopg import sql

from . import definitions, ledger, redis_port
from .operations import Operations
from .reads import Read, draw_reads
from .schema import Table, draw_tables
from .session import Actor, Connection, Session, Tally, Trial
from .traffic import PREPARED_PREFIX, Traffic

READERS = 2
WRITERS = 3

# A session that has not finished its script this long after the end is taken to hang.
PATIENCE = 60.0


@dataclass(frozen=True)
class Options:
    dsn: str
    seconds: float
    apply_delay: int
    longest: int
    standby: str | None
    resp_port: int | None


@dataclass(frozen=True)
class Plan:
    """All that a seed decides before traffic starts."""

    seed: int
    tables: list[Table]
    reads: list[Read]
    setup: list[str]
    write_pause: float
    ddl_pause: float

    def rng(self, session: str) -> Random:
        return Random(f"{self.seed} {session}")


def draw_plan(seed: int, replicate: bool) -> Plan:
    rng = Random(seed)
    tables = draw_tables(rng)
    reads = draw_reads(rng, tables)
    setup = list(definitions.create_all(rng, tables, replicate))
    setup += [read.definition() for read in reads] + ledger.create(rng)
    return Plan(seed, tables, reads, setup, rng.choice([0.002, 0.01, 0.03]), rng.choice([0.1, 0.6]))


def tear_down(admin: Connection) -> None:
    """Removes what an earlier trial has left, also one that ended in a crash."""
    leftovers = admin.execute(
        "SELECT gid FROM pg_prepared_xacts WHERE starts_with(gid, %s)", [PREPARED_PREFIX]
    )
    for (identifier,) in leftovers.fetchall():
        admin.execute(sql.SQL("ROLLBACK PREPARED {}").format(identifier))
    for statement in definitions.TEARDOWN:
        admin.execute(statement.encode())


def wait_for_replay(primary: Connection, standby: Connection) -> None:
    """Returns once the standby has replayed all that the primary has committed."""
    # A commit that waits for its flush pushes out the asynchronous ones before it.
    primary.execute(
        "SET LOCAL synchronous_commit = local;"
        " SELECT pg_logical_emit_message(true, 'hotcache_checker', '')"
    )
    position = primary.execute("SELECT pg_current_wal_flush_lsn()").fetchall()[0]
    while standby.execute("SELECT pg_last_wal_replay_lsn() < %s", position).fetchall()[0][0]:
        sleep(0.002)


def cast_actors(plan: Plan, options: Options, trial: Trial) -> Iterator[Actor]:
    def traffic(name: str, standby: bool = False) -> Traffic:
        return Traffic(
            plan.rng(name),
            name,
            plan.tables,
            plan.reads,
            plan.write_pause,
            options.apply_delay,
            options.longest,
            standby,
        )

    def operations(name: str) -> Operations:
        return Operations(traffic(name), plan.ddl_pause, bool(options.standby))

    for name in (f"reader{number}" for number in range(READERS)):
        yield Session(name, trial, options.dsn, traffic(name).reader)
    for name in (f"writer{number}" for number in range(WRITERS)):
        yield Session(name, trial, options.dsn, traffic(name).writer)
    yield Session("laggard", trial, options.dsn, traffic("laggard").laggard)
    yield Session("migration", trial, options.dsn, operations("migration").migration)
    yield Session("upkeep", trial, options.dsn, operations("upkeep").upkeep)
    for name in ("bookkeeper0", "bookkeeper1"):
        yield Session(name, trial, options.dsn, partial(ledger.bookkeeper, traffic(name)))
    yield ledger.LedgerReader("the ledger reader", trial, options.dsn, plan.rng("ledger"))
    if options.standby:
        yield Session("standby", trial, options.standby, traffic("standby", True).reader)
        yield Session("standby laggard", trial, options.standby, traffic("late", True).laggard)
    if options.resp_port:
        rng = plan.rng("port")
        yield from redis_port.port_actors(trial, options.dsn, options.resp_port, plan.tables, rng)


def run_actors(actors: list[Actor], trial: Trial, seconds: float) -> Tally:
    for actor in actors:
        actor.start()
    trial.stop.wait(seconds)
    trial.stop.set()

    tally = Tally()
    deadline = monotonic() + PATIENCE
    for actor in actors:
        actor.join(max(0, deadline - monotonic()))
        if actor.is_alive():
            actor.report("a session hangs")
        tally.add(actor.tally)
    return tally


def run_trial(
    plan: Plan, options: Options, admin: Connection, standby: Connection | None
) -> tuple[Tally, list[str]]:
    """Returns what was compared and what was found. After a finding the tables stay."""
    trial = Trial()
    if standby:
        trial.catch_up = partial(wait_for_replay, admin, standby)
    tear_down(admin)
    for statement in plan.setup:
        admin.execute(statement.encode())
    trial.catch_up()

    tally = run_actors(list(cast_actors(plan, options, trial)), trial, options.seconds)
    if not trial.findings:
        tear_down(admin)
    return tally, trial.findings
