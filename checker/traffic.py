"""Draws the transactions of reading and writing sessions."""

from dataclasses import dataclass
from random import Random

from . import definitions, writes
from .reads import Read
from .schema import Table
from .steps import Script, Step

READ_COMMITTED = "READ COMMITTED"
REPEATABLE_READ = "REPEATABLE READ"
SERIALIZABLE = "SERIALIZABLE"

PREPARED_PREFIX = "hotcache_checker_"

SETTINGS = {
    "TimeZone": ["UTC", "Asia/Tokyo", "America/New_York"],
    "DateStyle": ["ISO, MDY", "SQL, DMY", "German"],
    "IntervalStyle": ["postgres", "iso_8601", "sql_standard"],
    "extra_float_digits": ["1", "0", "-3"],
    "bytea_output": ["hex", "escape"],
    "checker.tenant": ["true", "false"],
}

# The work of one comparing statement, in single-row reads. Short statements put many fresh
# snapshots next to commits; long ones keep reading while commits overtake their snapshot.
BRIEF = (8,)
MIXED = (8, 8, 8, 50, 400)


@dataclass
class Traffic:
    """One session's generator."""

    rng: Random
    name: str
    tables: list[Table]
    reads: list[Read]
    write_pause: float
    apply_delay: int
    longest: int
    standby: bool = False

    def reader(self) -> Script:
        """A read-only transaction, now and then of a kind that hotcache must turn away."""
        rng = self.rng
        table = self.draw_table()
        isolation = rng.choices([READ_COMMITTED, REPEATABLE_READ, SERIALIZABLE], [10, 10, 1])[0]
        if self.standby and isolation == SERIALIZABLE:
            isolation = REPEATABLE_READ
        role = rng.choices(["NONE", *definitions.ROLES], [14, 6, 1, 1])[0]
        cached = isolation != SERIALIZABLE and (
            role == "NONE" or (role == definitions.READER and not table.row_security)
        )

        opening = [begin(isolation, table), f"SET LOCAL ROLE {role}", *self.draw_settings()]
        script = [Step("; ".join(opening))]
        script += [
            self.compare(table, (*MIXED, self.longest) if cached else BRIEF)
            for _ in range(rng.randint(1, 6))
        ]
        return script + [Step("COMMIT")]

    def laggard(self) -> Script:
        """A snapshot that grows old, holding no lock at first, so that DDL overtakes it too."""
        rng = self.rng
        age = rng.choice([0.002, 0.02, 0.2])
        script = [Step(f"BEGIN ISOLATION LEVEL {REPEATABLE_READ}; SELECT 1", pause=age)]
        script += [self.compare(self.draw_table(), BRIEF) for _ in range(rng.randint(2, 8))]
        return script + [Step("COMMIT")]

    def writer(self) -> Script:
        rng = self.rng
        table = self.draw_table()
        delay = self.draw_apply_delay()
        pause = rng.expovariate(1 / self.write_pause)
        if rng.random() < 0.6:
            return [Step("; ".join(delay + [writes.draw_write(rng, table)]), pause=pause)]

        isolation = rng.choices([READ_COMMITTED, REPEATABLE_READ, SERIALIZABLE], [6, 2, 1])[0]
        replica = ["SET LOCAL session_replication_role = replica"] if rng.random() < 0.003 else []
        script = [Step("; ".join([begin(isolation, table), *delay, *replica]))]
        for _ in range(rng.randint(1, 4)):
            script += self.writer_part(table, isolation, depth=0)
        return script + self.ending(pause)

    def writer_part(self, table: Table, isolation: str, depth: int) -> Script:
        rng = self.rng
        # An old snapshot can see a deleted row beside its own new one with the same key, and
        # the two have no defined order.
        new_keys = isolation == READ_COMMITTED
        write = Step(writes.draw_write(rng, table, new_keys))
        kind = rng.choices(
            ["write", "elsewhere", "read", "savepoint", "cursor", "within"],
            [6, 2, 3, 3 if depth < 2 else 0, 1, 1],
        )[0]
        if kind == "elsewhere":
            return [Step(writes.draw_write(rng, self.draw_table(), new_keys))]
        if kind == "read":
            return [write, self.compare(table, BRIEF)]
        if kind == "savepoint":
            inner = [s for _ in range(2) for s in self.writer_part(table, isolation, depth + 1)]
            ending = rng.choice(["ROLLBACK TO s; RELEASE s", "RELEASE s"])
            return [Step("SAVEPOINT s"), *inner, Step(ending), self.compare(table, BRIEF)]
        if kind == "write":
            return [write]

        compare = self.compare(table, BRIEF)
        if kind == "cursor":
            # The cursor keeps a snapshot from before the transaction's own write.
            fetch = Step("FETCH c; CLOSE c", compare.read, compare.selects)
            return [Step(f"DECLARE c CURSOR FOR {compare.sql}"), write, fetch]
        # Read between a change and its AFTER triggers.
        changed = f"WITH changed AS ({writes.update(rng, table)} RETURNING 1)"
        sql = f"{changed} {compare.sql} WHERE (SELECT count(*) FROM changed) >= 0"
        return [Step(sql, compare.read, compare.selects)]

    def ending(self, pause: float, odds: tuple[int, int, int] = (30, 5, 1)) -> Script:
        rng = self.rng
        ending = rng.choices(["COMMIT", "ROLLBACK", "PREPARE"], odds)[0]
        if ending != "PREPARE":
            return [Step(ending, pause=pause)]
        identifier = f"'{PREPARED_PREFIX}{self.name}'"
        outcome = rng.choice(["COMMIT", "COMMIT", "ROLLBACK"])
        return [
            Step(f"PREPARE TRANSACTION {identifier}", pause=rng.choice([0, 0.005])),
            Step(f"{outcome} PREPARED {identifier}", pause=pause),
        ]

    def compare(self, table: Table, efforts: tuple[int, ...]) -> Step:
        """A statement that compares one of the reads whose list or rows are this table's."""
        rng = self.rng
        read = rng.choice([read for read in self.reads if read.tables[0] is table])
        effort = rng.choice(efforts if table.popularity >= 1 else BRIEF)
        picks = [writes.pick(rng) for _ in range(rng.randint(2, 8))]
        rounds = max(1, effort // (read.cost * len(picks)))
        sql = f"SELECT * FROM {read.name}('{{{','.join(picks)}}}', {rounds})"
        return Step(sql, read, len(picks))

    def draw_table(self) -> Table:
        return self.rng.choices(self.tables, [table.popularity for table in self.tables])[0]

    def draw_settings(self) -> list[str]:
        rng = self.rng
        settings = []
        if rng.random() < 0.2:
            name = rng.choice(list(SETTINGS))
            settings.append(f"SET {name} = '{rng.choice(SETTINGS[name])}'")
        if rng.random() < 0.003:
            settings.append(f"SET search_path = {rng.choice(definitions.SEARCH_PATHS)}")
        if rng.random() < 0.002:
            settings.append("SET LOCAL hotcache.enabled = off")
        if rng.random() < 0.02:
            settings.append("SET LOCAL statement_timeout = 1")
        return settings

    def draw_apply_delay(self) -> list[str]:
        """Delays differ, so that commits are applied in another order than they appear."""
        share = self.rng.choice([0, 0, self.rng.random()])
        if not self.apply_delay:
            return []
        return [f"SET LOCAL hotcache.apply_delay = {int(share * self.apply_delay)}"]


def begin(isolation: str, table: Table) -> str:
    """Opens a transaction that will read `table`.

    Under READ COMMITTED a plain SELECT locks its tables before it takes its snapshot. A
    function's SELECT cannot, so the locks are taken for it here.
    """
    opening = f"BEGIN ISOLATION LEVEL {isolation}"
    if isolation != READ_COMMITTED:
        return opening
    names = f"{table.target.name}, {table.name}" if table.target else table.name
    return f"{opening}; LOCK {names} IN ACCESS SHARE MODE"
