"""Lists over columns of many types and unusual indexes, which must never fail a write."""

import random

import pytest

SCHEMA = """
    CREATE EXTENSION citext;
    CREATE TYPE size AS ENUM ('small', 'large');
    ALTER TYPE size ADD VALUE 'medium' BEFORE 'large';
    CREATE TYPE pair AS (x numeric, y text);
    CREATE TYPE prices AS RANGE (subtype = money);
    CREATE DOMAIN word AS varchar(9) CHECK (VALUE <> '');
"""

# A column's type, its operator class, and values of which some may be equal but spelled apart.
COLUMNS = [
    ("numeric", "", ["1", "1.00", "NaN", "-Infinity", "0.5"]),
    ("float8", "", ["0", "-0", "NaN", "Infinity", "1e-300"]),
    ("varchar", "", ["", "a", "A", "é"]),
    ("varchar", "varchar_pattern_ops", ["", "a", "A", "é"]),
    ("char(4)", "bpchar_pattern_ops", ["", "a", "a ", "B"]),
    ("bpchar", "", ["a", "a  ", "b"]),
    ("name", "", ["", "a", "b" * 63]),
    ('"char"', "", ["a", "z", r"\377"]),
    ("text", "", ["a" * 5000, "a" * 4999 + "b", "a"]),
    ("citext", "", ["a", "A", "b", "B"]),
    ("word", "", ["a", "b", "c"]),
    ("size", "", ["large", "small", "medium"]),
    ("interval", "", ["1 day", "24 hours", "-1 year"]),
    ("timetz", "", ["12:00+01", "11:00+00", "03:00-05"]),
    ("timestamptz", "", ["infinity", "-infinity", "2030-01-01"]),
    ("cidr", "", ["192.0.2.0/24", "192.0.2.0/25", "::/0"]),
    ("regclass", "", ["pg_class", "pg_proc"]),
    ("jsonb", "", ["1", "1.0", "null", '{"a": [1]}']),
    ("int[]", "", ["{}", "{1,NULL}", "{1}", "[0:0]={1}"]),
    ("pair", "", ["(1,a)", "(1.0,a)", "(,)", "(2,)"]),
    ("pair", "record_image_ops", ["(1,a)", "(1.0,a)", "(,)"]),
    ("numrange", "", ["empty", "[1,2)", "[1.0,2.0)", "(,3]"]),
    ("tsvector", "", ["a b", "b", ""]),
    ("money", "", ["1", "-1", "2"]),
    ("prices", "", ["[1,2)", "[1,3)"]),
    ("prices[]", "", ['{"[1,2)"}', '{"[1,3)"}']),
    ("prices_multirange", "", ["{[1,2)}", "{[1,3)}"]),
]
OPERATORS = {
    "": ("=", "DESC"),
    "varchar_pattern_ops": ("=", "USING ~>~"),
    "bpchar_pattern_ops": ("=", "USING ~>~"),
    "record_image_ops": ("*=", "USING *>"),
}


def check_lists(a, b, column, opclass, values):
    rng = random.Random(column)
    a.run(
        f"""CREATE TABLE t (id int PRIMARY KEY, v {column});
            CREATE INDEX list ON t (v {opclass} DESC); SELECT hotcache.watch('t')"""
    )
    equals, descending = OPERATORS[opclass]
    whole = "SELECT hotcache.ids(NULL::t, 'list')"
    assert b.cached(whole) == ""
    for _ in range(25):
        a.run(
            "INSERT INTO t VALUES (%s, %s) ON CONFLICT (id) DO UPDATE SET v = excluded.v",
            rng.randrange(8),
            rng.choice([*values, None]),
        )
        assert b.hit(whole) == b.text(f"SELECT id FROM t ORDER BY v {descending}, id"), column
        for value in values:
            typed = f"'{value}'::{column.split()[0]}"
            expected = b.text(f"SELECT id FROM t WHERE v {equals} {typed} ORDER BY id")
            for given in typed, f"'{value}'":
                assert b.text(f"SELECT hotcache.ids(NULL::t, 'list', {given})") == expected
    a.run("DROP TABLE t")


