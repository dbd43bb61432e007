"""Draws pairs of a hotcache call and its matching SELECT, and the functions that compare them.

Comparing happens inside the server. Each pair becomes a STABLE function, so that both sides
share the snapshot of the statement that calls it, and keep their plans.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from random import Random

from .schema import Index, Table

SAME_VALUE = "got IS NOT DISTINCT FROM want"
SAME_ROW = "coalesce(got *= want, num_nulls(got, want) = 2)"
SAME_ROWS = "array_send(got) = array_send(want)"

# The SELECT runs once for each pick, and the call once for each pick and round. Rounds stop at
# a deadline, or a few statements that bypass the cache would take all the time. An error could
# have come from either side, so each is then tried alone.
COMPARISON = """
CREATE FUNCTION {name}(picks int[], rounds int, OUT compared bigint, OUT difference text)
STABLE LANGUAGE plpgsql AS $body$
DECLARE
    deadline timestamptz := clock_timestamp() + (10 + rounds / 50) * interval '1 ms';
    first_error text;
    want_state text := 'no error';
    got_state text := 'no error';
BEGIN
    WITH a AS MATERIALIZED (SELECT a.*, {want} AS want FROM {arguments})
    SELECT count(*),
           min(format(E'pick %s\\n  SELECT:   %s\\n  hotcache: %s', p, want, got))
               FILTER (WHERE ({same}) IS NOT TRUE)
    INTO compared, difference
    FROM (SELECT generate_series(1, rounds) AS round OFFSET 0) repeats,
         LATERAL (SELECT a.p, a.want, {got} AS got FROM a
                  WHERE (SELECT round < 3 OR clock_timestamp() < deadline) OFFSET 0) pairs;
EXCEPTION
    WHEN transaction_rollback OR lock_not_available THEN RAISE;
    WHEN OTHERS THEN
        first_error := SQLSTATE || ' ' || SQLERRM;
        BEGIN
            PERFORM {want} FROM {arguments};
        EXCEPTION
            WHEN transaction_rollback OR lock_not_available THEN RAISE;
            WHEN OTHERS THEN want_state := SQLSTATE;
        END;
        BEGIN
            PERFORM {got} FROM {arguments};
        EXCEPTION
            WHEN transaction_rollback OR lock_not_available THEN RAISE;
            WHEN OTHERS THEN got_state := SQLSTATE;
        END;
        compared := 1;
        -- Nothing but a missing privilege should stop a generated SELECT.
        IF (SQLSTATE, want_state, got_state) <> ('42501', '42501', '42501') THEN
            difference := format(E'%s\\n  SELECT:   %s\\n  hotcache: %s',
                                 first_error, want_state, got_state);
        END IF;
