"""Draws statements that change rows."""

from collections.abc import Callable
from random import Random

from .schema import Column, Table

PICKS = 1 << 20


def pick(rng: Random) -> str:
    return str(rng.randrange(PICKS))


def insert_picks(table: Table, picks: str) -> str:
    """An INSERT of one row for each integer of a query. A link needs its target to exist."""
    names = ", ".join(column.name for column in table.key + table.columns)
    values = table.key_values("p") + [
        column.value(f"abs(hashint4(p + {salt}) / 2)") for salt, column in enumerate(table.columns)
    ]
    select = f"SELECT {', '.join(values)} FROM ({picks}) picks (p)"
    if table.target:
        target = table.target
        select += f" WHERE EXISTS (SELECT FROM {target.name} WHERE {target.key_is(values)})"
    return f"INSERT INTO {table.name} ({names}) {select}"


def populate(table: Table) -> str:
    """Fills in three keys of every four."""
    picks = f"SELECT p FROM generate_series(0, {table.size - 1}) p WHERE p % 4 < 3"
    return insert_picks(table, picks) + " ON CONFLICT DO NOTHING"


def one_key(rng: Random, table: Table) -> str:
    return table.key_is(table.key_values(pick(rng)))


def assign(rng: Random, columns: list[Column]) -> str:
    chosen = rng.sample(columns, rng.randint(1, 2))
    return ", ".join(f"{column.name} = {column.value(pick(rng))}" for column in chosen)


def update(rng: Random, table: Table) -> str:
    return f"UPDATE {table.name} SET {assign(rng, table.columns)} WHERE {one_key(rng, table)}"


def update_many(rng: Random, table: Table) -> str:
    every = max(2, table.size // 10)
    return f"UPDATE {table.name} SET n = n + 1 WHERE n % {every} = {rng.randrange(every)}"


def update_key(rng: Random, table: Table) -> str:
    """Moves a row to another key, or gives its key another spelling."""
    old = rng.randrange(PICKS)
    new = rng.choice([old + table.size, rng.randrange(PICKS)])
    pairs = zip(table.key, table.key_values(str(new)))
    changes = ", ".join(f"{column.name} = {value}" for column, value in pairs)
    return f"UPDATE {table.name} SET {changes} WHERE {table.key_is(table.key_values(str(old)))}"


def update_partition(rng: Random, table: Table) -> str:
    name = rng.choice(table.leaves).name if table.partitions else f"ONLY {table.name}"
    changes = assign(rng, table.columns)
    return f"UPDATE {name} AS {table.name} SET {changes} WHERE {one_key(rng, table)}"


def upsert(rng: Random, table: Table) -> str:
    return (
        insert_picks(table, f"SELECT {pick(rng)}")
        + f" ON CONFLICT ({table.key_names}) DO UPDATE SET n = excluded.n, grp = excluded.grp"
    )


def delete(rng: Random, table: Table) -> str:
    return f"DELETE FROM {table.name} WHERE {one_key(rng, table)}"


def merge(rng: Random, table: Table) -> str:
    return (
        f"MERGE INTO {table.name} USING (SELECT) source ON {one_key(rng, table)}"
        " WHEN MATCHED AND n % 5 = 0 THEN DELETE"
        f" WHEN MATCHED THEN UPDATE SET {assign(rng, table.columns)}"
    )


def undone_in_block(rng: Random, table: Table) -> str:
    return (
        f"DO $$BEGIN {update(rng, table)}; RAISE 'undo';"
        " EXCEPTION WHEN raise_exception THEN NULL; END$$"
    )


WRITES: dict[Callable[[Random, Table], str], int] = {
    update: 10,
    upsert: 8,
    delete: 2,
    update_many: 1,
    update_key: 1,
    update_partition: 1,
    merge: 1,
    undone_in_block: 1,
}


def draw_write(rng: Random, table: Table, new_keys: bool = True) -> str:
    kinds = [kind for kind in WRITES if new_keys or kind not in (upsert, update_key)]
    return rng.choices(kinds, [WRITES[kind] for kind in kinds])[0](rng, table)
