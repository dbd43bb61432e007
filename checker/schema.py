"""Draws a set of tables, indexes and partitions from a seed."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from random import Random

from . import datatypes
from .datatypes import DataType

SECOND_KEY_VALUES = 3

# Enough bulky rows to overflow the smallest store, so that entries are evicted all along.
BALLAST_KEYS = 2400


@dataclass(frozen=True)
class Column:
    """A column, or an indexed expression, that takes `distinct` different values."""

    name: str
    type: DataType
    distinct: int
    nullable: bool = False

    def value(self, pick: str) -> str:
        """The value that an integer SQL expression picks."""
        value = self.type.value(f"({pick}) % {self.distinct}", f"({pick}) / {self.distinct}")
        return f"CASE WHEN ({pick}) % 11 > 0 THEN {value} END" if self.nullable else value


@dataclass(frozen=True)
class Index:
    name: str
    terms: list[Column]
    directions: list[str]
    predicate: str  # empty unless the index is partial

    @property
    def ordering(self) -> str:
        return ", ".join(f"{term.name} {way}" for term, way in zip(self.terms, self.directions))


@dataclass(frozen=True)
class Partition:
    name: str
    parent: str
    bound: str
    partition_by: str = ""


@dataclass
class Table:
    """Every table has the columns grp, rank, n and live, beside its key and its payload."""

    name: str
    key: list[Column]
    columns: list[Column]
    popularity: float = 1.0
    target: Table | None = None  # of a link table's foreign key
    partition_by: str = ""
    partitions: list[Partition] = field(default_factory=list)
    indexes: list[Index] = field(default_factory=list)
    row_security: bool = False

    @property
    def size(self) -> int:
        """The number of possible keys."""
        size = 1
        for column in self.key:
            size *= column.distinct
        return size

    @property
    def key_names(self) -> str:
        return ", ".join(column.name for column in self.key)

    @property
    def leaves(self) -> list[Partition]:
        return [partition for partition in self.partitions if not partition.partition_by]

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def key_values(self, pick: str) -> list[str]:
        """The key that an integer SQL expression picks: one expression for each column."""
        values, stride = [], 1
        for column in self.key:
            number = f"({pick}) / {stride} % {column.distinct}"
            values.append(column.type.value(number, f"({pick}) / {self.size}"))
            stride *= column.distinct
        return values

    def key_is(self, values: list[str]) -> str:
        return " AND ".join(f"{self.name}.{c.name} = {v}" for c, v in zip(self.key, values))


def draw_tables(rng: Random) -> list[Table]:
    """A few contended tables, one of them partitioned, a link table, and the ballast."""
    tables = [
        draw_table(rng, "tiny", 6),
        draw_table(rng, "small", rng.choice([12, 30, 150, 450])),
        draw_table(rng, "parted", rng.choice([12, 60])),
    ]
    draw_partitions(rng, tables[-1])
    tables.append(draw_link(rng, rng.choice(tables)))
    if rng.random() < 0.3:
        rng.choice(tables[1:]).row_security = True

    ballast = draw_table(rng, "ballast", BALLAST_KEYS)
    ballast.columns.append(Column("body", datatypes.BULKY, 1000))
    ballast.popularity = 0.15
    tables.append(ballast)

    for table in tables:
        table.indexes = [draw_index(rng, table, number) for number in range(2)]
    return tables


def draw_table(rng: Random, name: str, size: int) -> Table:
    if rng.random() < 0.3:
        key = [
            Column("k1", rng.choice(datatypes.KEYS), size // SECOND_KEY_VALUES),
            Column("k2", rng.choice(datatypes.KEYS), SECOND_KEY_VALUES),
        ]
    else:
        key = [Column("k1", rng.choice(datatypes.KEYS), size)]
    return Table(name, key, draw_columns(rng))


def draw_columns(rng: Random) -> list[Column]:
    payloads = rng.sample(datatypes.PAYLOADS, rng.randint(0, 3))
    return [
        Column("grp", rng.choice(datatypes.SORTABLE), 3, nullable=True),
        Column("rank", rng.choice(datatypes.SORTABLE), 4, nullable=True),
        Column("n", datatypes.INT, 1000),
        Column("live", datatypes.BOOL, 4, nullable=True),
    ] + [Column(f"c{i}", payload, 1000, nullable=True) for i, payload in enumerate(payloads)]


def draw_link(rng: Random, target: Table) -> Table:
    key = target.key + [Column("tag", rng.choice(datatypes.KEYS), 2)]
    return Table("link", key, draw_columns(rng), target=target)


def draw_partitions(rng: Random, table: Table) -> None:
    """Two partitions by range or by hash, the second sometimes split again."""
    first = table.key[0]
    halves = [f"WITH (MODULUS 2, REMAINDER {remainder})" for remainder in range(2)]
    table.partition_by, bounds = "HASH (k1)", halves
    if first.type in datatypes.RANGE_KEYS:
        middle = first.type.value(str(first.distinct // 2))
        table.partition_by = "RANGE (k1)"
        bounds = [f"FROM (MINVALUE) TO ({middle})", f"FROM ({middle}) TO (MAXVALUE)"]

    low, high = f"{table.name}_low", f"{table.name}_high"
    split = f"HASH ({table.key_names})" if rng.random() < 0.4 else ""
    table.partitions = [
        Partition(low, table.name, bounds[0]),
        Partition(high, table.name, bounds[1], split),
    ]
    if split:
        table.partitions += [Partition(f"{high}_{i}", high, halves[i]) for i in range(2)]


def draw_index(rng: Random, table: Table, number: int) -> Index:
    candidates = [
        table.column("grp"),
        table.column("rank"),
        table.key[-1],
        Column("(n % 3)", datatypes.INT, 3),
        Column("bucket(n)", datatypes.INT, 3),
    ]
    terms: list[Column] = []
    for term in rng.choices(candidates, weights=[6, 6, 2, 2, 1], k=rng.randint(1, 3)):
        if term.type.name == "text" and rng.random() < 0.4:
            collation = rng.choice(['"C"', "caseless"])
            term = replace(term, name=f"({term.name} COLLATE {collation})")
        if term not in terms:
            terms.append(term)
    ways = ["ASC", "DESC", "ASC NULLS FIRST", "DESC NULLS LAST"]
    predicate = rng.choice(["", "", "", "live", "n % 4 > 0"])
    return Index(f"{table.name}_list{number}", terms, rng.choices(ways, k=len(terms)), predicate)
