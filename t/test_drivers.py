"""Parameters as real drivers bind them. Every statement must find its row, in the cache."""

import itertools
import json
import re
import subprocess
from datetime import date, datetime, timezone
from decimal import Decimal
from uuid import UUID

import psycopg
import pytest

from harness import ROOT
from tools import java, jdbc_url, npm_install, require

SETTINGS = {"listen_addresses": "127.0.0.1"}

# Enough for a driver to prepare the statement, and then for the server to make a generic plan.
REPEATS = 12

ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
WORD = 'it\'s "a" {b}\\'
DAY = "2024-02-29"
MOMENT = "2024-02-29T12:30:00+00:00"
NUMBERS = ["int2", "int4", "int8", "numeric"]
STRINGS = ["text", "varchar", "bpchar"]
KEYS = {
    **dict.fromkeys(NUMBERS, "42"),
    **dict.fromkeys(STRINGS, WORD),
    **{"uuid": ID, "date": DAY, "timestamptz": MOMENT, "bytea": r"\x005cff"},
}

SCHEMA = """
    CREATE TABLE pair (a text, b bigint, v text, PRIMARY KEY (a, b));
    INSERT INTO pair VALUES ('x y', 41, 'other'), ('x y', 42, 'found');
    CREATE FUNCTION v_of(pair) RETURNS text IMMUTABLE RETURN $1.v;
    SELECT hotcache.watch('pair');
""" + "".join(
    f"""CREATE TABLE by_{kind} (k {kind} PRIMARY KEY, v text);
        INSERT INTO by_{kind} VALUES ($${key}$$, 'found');
        SELECT hotcache.watch('by_{kind}');"""
    for kind, key in KEYS.items()
)

PAIR = "SELECT v FROM hotcache.get(NULL::pair, %s)"
PAIRS = "SELECT v FROM hotcache.get_many(NULL::pair, %s)"
PAIR_PAGE = "SELECT v FROM hotcache.page(NULL::pair, 'pair_pkey', %s)"
ALL_BOUND = "SELECT hotcache.page_json(?, ?, ?, ?, ?, columns => ?) #>> '{rows,0,v}'"
QUERY = "SELECT v FROM hotcache.query_page(NULL::by_int8, ?, ?)"
SEARCH = "SELECT k FROM by_int8 WHERE k >= $1"


def scalars(kinds, values, mark="?"):
    calls = [
        "SELECT v FROM hotcache.get(NULL::by_{0}, {1})",
        "SELECT hotcache.get_json('by_{0}', {1}) ->> 'v'",
        "SELECT v FROM hotcache.page(NULL::by_{0}, 'by_{0}_pkey', {1})",
    ]
    choices = itertools.product(calls, kinds, values)
    return [(call.format(kind, mark), [value]) for call, kind, value in choices]


def arrays(kinds, values):
    calls = [
        "SELECT v FROM hotcache.get_many(NULL::by_{}, ?)",
        "SELECT hotcache.get_many_json('by_{}', ?) -> 0 ->> 'v'",
    ]
    choices = itertools.product(calls, kinds, values)
    return [(call.format(kind), [value]) for call, kind, value in choices]


def python_cases():
    numbers = [42, Decimal("42.0"), "42"]
    moment = datetime(2024, 2, 29, 12, 30, tzinfo=timezone.utc)
    others = {"uuid": [UUID(ID), ID], "date": [date(2024, 2, 29), DAY], "timestamptz": [moment]}
    cases = scalars(NUMBERS, numbers) + scalars(STRINGS, [WORD]) + scalars(["bytea"], [b"\0\\\xff"])
    cases += arrays(NUMBERS, [[42], [70000, 42], [2**40, None, 42], [2**70, 42], ["42"]])
    cases += arrays(STRINGS, [["a,b", WORD]])
    for kind, values in others.items():
        cases += scalars([kind], values) + arrays([kind], [[value] for value in values])
    return cases + [
        (PAIR % "?", [("x y", 42)]),
        (PAIR % "ROW(?, ?)", ["x y", 42]),
        (PAIRS % "?", [[("z", 1), ("x y", 42)]]),
        (PAIR_PAGE % "ROW(?, ?)", ["x y", 42]),
        (ALL_BOUND, ["pair", "pair_pkey", "x y", 2, 1, ["v"]]),
        (QUERY, [SEARCH, ["42"]]),
        (QUERY, [SEARCH, [42]]),
        (QUERY, ["SELECT k FROM by_int8", []]),
        ("SELECT hotcache.computed(NULL::pair, ?, ?)", [("x y", 42), "v_of"]),
    ]


def node_cases():
    def new(name, text):
        return {"class": name, "text": text}

    return [
        *scalars(NUMBERS, [42, "42", new("BigInt", "42")]),
        *scalars(STRINGS, [WORD]),
        *scalars(["uuid"], [ID]),
        *scalars(["date"], [DAY]),
        *scalars(["timestamptz"], [new("Date", MOMENT)]),
        *scalars(["bytea"], [new("Buffer", "005cff")], "?::bytea"),
        *arrays(NUMBERS, [[7, None, 42], ["42"]]),
        *arrays(STRINGS, [["a,b", WORD]]),
        *arrays(["uuid"], [[ID]]),
        *arrays(["bytea"], [[new("Buffer", "005cff")]]),
        (PAIR % "?", ['("x y",42)']),
        (PAIR % "ROW(?, ?::bigint)", ["x y", 42]),
        (PAIRS % "ARRAY[(?, ?), (?, ?)]", ["z", 1, "x y", 42]),
        ("SELECT (SELECT hotcache.get_json('pair', key => (?, ?))) ->> 'v'", ["x y", 42]),
        (PAIR_PAGE % "ROW(?, ?)", ["x y", 42]),
        (ALL_BOUND, ["pair", "pair_pkey", "x y", 2, 1, ["v"]]),
        (QUERY, [SEARCH, [42]]),
    ]