def test_lists_of_every_type_follow_their_edits(a, b):
    for case in COLUMNS:
        check_lists(a, b, *case)


def test_nondeterministic_collation(a, b, icu):
    check_lists(a, b, "text COLLATE caseless", "", ["a", "A", "b", "B"])


@pytest.mark.parametrize(
    "key_type, key",
    [("prices", "[1,2)"), ("prices[]", '{"[1,2)"}'), ("prices_multirange", "{[1,2)}")],
)
def test_key_whose_hash_function_would_fail(a, key_type, key):
    a.run(f"CREATE TABLE t (id {key_type} PRIMARY KEY, v int); SELECT hotcache.watch('t')")
    a.run(f"INSERT INTO t VALUES ('{key}', 1)")
    assert a.bypassed(f"SELECT v FROM hotcache.get(NULL::t, '{key}')") == "1"


@pytest.fixture
def numbers(a):
    a.run(
        """CREATE TABLE t (id int PRIMARY KEY, n int, s text);
           INSERT INTO t SELECT i, i % 3, i FROM generate_series(1, 6) i;
           SELECT hotcache.watch('t')"""
    )


@pytest.mark.parametrize(
    "index, query",
    [
        ("(n, n DESC)", "ORDER BY n, id"),
        ("((1))", "ORDER BY id"),
        ("((t.*) DESC)", "ORDER BY t DESC"),
        ("((6 / n)) WHERE n <> 0", "WHERE n <> 0 ORDER BY 6 / n, id"),
        ("(n) WHERE false", "WHERE false"),
        ("(n) WHERE s IN ('1', '2', '7') OR n IS NULL", "WHERE id IN (1, 2, 7) ORDER BY n, id"),
        ("((CASE n WHEN 1 THEN NULL ELSE s END))", "ORDER BY CASE WHEN n <> 1 THEN s END, id"),
        ("((ARRAY[n, -id]))", "ORDER BY n, -id"),
        ("((ROW(n, s)::pair))", "ORDER BY n, s"),
        ("((s::word) DESC)", "ORDER BY s DESC"),
        ("(" + "n, " * 31 + "s)", "ORDER BY n, s"),
    ],
)
def test_unusual_index(a, b, numbers, index, query):
    a.run(f"CREATE INDEX list ON t {index}")
    for write in "INSERT INTO t VALUES (7, 0, '7')", "UPDATE t SET n = 2 - n", "DELETE FROM t":
        b.cached("SELECT hotcache.ids(NULL::t, 'list')")
        a.run(write)
        expected = b.text(f"SELECT id FROM t {query}")
        assert b.cached("SELECT hotcache.ids(NULL::t, 'list')") == expected


def test_writer_that_may_not_call_the_function_of_an_index(cluster, db, a, b, numbers):
    a.run(
        f"""CREATE INDEX list ON t (lower(s)); REVOKE EXECUTE ON FUNCTION lower(text) FROM PUBLIC;
            CREATE ROLE cleaner_{db} LOGIN; GRANT SELECT, DELETE ON t TO cleaner_{db}"""
    )
    assert b.cached("SELECT hotcache.total('list')") == "6"
    cluster.connect(db, f"cleaner_{db}").run("DELETE FROM t WHERE id = 1")
    assert b.cached("SELECT hotcache.total('list')") == "5"


def test_more_indexes_in_use_than_a_table_can_track(a, b, numbers):
    for i in range(24):
        a.run(f"CREATE INDEX list{i} ON t ((n * {i}))")
    for count in range(7, 12):
        a.run(f"INSERT INTO t VALUES ({count}, 1)")
        for i in range(24) if count % 2 else reversed(range(24)):
            assert b.cached(f"SELECT hotcache.total('list{i}')") == str(count)


def test_filter_too_long_to_be_a_key(a, b, numbers):
    a.run("CREATE INDEX list ON t (s)")
    for count in range(3):
        assert b.text("SELECT hotcache.total('list', repeat('x', 70000))") == str(count)
        a.run(f"INSERT INTO t VALUES ({10 + count}, 0, repeat('x', 70000))")
        assert b.text("SELECT hotcache.ids(NULL::t, 'list')") == b.text(
            "SELECT id FROM t ORDER BY s, id"
        )
