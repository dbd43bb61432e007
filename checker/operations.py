"""Draws what an operator or a migration tool does to tables that are in use.

Each script leaves the schema as the other generators expect it.
"""

from collections.abc import Callable

from . import definitions, writes
from .schema import Table
from .steps import ROLES, Refusal, Script, Step
from .traffic import BRIEF, READ_COMMITTED, Traffic, begin

# How long a passing state lasts, such as a disabled trigger: enough for some writes and reads.
WHILE = 0.04


def firmly(sql: str, *unsettles: str, pause: float = 0.0) -> Step:
    """A step that later ones rely on."""
    return Step(sql, unsettles=unsettles, if_refused=Refusal.REPEAT, pause=pause)


def for_a_while(there: str, back: str, *unsettles: str) -> Script:
    return [firmly(there, *unsettles, pause=WHILE), firmly(back, *unsettles)]


class Operations:
    """The generator of the one session that runs DDL, or of the one that tends the cache."""

    def __init__(self, traffic: Traffic, ddl_pause: float, replicate: bool) -> None:
        self.traffic = traffic
        self.rng = traffic.rng
        self.tables = traffic.tables
        self.names = [table.name for table in traffic.tables]
        self.ddl_pause = ddl_pause
        self.replicate = replicate

    def migration(self) -> Script:
        kinds: list[Callable[[Table], Script]] = [
            self.reshape,
            self.rewrite,
            self.truncate,
            self.reindex,
            self.suspend_trigger,
            self.write_unwatched,
            self.write_unwatched,
            self.rewatch,
            self.revoke,
            self.toggle_row_security,
            self.redefine_functions,
            self.alter_types,
            self.detach,
            self.regret,
            self.write_in_bulk,
        ]
        table = self.rng.choice([table for table in self.tables if table.popularity >= 1])
        # A miss on the Redis port may queue behind DDL that waits for the port's own checker:
        # a deadlock that the server cannot see.
        patience = Step(
            "SET lock_timeout = '500ms'", pause=self.rng.expovariate(1 / self.ddl_pause)
        )
        return [patience, *self.rng.choice(kinds)(table)]

    def upkeep(self) -> Script:
        rng = self.rng
        table = rng.choice(self.tables)
        key = table.key_values(writes.pick(rng))
        argument = key[0] if len(key) == 1 else f"ROW({', '.join(key)})"
        choices = {
            f"SELECT * FROM hotcache.verify('{table.name}')": 8,
            f"SELECT hotcache.evict('{table.name}', {argument})": 8,
            f"SELECT hotcache.flush('{table.name}')": 2,
            f"SELECT hotcache.warm('{table.name}')": 1,
            f"SELECT hotcache.warm('{table.name}', ARRAY[{argument}])": 2,
            "SELECT hotcache.refresh()": 1,
            "SELECT count(*) FROM hotcache.entries, hotcache.stats": 1,
            f"VACUUM {table.name}": 4,
        }
        sql = rng.choices(list(choices), list(choices.values()))[0]
        return [Step(sql, expect_no_rows="verify" in sql, pause=rng.expovariate(1 / 0.05))]

    def transaction(self, table: Table, *statements: str) -> Script:
        """Runs DDL, reads what only this transaction can see yet, and ends in any way."""
        opening = [begin(READ_COMMITTED, table), *self.traffic.draw_apply_delay()]
        script = [Step("; ".join([*opening, *statements])), self.traffic.compare(table, BRIEF)]
        return script + self.traffic.ending(0, odds=(4, 1, 1))

    def reshape(self, table: Table) -> Script:
        alter = f"ALTER TABLE {table.name}"
        change = self.rng.choice(
            [
                "ALTER extra TYPE text",
                "ALTER extra DROP DEFAULT, ALTER extra TYPE int USING length(extra)",
                "ALTER extra SET DEFAULT 'later'",
            ]
        )
        return [
            firmly(f"{alter} ADD extra varchar(9) DEFAULT '{writes.pick(self.rng)}'", pause=WHILE),
            firmly(f"{alter} {change}", pause=WHILE),
            *for_a_while(f"{alter} RENAME extra TO spare", f"{alter} DROP spare"),
        ]

    def rewrite(self, table: Table) -> Script:
        write = writes.update(self.rng, table)
        alter = f"ALTER TABLE {table.name} ALTER n TYPE int USING n + 1"
        choices = [
            [Step(f"VACUUM FULL {self.any_part(table)}")],
            [Step(f"CLUSTER {table.name} USING {table.name}_pkey")],
            self.transaction(table, alter, write),
            self.transaction(table, f"LOCK {table.name}", write, alter),
            self.transaction(table, "SAVEPOINT s", alter, "ROLLBACK TO s", write),
        ]
        return self.rng.choice(choices)

    def truncate(self, table: Table) -> Script:
        truncate = f"TRUNCATE {self.any_part(table)} CASCADE"
        refill = [writes.populate(t) for t in self.tables if t is table or t.target is table]
        at_once = self.transaction(table, truncate, *refill)
        return self.rng.choice([at_once, for_a_while(truncate, "; ".join(refill))])

    def reindex(self, table: Table) -> Script:
        index = self.rng.choice(table.indexes)
        choices = [
            [Step(f"REINDEX TABLE {table.name}")],
            self.transaction(
                table, f"DROP INDEX {index.name}", definitions.create_index(table, index)
            ),
        ]
        if not table.partitions:
            name = self.rng.choice([index.name, f"{table.name}_pkey"])
            choices.append([Step(f"REINDEX INDEX CONCURRENTLY {name}", unsettles=(table.name,))])
        return self.rng.choice(choices)

    def suspend_trigger(self, table: Table) -> Script:
        alter = f"ALTER TABLE {self.any_part(table)}"
        return for_a_while(f"{alter} DISABLE TRIGGER USER", f"{alter} ENABLE TRIGGER USER")

    def write_unwatched(self, table: Table) -> Script:
        """What a bulk loader does: no other session ever sees the trigger disabled."""
        name = self.any_part(table)
        return self.transaction(
            table,
            f"ALTER TABLE {name} DISABLE TRIGGER USER",
            f"UPDATE {name} SET n = n + 1",
            f"ALTER TABLE {name} ENABLE TRIGGER USER",
        )

    def write_in_bulk(self, _: Table) -> Script:
        """Enough changes to overflow the logs of lists, or to have them dropped instead."""
        table = max(self.tables, key=lambda table: table.size)
        updates = [f"UPDATE {table.name} SET n = n + 1"] * self.rng.choice([1, 3])
        return self.transaction(table, *updates)

    def rewatch(self, table: Table) -> Script:
        watch = definitions.watch(table, self.replicate, self.rng.choice(["NULL", "NULL", "'1 s'"]))
        unwatch = f"SELECT hotcache.unwatch('{table.name}')"
        return self.rng.choice([[Step(watch)], for_a_while(unwatch, watch)])

    def revoke(self, table: Table) -> Script:
        privilege, reader, narrow = (
            f"SELECT ON {table.name}",
            definitions.READER,
            definitions.NARROW,
        )
        choices = [
            for_a_while(
                f"REVOKE {privilege} FROM {reader}", f"GRANT {privilege} TO {reader}", table.name
            ),
            for_a_while(
                f"GRANT {reader} TO {narrow}", f"REVOKE {reader} FROM {narrow}", ROLES, *self.names
            ),
        ]
        return self.rng.choice(choices)

    def toggle_row_security(self, table: Table) -> Script:
        there, back = ("DISABLE", "ENABLE") if table.row_security else ("ENABLE", "DISABLE")
        alter = f"ALTER TABLE {table.name} {{}} ROW LEVEL SECURITY"
        exempt = f"ALTER ROLE {definitions.READER} {{}}BYPASSRLS"
        choices = [
            for_a_while(alter.format(there), alter.format(back)),
            for_a_while(exempt.format(""), exempt.format("NO"), ROLES, *self.names),
        ]
        return self.rng.choice(choices)

    def redefine_functions(self, table: Table) -> Script:
        value = self.rng.randrange(1000)
        choices = [
            firmly(definitions.define_render(table, value), table.name),
            firmly(definitions.define_threshold(definitions.SCHEMA, value), *self.names),
        ]
        return [self.rng.choice(choices)]

    def alter_types(self, _: Table) -> Script:
        """Changes how values print, with no change to any table."""
        rename, old, new = self.rng.choice(
            [
                ("mood RENAME VALUE", "'calm'", "'still'"),
                ("stamped RENAME ATTRIBUTE", "at", "since"),
            ]
        )
        alter = f"ALTER TYPE {rename}"
        return for_a_while(f"{alter} {old} TO {new}", f"{alter} {new} TO {old}", *self.names)

    def regret(self, table: Table) -> Script:
        """Reads under definitions that are never committed, and must leave no trace."""
        change = self.rng.choice(
            [
                definitions.define_render(table, -1),
                definitions.define_threshold(definitions.SCHEMA, -1),
                "ALTER TYPE mood RENAME VALUE 'glad' TO 'never'",
                f"ALTER TABLE {table.name} ADD never int DEFAULT 1",
            ]
        )
        reads = [self.traffic.compare(table, BRIEF) for _ in range(10)]
        return [Step(f"{begin(READ_COMMITTED, table)}; {change}"), *reads, Step("ROLLBACK")]

    def detach(self, _: Table) -> Script:
        table = next(table for table in self.tables if table.partitions)
        if any(other.target is table for other in self.tables):
            return self.truncate(table)  # the foreign key would forbid detaching
        part = self.rng.choice(table.partitions)
        detach = f"ALTER TABLE {part.parent} DETACH PARTITION {part.name}"
        attach = f"ALTER TABLE {part.parent} ATTACH PARTITION {part.name} FOR VALUES {part.bound}"
        finish = (
            "DO $$BEGIN CASE (SELECT inhdetachpending FROM pg_inherits"
            f" WHERE inhrelid = '{part.name}'::regclass) WHEN true THEN {detach} FINALIZE;"
            f" WHEN false THEN {detach}; ELSE NULL; END CASE; END$$"
        )
        script = [
            firmly(finish, table.name),
            *for_a_while(f"UPDATE {part.name} SET n = n + 1", attach, table.name),
        ]
        # PostgreSQL adds a constraint here that breaks a subpartition whose columns are reordered.
        if part.partition_by or part.parent != table.name or self.rng.random() < 0.5:
            return script
        start = Step(f"{detach} CONCURRENTLY", unsettles=(table.name,), if_refused=Refusal.GO_ON)
        return [start, *script]

    def any_part(self, table: Table) -> str:
        return self.rng.choice([table.name] + [part.name for part in table.partitions])