def jdbc_cases():
    return [
        *scalars(NUMBERS, ["Short=42", "Integer=42", "Long=42", "BigDecimal=42.0", "String=42"]),
        *scalars(STRINGS, [f"String={WORD}"]),
        *scalars(["uuid"], [f"UUID={ID}", f"String={ID}"]),
        *scalars(["date"], [f"LocalDate={DAY}", f"Date={DAY}"]),
        *scalars(["timestamptz"], [f"OffsetDateTime={MOMENT}", f"Timestamp={MOMENT}"]),
        *scalars(["bytea"], ["byte[]=005cff"]),
        *arrays(NUMBERS, ["int[]=7,42", "long[]=7,42", "String[]=42", "numeric=7,42"]),
        *arrays(STRINGS, [f"String[]={WORD}", f"text={WORD}"]),
        *arrays(["uuid"], [f"uuid={ID}", f"String[]={ID}"]),
        (PAIR % "ROW(?, ?)", ["String=x y", "Integer=42"]),
        (PAIR_PAGE % "ROW(?, ?)", ["String=x y", "Long=42"]),
        (ALL_BOUND, "String=pair|String=pair_pkey|String=x y|Integer=2|Short=1|text=v".split("|")),
        (QUERY, [f"String={SEARCH}", "String[]=42"]),
        (QUERY, [f"String={SEARCH}", "long[]=42"]),
    ]


def check(session, cases, run):
    """run(repeats) connects, runs each case that often, disconnects and returns the results."""
    session.wait_until_alone()
    for repeats in (1, REPEATS):
        with session.counting() as counts:
            results = run(repeats)
            session.wait_until_alone()
        assert len(results) == len(cases) * repeats
        wrong = [(cases[i // repeats], got) for i, got in enumerate(results) if got != "found"]
        assert wrong == []
        assert counts.bypasses == 0
    assert counts.misses == 0 and counts.hits >= len(results)


def run_in_python(connection, mark, repeats):
    results = []
    with connection.cursor() as cursor:
        for statement, params in python_cases():
            for _ in range(repeats):
                cursor.execute(statement.replace("?", mark), params)
                results.append(";".join(value for (value,) in cursor.fetchall()))
    connection.close()
    return results


@pytest.mark.parametrize(
    "options",
    [{"prepare_threshold": None}, {}, {"cursor_factory": psycopg.ClientCursor}],
    ids=["unprepared", "prepared", "client-side"],
)
def test_psycopg(cluster, db, a, options):
    def run(repeats):
        return run_in_python(psycopg.connect(cluster.conninfo(db), **options), "%s", repeats)

    check(a, python_cases(), run)


def test_psycopg_in_binary(cluster, db, a):
    cases = scalars(NUMBERS, [42, Decimal(42), "42"]) + scalars(["uuid"], [UUID(ID), ID])
    cases += arrays(NUMBERS, [[7, 42], [2**40, 42], ["42"]]) + arrays(STRINGS, [[WORD]])

    def run(repeats):
        with psycopg.connect(cluster.conninfo(db)) as connection:
            return [
                value
                for statement, params in cases
                for _ in range(repeats)
                for (value,) in connection.execute(
                    statement.replace("?", "%b"), params, binary=True
                )
            ]

    check(a, cases, run)


def test_psycopg2(cluster, db, a):
    require("python")
    import psycopg2.extras

    def run(repeats):
        return run_in_python(psycopg2.connect(cluster.conninfo(db)), "%s", repeats)

    psycopg2.extras.register_uuid()
    check(a, python_cases(), run)


@pytest.mark.parametrize("mode", ["unnamed", "named"])
def test_node_postgres(cluster, db, a, mode):
    def numbered(statement):
        numbers = itertools.count(1)
        return re.sub(r"\?", lambda _: f"${next(numbers)}", statement)

    def run(repeats):
        return subprocess.check_output(
            ["node", ROOT / "t/node/bind.js", str(repeats), mode],
            input=json.dumps([(numbered(statement), params) for statement, params in node_cases()]),
            env={**cluster.env, "PGDATABASE": db},
            text=True,
        ).splitlines()

    npm_install(ROOT / "t/node")
    check(a, node_cases(), run)


@pytest.mark.parametrize(
    "option",
    [
        "prepareThreshold=5",
        "prepareThreshold=-1",
        "stringtype=unspecified",
        "preferQueryMode=simple",
    ],
)
def test_jdbc(cluster, db, a, option):
    # In simple mode, version 42.5 of the driver cannot send bytes to any statement.
    cases = [case for case in jdbc_cases() if "simple" not in option or "bytea" not in case[0]]

    def run(repeats):
        lines = "".join("\t".join([sql, *params]) + "\n" for sql, params in cases)
        url = f"{jdbc_url(cluster, db)}&{option}"
        return java(ROOT / "t/java/Bind.java", str(repeats), url, stdin=lines).splitlines()

    check(a, cases, run)


def test_only_our_own_calls_get_their_parameters_typed(a):
    a.run("PREPARE ours AS SELECT v FROM hotcache.get(NULL::pair, ROW($1, $2))")
    assert a.text("SELECT parameter_types FROM pg_prepared_statements") == "{text,text}"
    assert a.cached("EXECUTE ours('x y', '42')") == "found"
    a.run("ALTER TABLE pair ADD more int")
    assert a.cached("EXECUTE ours('x y', '42')") == "found"

    a.fails("PREPARE other AS SELECT row_to_json(ROW($1))", "42P18")
    a.fails("PREPARE other AS SELECT hotcache.get_json('pair', to_json(ROW($1))::text)", "42P18")
