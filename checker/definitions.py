"""The SQL that creates drawn tables with their roles and functions, and removes them again."""

from collections.abc import Iterator
from random import Random

from . import datatypes, writes
from .schema import Column, Index, Table

SCHEMA = "hotcache_checker"

# Holds a second function named threshold(), which sessions with the other search path find.
SHADOW = "hotcache_checker_shadow"
SEARCH_PATHS = (f"{SCHEMA}, public", f"{SHADOW}, {SCHEMA}, public")

# The roles may read whole tables, the indexed columns alone, and nothing.
READER = "hotcache_checker_reader"
NARROW = "hotcache_checker_narrow"
STRANGER = "hotcache_checker_stranger"
ROLES = (READER, NARROW, STRANGER)

TEARDOWN = [f"DROP SCHEMA IF EXISTS {SCHEMA}, {SHADOW} CASCADE"] + [
    f"DROP ROLE IF EXISTS {role}" for role in ROLES
]


def create_all(rng: Random, tables: list[Table], replicate: bool) -> Iterator[str]:
    yield "CREATE EXTENSION IF NOT EXISTS citext SCHEMA public"
    yield from (f"CREATE ROLE {role}" for role in ROLES)
    for schema in (SCHEMA, SHADOW):
        yield f"CREATE SCHEMA {schema}"
        yield f"GRANT USAGE ON SCHEMA {schema} TO PUBLIC"
    yield from datatypes.DEFINITIONS
    yield define_threshold(SCHEMA, 300)
    yield define_threshold(SHADOW, 600)
    yield "CREATE FUNCTION bucket(int) RETURNS int IMMUTABLE LANGUAGE plpgsql" + (
        " AS 'BEGIN RETURN $1 % 3; END'"
    )
    for table in tables:
        yield from create_table(rng, table)
        yield from (create_index(table, index) for index in table.indexes)
        yield from grant_access(table)
        yield define_render(table, 0)
        yield writes.populate(table)
        yield from meddle(rng, table)
        yield f"ANALYZE {table.name}"
        yield watch(table, replicate)


def declare(columns: list[Column]) -> str:
    return ", ".join(f"{column.name} {column.type.declaration}" for column in columns)


def create_table(rng: Random, table: Table) -> Iterator[str]:
    columns = table.key + table.columns
    constraints = f"PRIMARY KEY ({table.key_names})"
    if table.target:
        constraints += (
            f", FOREIGN KEY ({table.target.key_names}) REFERENCES {table.target.name}"
            " ON DELETE CASCADE ON UPDATE CASCADE"
        )
    yield f"CREATE TABLE {table.name} ({declare(shuffled(rng, columns))}, {constraints})" + (
        partition_clause(table.partition_by)
    )
    yield f"CREATE TYPE {table.name}_key AS ({declare(table.key)})"

    # Attached, not created in place, so that each has a column order of its own.
    for part in table.partitions:
        yield f"CREATE TABLE {part.name} ({declare(shuffled(rng, columns))}," + (
            f" PRIMARY KEY ({table.key_names})){partition_clause(part.partition_by)}"
        )
        yield f"ALTER TABLE {part.parent} ATTACH PARTITION {part.name} FOR VALUES {part.bound}"

    for column in table.columns:
        if column.type in (datatypes.TOASTED, datatypes.BULKY):
            storage = rng.choice(["EXTERNAL", "EXTERNAL", "EXTENDED"])
            yield f"ALTER TABLE {table.name} ALTER {column.name} SET STORAGE {storage}"


def shuffled(rng: Random, columns: list[Column]) -> list[Column]:
    return rng.sample(columns, len(columns))


def partition_clause(partition_by: str) -> str:
    return f" PARTITION BY {partition_by}" if partition_by else ""


def create_index(table: Table, index: Index) -> str:
    where = f" WHERE {index.predicate}" if index.predicate else ""
    return f"CREATE INDEX {index.name} ON {table.name} ({index.ordering}){where}"


def grant_access(table: Table) -> Iterator[str]:
    yield f"GRANT SELECT ON {table.name} TO {READER}"
    # The reader's grant covers columns that are added later; this one does not.
    yield f"GRANT SELECT ({table.key_names}, grp, rank, n, live) ON {table.name} TO {NARROW}"
    yield f"CREATE POLICY tenant ON {table.name}" + (
        " USING (live = coalesce(current_setting('checker.tenant', true)::bool, true))"
    )
    if table.row_security:
        yield f"ALTER TABLE {table.name} ENABLE ROW LEVEL SECURITY"


def meddle(rng: Random, table: Table) -> Iterator[str]:
    """A trigger that changes a row again: before or after hotcache's own."""
    if rng.random() < 0.6:
        return
    same_row = table.key_is([f"NEW.{column.name}" for column in table.key])
    yield (
        f"CREATE FUNCTION meddle_{table.name}() RETURNS trigger LANGUAGE plpgsql AS"
        f" 'BEGIN IF NEW.n % 5 = 0 THEN UPDATE {table.name} SET n = n + 1, live = NOT live"
        f" WHERE {same_row}; END IF; RETURN NULL; END'"
    )
    yield (
        f"CREATE TRIGGER {rng.choice(['a_meddler', 'z_meddler'])} AFTER UPDATE ON {table.name}"
        f" FOR EACH ROW EXECUTE FUNCTION meddle_{table.name}()"
    )


def define_threshold(schema: str, value: int) -> str:
    """The function that query lists call."""
    return (
        f"CREATE OR REPLACE FUNCTION {schema}.threshold() RETURNS int"
        f" IMMUTABLE LANGUAGE sql AS 'SELECT {value}'"
    )


def define_render(table: Table, version: int) -> str:
    """The function behind a table's computed values; it is NULL for some rows."""
    return (
        f"CREATE OR REPLACE FUNCTION {SCHEMA}.render_{table.name}({table.name}) RETURNS text"
        f" IMMUTABLE LANGUAGE sql AS $$SELECT '{version}:' || $1.n || $1.live$$"
    )


def watch(table: Table, replicate: bool, ttl: str = "NULL") -> str:
    return f"SELECT hotcache.watch('{table.name}', {ttl}, {replicate})"