END
$body$"""


@dataclass
class Read:
    """`got` and `want` are SQL expressions over a.<argument>; arguments derive from a pick p."""

    function: str
    tables: list[Table]
    arguments: dict[str, str]
    got: str
    want: str
    same: str = SAME_VALUE
    cost: int = 1  # roughly, in single-row reads
    name: str = field(default="", init=False)

    def definition(self) -> str:
        columns = "".join(f", {value} AS {name}" for name, value in self.arguments.items())
        arguments = f"(SELECT p{columns} FROM unnest(picks) p OFFSET 0) a"
        return COMPARISON.format(
            name=self.name, arguments=arguments, got=self.got, want=self.want, same=self.same
        )


@dataclass(frozen=True)
class Listing:
    """An ordered list of keys of `rows`: how hotcache is told of it, and as a SELECT."""

    rows: Table
    tables: list[Table]
    arguments: dict[str, str]
    designation: str
    select: str
    filters: list[str] = field(default_factory=list)


def draw_reads(rng: Random, tables: list[Table]) -> list[Read]:
    reads: list[Read] = []
    for table in tables:
        reads += row_reads(rng, table)
        reads += batch_reads(rng, table)
        reads += partition_reads(rng, table)
        for index in table.indexes:
            reads += index_reads(rng, table, index)
        reads += page_reads(rng, query_listing(rng, table), "query_page")
    for number, read in enumerate(reads):
        read.name = f"compare_{read.function}_{number}"
    return reads


def pass_as_one(rng: Random, values: list[str], wider: str) -> str:
    """Several values as one argument, in one of the forms that callers use."""
    if len(values) > 1:
        argument = f"ROW({', '.join(values)})"
        return rng.choice([argument, argument, f"{argument}::text"])
    forms = [values[0], values[0], as_text(values[0])]
    return rng.choice(forms + [f"({values[0]})::{wider}"] if wider else forms)


def as_text(value: str) -> str:
    """A value as its type prints it, which a cast to text does not always give."""
    return f"CASE WHEN {value} IS NOT NULL THEN format('%s', {value}) END"


def key_argument(rng: Random, table: Table, pick: str) -> str:
    return pass_as_one(rng, table.key_values(pick), table.key[0].type.wider)


def json_form(rng: Random, table: Table) -> tuple[str, str]:
    """The trailing argument of a JSON function, and the JSON of a row under it."""
    if rng.random() < 0.75:
        return "", f"row_to_json({table.name})::text"
    chosen = set(rng.sample(table.key + table.columns, 2))
    names = [column.name for column in table.key + table.columns if column in chosen]
    fields = ", ".join(f"{table.name}.{name}" for name in names)
    return (
        f", columns => '{{{','.join(names)}}}'",
        f"(SELECT row_to_json(chosen)::text FROM (SELECT {fields}) chosen)",
    )


def json_array(rows: str) -> str:
    return f"'[' || array_to_string(ARRAY({rows}), ',') || ']'"


def row_reads(rng: Random, table: Table) -> Iterator[Read]:
    name = table.name
    lookup = f"FROM {name} WHERE {table.key_is(table.key_values('a.p'))}"

    def read(function: str, got: str, want: str, same: str = SAME_VALUE) -> Read:
        arguments = {"key": key_argument(rng, table, "p")}
        return Read(function, [table], arguments, got, f"(SELECT {want} {lookup})", same)

    call = f"hotcache.get(NULL::{name}, a.key)"
    yield read("get", rng.choice([f"(SELECT r FROM {call} r)", f"(SELECT {call})"]), name, SAME_ROW)
    columns, json = json_form(rng, table)
    yield read("get_json", f"hotcache.get_json('{name}', a.key{columns})::text", json)
    render = f"render_{name}"
    yield read(
        "computed", f"hotcache.computed(NULL::{name}, a.key, '{render}')", f"{render}({name})"
    )


def partition_reads(rng: Random, table: Table) -> Iterator[Read]:
    """A partition has entries of its own, beside those of the same rows under its parent."""
    for partition in rng.sample(table.partitions, min(1, len(table.partitions))):
        for read in islice(row_reads(rng, replace(table, name=partition.name)), 2):
            yield replace(read, tables=[table])


def batch_reads(rng: Random, table: Table) -> Iterator[Read]:
    """Batches hold missing keys, repeated keys and NULLs."""
    name = table.name
    length = 60 if table.size > 1000 else rng.choice([2, 5])
    picks = f"generate_series(1, {length}) i"
    pick = "(hashint4({p} + i) & 1048575)"
    present = "({p} + i) % 13 > 0"
    key = key_argument(rng, table, pick.format(p="p"))
    keys = f"CASE WHEN {present.format(p='p')} THEN {key} END"
    arguments = {"keys": f"ARRAY(SELECT {keys} FROM {picks} ORDER BY i)"}
    lookup = (
        f"FROM {picks} JOIN {name} ON {table.key_is(table.key_values(pick.format(p='a.p')))}"
        f" WHERE {present.format(p='a.p')} ORDER BY i"
    )

    got = f"ARRAY(SELECT r FROM hotcache.get_many(NULL::{name}, a.keys) r)"
    want = f"ARRAY(SELECT {name} {lookup})"
    yield Read("get_many", [table], arguments, got, want, SAME_ROWS, 4 * length)

    columns, json = json_form(rng, table)
    got = f"hotcache.get_many_json('{name}', a.keys{columns})::text"
    want = json_array(f"SELECT {json} {lookup}")
    yield Read("get_many_json", [table], arguments, got, want, cost=length)


def index_listing(rng: Random, table: Table, index: Index, rows: Table) -> Listing:
    prefix = index.terms[: rng.randint(0, min(2, len(index.terms)))]
    conditions = [index.predicate or "true"]
    conditions += [f"{t.name} = {t.value(f'a.p / {3**i}')}" for i, t in enumerate(prefix)]
    select = (
        f"SELECT {rows.key_names} FROM {table.name} WHERE {' AND '.join(conditions)}"
        f" ORDER BY {index.ordering}, {table.key_names}"
    )
    tables = [table] if rows is table else [table, rows]
    if not prefix:
        return Listing(rows, tables, {}, f"'{index.name}'", select)
    values = [term.value(f"p / {3**i}") for i, term in enumerate(prefix)]
    # Text would be taken for the first column's value, so several values go as a row.
    as_one = pass_as_one(rng, values, prefix[0].type.wider)
    arguments = {"filter": f"ROW({', '.join(values)})" if len(values) > 1 else as_one}
    return Listing(rows, tables, arguments, f"'{index.name}', a.filter", select, values)


def query_listing(rng: Random, table: Table) -> Listing:
    group = table.column("grp")
    rows = table.target or table
    source = f"{table.name} JOIN {rows.name} r USING ({rows.key_names})" if table.target else ""
    condition = rng.choice(["true", f"{table.name}.n > threshold()"])
    query = (
        f"SELECT {rows.key_names} FROM {source or table.name}"
        f" WHERE {table.name}.grp <> $1::{group.type.name} AND {condition}"
        f" ORDER BY {table.name}.rank DESC, {table.key_names}"
    )
    return Listing(
        rows,
        [table] if rows is table else [table, rows],
        {"arg": f"({group.value('p')})::text"},
        f"$query${query}$query$, ARRAY[a.arg]",
        query.replace("$1", "a.arg"),
    )


def paging(listing: Listing) -> dict[str, str]:
    """Most pages are early ones; some cross the end of the cached head, or of the list."""
    pages = max(2, listing.tables[0].size // 8)
    return {
        **listing.arguments,
        "page": f"1 + p / 17 % (1 + p / 23 % {pages})",
        "per_page": "(ARRAY[1, 3, 3, 7, 16])[1 + p / 19 % 5]",
    }


def cut_page(listing: Listing) -> str:
    return f"({listing.select} LIMIT a.per_page OFFSET (a.page - 1) * a.per_page) cut"


def count_rows(listing: Listing) -> str:
    return f"(SELECT count(*) FROM ({listing.select}) listed)"


def join_page(listing: Listing) -> str:
    """A page is cut from the list first, and then joined to its rows."""
    return (
        f"FROM (SELECT *, row_number() OVER () AS place FROM {cut_page(listing)}) placed"
        f" JOIN {listing.rows.name} USING ({listing.rows.key_names}) ORDER BY place"
    )


def page_as_json(listing: Listing, json_row: str) -> str:
    rows = json_array(f"SELECT {json_row} {join_page(listing)}")
    return (
        """format('{"total":%s,"page":%s,"per_page":%s,"rows":%s}', """
        f"{count_rows(listing)}, a.page, a.per_page, {rows})"
    )


def page_reads(rng: Random, listing: Listing, function: str) -> Iterator[Read]:
    rows, arguments = listing.rows, paging(listing)
    call = f"{listing.designation}, page => a.page, per_page => a.per_page"

    got = f"ARRAY(SELECT r FROM hotcache.{function}(NULL::{rows.name}, {call}) r)"
    want = f"ARRAY(SELECT {rows.name} {join_page(listing)})"
    yield Read(function, listing.tables, arguments, got, want, SAME_ROWS, 12)

    columns, json = json_form(rng, rows)
    got = f"hotcache.{function}_json('{rows.name}', {call}{columns})::text"
    want = page_as_json(listing, json)
    yield Read(f"{function}_json", listing.tables, arguments, got, want, cost=5)


def ids_read(listing: Listing) -> Read:
    """Keys are compared as values, since any spelling that get_many takes is right."""
    rows = listing.rows
    key_type, key = f"{rows.name}_key", f"ROW({rows.key_names})::{rows.name}_key"
    parsed = f"id::{key_type}"
    if len(rows.key) == 1:
        parsed = f"ROW(id::{rows.key[0].type.name})::{key_type}"
    call = f"NULL::{rows.name}, {listing.designation}, page => a.page, per_page => a.per_page"
    got = f"ARRAY(SELECT {parsed} FROM hotcache.ids({call}) id)"
    want = f"ARRAY(SELECT {key} FROM {cut_page(listing)})"
    return Read("ids", listing.tables, paging(listing), got, want, cost=8)


def index_reads(rng: Random, table: Table, index: Index) -> Iterator[Read]:
    rows = rng.choice([table, table.target, table.target]) or table
    listing = index_listing(rng, table, index, rows)
    yield from page_reads(rng, listing, "page")
    yield ids_read(listing)

    if rng.random() < 0.5:
        listing = index_listing(rng, table, index, table)
    got = f"hotcache.total({listing.designation})"
    yield Read("total", [table], listing.arguments, got, count_rows(listing))
