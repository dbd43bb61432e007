"""Draws what an operator or a migration tool does to tables that are in use.

Each script leaves the schema as the other generators expect it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from . import definitions, writes
from .schema import Table
from .steps import Script, Step

# How long a passing state lasts, such as a disabled trigger: enough for some writes and reads.
WHILE = 0.04


@dataclass
class Operations:
    """The generator of the one session that runs DDL, and of the one that tends the cache."""

    rng: Random
    tables: list[Table]
    ddl_pause: float
    replicate: bool

    def migration(self) -> Script:
        kinds: list[Callable[[Table], Script]] = [
            self.reshape,
            self.rewrite,
            self.truncate,
            self.reindex,
            self.suspend_trigger,
            self.suspend_trigger,
            self.write_unwatched,
            self.rewatch,
            self.revoke,
            self.toggle_row_security,
            self.redefine_functions,
            self.rename_label,
            self.detach,
        ]
        table = self.rng.choice([table for table in self.tables if table.popularity >= 1])
        script = [replace(step, insist=True) for step in self.rng.choice(kinds)(table)]
        # A miss on the Redis port may queue behind DDL that waits for the port's own checker:
        # a deadlock that the server cannot see.
        patience = Step(
            "SET lock_timeout = '500ms'", pause=self.rng.expovariate(1 / self.ddl_pause)
        )
        return [patience, *script]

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
            "SELECT hotcache.refresh()": 1,
            "SELECT count(*) FROM hotcache.entries, hotcache.stats": 1,
            f"VACUUM {table.name}": 4,
        }
        sql = rng.choices(list(choices), list(choices.values()))[0]
        return [Step(sql, expect_no_rows="verify" in sql, pause=rng.expovariate(1 / 0.05))]

    def transaction(self, *statements: str) -> Step:
        return Step("; ".join(["BEGIN", *statements, self.rng.choice(["COMMIT"] * 4 + ["ABORT"])]))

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
            Step(f"{alter} ADD extra varchar(9) DEFAULT '{writes.pick(self.rng)}'", pause=WHILE),
            Step(f"{alter} {change}", pause=WHILE),
            Step(f"{alter} RENAME extra TO spare", pause=WHILE),
            Step(f"{alter} DROP spare"),
        ]

    def rewrite(self, table: Table) -> Script:
        write = writes.update(self.rng, table)
        alter = f"ALTER TABLE {table.name} ALTER n TYPE int USING n + 1"
        choices = [
            Step(f"VACUUM FULL {table.name}"),
            Step(f"CLUSTER {table.name} USING {table.name}_pkey"),
            self.transaction(alter, write),
            self.transaction(f"LOCK {table.name}", write, alter),
            self.transaction("SAVEPOINT s", alter, "ROLLBACK TO s", write),
        ]
        return [self.rng.choice(choices)]

    def truncate(self, table: Table) -> Script:
        name = self.rng.choice([table.name] + [part.name for part in table.partitions])
        truncate = f"TRUNCATE {name} CASCADE"
        refill = [writes.populate(t) for t in self.tables if t is table or t.target is table]
        if self.rng.random() < 0.5:
            return [self.transaction(truncate, *refill)]
        return [Step(truncate, pause=WHILE), Step("; ".join(refill))]

    def reindex(self, table: Table) -> Script:
        index = self.rng.choice(table.indexes)
        choices = [
            Step(f"REINDEX TABLE {table.name}"),
            self.transaction(f"DROP INDEX {index.name}", definitions.create_index(table, index)),
        ]
        return [self.rng.choice(choices)]

    def suspend_trigger(self, table: Table) -> Script:
        name = self.rng.choice([table.name] + [part.name for part in table.leaves])
        return [
            Step(f"ALTER TABLE {name} DISABLE TRIGGER USER", pause=WHILE),
            Step(f"ALTER TABLE {name} ENABLE TRIGGER USER"),
        ]

    def write_unwatched(self, table: Table) -> Script:
        """What a bulk loader does: no other session ever sees the trigger disabled."""
        return [
            self.transaction(
                f"ALTER TABLE {table.name} DISABLE TRIGGER USER",
                f"UPDATE {table.name} SET n = n + 1",
                f"ALTER TABLE {table.name} ENABLE TRIGGER USER",
            )
        ]

    def rewatch(self, table: Table) -> Script:
        ttl = self.rng.choice(["NULL", "NULL", "'1 s'"])
        watch = Step(definitions.watch(table, self.replicate, ttl))
        unwatch = Step(f"SELECT hotcache.unwatch('{table.name}')", pause=WHILE)
        return self.rng.choice([[watch], [unwatch, watch]])

    def revoke(self, table: Table) -> Script:
        privilege, role = f"SELECT ON {table.name}", definitions.READER
        return [
            Step(f"REVOKE {privilege} FROM {role}", unsettles=(table.name,), pause=WHILE),
            Step(f"GRANT {privilege} TO {role}", unsettles=(table.name,)),
        ]

    def toggle_row_security(self, table: Table) -> Script:
        there, back = ("DISABLE", "ENABLE") if table.row_security else ("ENABLE", "DISABLE")
        return [
            Step(f"ALTER TABLE {table.name} {there} ROW LEVEL SECURITY", pause=WHILE),
            Step(f"ALTER TABLE {table.name} {back} ROW LEVEL SECURITY"),
        ]

    def redefine_functions(self, table: Table) -> Script:
        value = self.rng.randrange(1000)
        choices = [
            Step(definitions.define_render(table, value), unsettles=(table.name,)),
            Step(definitions.define_threshold(definitions.SCHEMA, value), unsettles=self.names()),
        ]
        return [self.rng.choice(choices)]

    def rename_label(self, _: Table) -> Script:
        rename = "ALTER TYPE mood RENAME VALUE"
        return [
            Step(f"{rename} 'calm' TO 'still'", unsettles=self.names(), pause=WHILE),
            Step(f"{rename} 'still' TO 'calm'", unsettles=self.names()),
        ]

    def detach(self, _: Table) -> Script:
        table = next(table for table in self.tables if table.partitions)
        if any(other.target is table for other in self.tables):
            return self.truncate(table)  # the foreign key would forbid detaching
        part = self.rng.choice(table.partitions)
        alter = f"ALTER TABLE {part.parent}"
        return [
            Step(f"{alter} DETACH PARTITION {part.name}", unsettles=(table.name,)),
            Step(f"UPDATE {part.name} SET n = n + 1", pause=WHILE),
            Step(
                f"{alter} ATTACH PARTITION {part.name} FOR VALUES {part.bound}",
                unsettles=(table.name,),
            ),
        ]

    def names(self) -> tuple[str, ...]:
        return tuple(table.name for table in self.tables)
