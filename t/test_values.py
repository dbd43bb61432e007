"""Keys of every kind, large rows and batches, and JSON, each compared with SELECT."""

import pytest

SETTINGS = {"hotcache.size": "64MB"}

# The key's type, a key as it is stored, an equal one as it is asked for, and an absent one.
KEYS = [
    ("smallint", "7", "7::smallint", "70000"),
    ("int", "-7", "-7::bigint", "4294967289"),
    ("int", "7", "7.0", "7.4"),
    ("bigint", "9007199254740993", "9007199254740993", "9007199254740992"),
    ("bigint", "7", "7::smallint", "-7"),
    ("numeric", "2.5", "2.5000", "2.51"),
    ("numeric", "2.0", "2", "3"),
    ("numeric", "'NaN'", "'NaN'::numeric", "0"),
    ("numeric(4,1)", "2.5", "2.50", "2.54"),
    ("float8", "0", "'-0'::float8", "1e-300::float8"),
    ("float4", "0.5", "0.5::float8", "0.50000000001::float8"),
    ("text", "'naïve'", "'naïve'::varchar", "'naive'"),
    ("text", "''", "''", "' '"),
    ("text", "repeat('ab', 900)", "repeat('ab', 900)", "repeat('ab', 901)"),
    ("varchar(3)", "'abc'", "'abc'", "'abcd'"),
    ("char(5)", "'ab'", "'ab '::char(3)", "'abcdef'"),
    ("name", "'abc'", "'abc'::name", "'abd'"),
    ("bytea", r"'\x00ff'", r"'\x00ff'::bytea", r"'\x00'::bytea"),
    ("bool", "true", "true", "false"),
    ("uuid", "md5('a')::uuid", "upper(md5('a'))::uuid", "md5('b')::uuid"),
    ("date", "'2030-05-06'", "'2030-05-06'::timestamp", "'2030-05-06 01:00'::timestamp"),
    ("timestamptz", "'2030-05-06 12:00Z'", "'2030-05-06 14:00+02'::timestamptz", "now()"),
    ("interval", "'1 day'", "'24 hours'::interval", "'25 hours'::interval"),
    ("inet", "'192.0.2.1'", "'192.0.2.1/32'::inet", "'192.0.2.1/24'::inet"),
    ("jsonb", """'{"a": 1.0}'""", """'{"a":1}'::jsonb""", "'{}'::jsonb"),
    ("int[]", "'{1,2}'", "ARRAY[1, 2]", "ARRAY[2, 1]"),
    ("int4range", "'[1,3)'", "'[1,2]'::int4range", "'[1,4)'::int4range"),
    ("size", "'small'", "'small'::size", "'large'::size"),
    ("positive", "7", "7", "-7"),
    ("citext", "'Mixed'", "'mIXED'::citext", "'other'::citext"),
]


def check_key_type(a, b, key_type, stored, equal, absent):
    a.run(f"CREATE TABLE t (id {key_type} PRIMARY KEY, v int); SELECT hotcache.watch('t')")
    reads = [
        f"SELECT v FROM hotcache.get(NULL::t, {equal})",
        f"SELECT hotcache.get_json('t', {equal}) ->> 'v'",
    ]
    assert b.text(reads[0]) == "", key_type
    for value, write in enumerate([f"INSERT INTO t VALUES ({stored}, 0)", "UPDATE t SET v = 1"]):
        a.run(write)
        assert b.text(f"SELECT v FROM t WHERE id = {equal}") == str(value)
        assert [b.text(read) for read in reads] == [str(value)] * 2, key_type
        assert b.cached("SELECT g.v FROM t, hotcache.get(NULL::t, t.id) g") == str(value)
        assert b.hit("SELECT g.v FROM t, hotcache.get(NULL::t, concat(t.id)) g") == str(value)
    assert b.text(f"SELECT v FROM hotcache.get(NULL::t, {absent})") == "", key_type
    a.run("DELETE FROM t")
    assert [b.text(read) for read in reads] == ["", "NULL"], key_type
    a.run("DROP TABLE t")


def test_key_types(a, b):
    a.run(
        """CREATE EXTENSION citext;
           CREATE TYPE size AS ENUM ('small', 'large');
           CREATE DOMAIN positive AS int CHECK (VALUE > 0)"""
    )
    for case in KEYS:
        check_key_type(a, b, *case)


def test_key_with_a_nondeterministic_collation(a, b, icu):
    check_key_type(a, b, "text COLLATE caseless", "'Mixed'", "'mIXED'", "'other'")


def make_table(session, columns, rows):
    session.run(f"CREATE TABLE t ({columns}); INSERT INTO t {rows}; SELECT hotcache.watch('t')")


def test_equal_keys_share_an_entry(a, b):
    make_table(a, "id numeric PRIMARY KEY, v text", "VALUES (2.0, 'old')")
    read = "SELECT * FROM hotcache.get(NULL::t, 2.000)"
    assert b.cached(read) == "2.0|old"
    a.run("UPDATE t SET v = 'new'")
    assert b.cached(read) == "2.0|new"
    a.run("UPDATE t SET id = 2.00")
    assert b.cached(read) == "2.00|new"


def test_integer_keys_of_any_width_hit(a):
    make_table(a, "id bigint PRIMARY KEY", "VALUES (7)")
    a.cached("SELECT hotcache.get(NULL::t, 7::bigint)")
    for key in "7", "7::smallint", "'7'", "' 07'::text", "'7'::varchar":
        assert a.hit(f"SELECT id FROM hotcache.get(NULL::t, {key})") == "7"
    assert a.hit("SELECT id FROM hotcache.get(NULL::t, %s)", "7") == "7"


def test_key_that_is_toasted_or_too_long_to_cache(a, b):
    make_table(
        a, "id text PRIMARY KEY, v int", "VALUES (repeat('k', 1500), 1), (repeat('k', 9000), 1)"
    )
    read = "SELECT g.v FROM t, hotcache.get(NULL::t, t.id) g"
    assert b.text(read) == "1;1"
    a.run("UPDATE t SET v = 2")
    assert b.text(read) == "2;2"
    assert b.hit("SELECT v FROM hotcache.get(NULL::t, repeat('k', 1500))") == "2"


def test_key_type_without_a_hash_function(a):
    make_table(a, "id varbit PRIMARY KEY", "VALUES ('101')")
    assert a.bypassed("SELECT * FROM hotcache.get(NULL::t, B'101')") == "101"
    assert a.text("SELECT state FROM hotcache.tables") == "bypassed"


def test_composite_keys(a, b):
    make_table(
        a,
        "v text, n bigint, s text, PRIMARY KEY (s, n) INCLUDE (v)",
        """VALUES ('one', 1, 'a'), ('two', 2, 'a'), ('odd', 1, 'a,"b" (c)')""",
    )
    b.cached("SELECT hotcache.get(NULL::t, ROW('a'::text, 1::bigint))")
    for key in "ROW('a', 1)", "ROW('a', '1')", "('a'::varchar, 1::smallint)", "'(a,1)'":
        assert b.hit(f"SELECT v FROM hotcache.get(NULL::t, {key})") == "one"
    for key in "ROW('a', NULL)", "'(a,)'", "ROW('a', 1.5)":
        assert b.text(f"SELECT v FROM hotcache.get(NULL::t, {key})") == ""
    rows = "SELECT v FROM hotcache.get_many(NULL::t, ARRAY[('a'::text, 2), NULL, ('a'::text, 1)])"
    assert b.cached(rows) == "two;one"
    by_ids = """SELECT v FROM hotcache.get_many(NULL::t,
                    ARRAY(SELECT hotcache.ids(NULL::t, 't_pkey')))"""
    assert b.cached(by_ids) == "one;two;odd"
    a.run("UPDATE t SET n = n + 10 WHERE v = 'one'; UPDATE t SET v = 'TWO' WHERE n = 2")
    assert b.cached(rows) == "TWO"


def test_composite_keys_with_the_same_bytes_stay_apart(a):
    make_table(
        a, "x text, y text, PRIMARY KEY (x, y)", "VALUES ('ab', 'c'), ('a', 'bc'), ('', 'abc')"
    )
    read = """SELECT * FROM hotcache.get_many(NULL::t,
                  ARRAY['(ab,c)', '(a,bc)', '("",abc)', '(abc,"")'])"""
    assert a.cached(read) == "ab|c;a|bc;|abc"


def test_batch_keeps_the_order_of_its_keys(a):
    make_table(a, "id int PRIMARY KEY", "SELECT generate_series(1, 5)")
    a.run("SELECT hotcache.get(NULL::t, 2)")
    keys = "ARRAY[5, 40, 2, NULL, 5, 1]"
    assert a.cached(f"SELECT * FROM hotcache.get_many(NULL::t, {keys})") == "5;2;5;1"
    as_json = a.cached(f"SELECT hotcache.get_many_json('t', {keys})")
    assert as_json == '[{"id":5},{"id":2},{"id":5},{"id":1}]'


@pytest.mark.parametrize("enabled", ["on", "off"])
def test_batch_of_100000_keys(a, enabled):
    make_table(
        a, "id int PRIMARY KEY, v text", "SELECT i, md5(i::text) FROM generate_series(1, 90000) i"
    )
    a.run(f"SET hotcache.enabled = {enabled}")
    a.run("SELECT count(*) FROM hotcache.get_many(NULL::t, ARRAY(SELECT generate_series(1, 9000)))")
    keys = "ARRAY(SELECT i * 7919 % 95000 FROM generate_series(1, 100000) i)"
    expected = a.text(
        f"""SELECT md5(string_agg(row_to_json(t)::text, ',' ORDER BY n))
            FROM unnest({keys}) WITH ORDINALITY k (id, n) JOIN t USING (id)"""
    )
    read = a.cached if enabled == "on" else a.bypassed
    rows = f"""SELECT md5(string_agg(row_to_json(r)::text, ','))
               FROM hotcache.get_many(NULL::t, {keys}) r"""
    assert read(rows) == expected
    assert read(f"SELECT md5(btrim(hotcache.get_many_json('t', {keys})::text, '[]'))") == expected


def test_megabyte_rows_are_cached_and_larger_ones_read(a, b):
    make_table(a, "id int PRIMARY KEY, v text", "VALUES (1, '')")
    read = "SELECT md5(v), md5(hotcache.get_json('t', 1) ->> 'v') FROM hotcache.get(NULL::t, 1)"
    for size, served in (2**20, b.cached), (6 * 2**20, b.text), (2**20 + 32, b.cached):
        a.run(
            f"""UPDATE t SET v = (SELECT string_agg(md5(i::text), '')
                                  FROM generate_series(1, {size // 32}) i)"""
        )
        assert served(read) == b.text("SELECT md5(v), md5(v) FROM t")


def test_toasted_value_outlives_its_toast_rows(a, b):
    make_table(a, "id int PRIMARY KEY, v text, n int", "VALUES (1, '', 0)")
    a.run("ALTER TABLE t ALTER v SET STORAGE EXTERNAL")
    read = "SELECT v = repeat('long', 20000), n FROM hotcache.get(NULL::t, 1)"
    assert b.cached(read) == "f|0"
    a.run("UPDATE t SET v = repeat('long', 20000)")
    a.run("UPDATE t SET n = 1")
    assert b.hit(read) == "t|1"
    a.run("VACUUM FULL t")
    assert b.cached(read) == "t|1"


# A column type, a value, and a setting that changes how it is printed.
FORMATS = [
    ("timestamptz", "'2030-05-06 12:00Z'", "TimeZone = 'America/Lima'"),
    ("timestamptz[]", "'{2030-05-06 12:00Z}'", "TimeZone = 'America/Lima'"),
    ("moment", "'2030-05-06 12:00Z'", "TimeZone = 'America/Lima'"),
    ("event", "ROW('2030-05-06 12:00Z')", "TimeZone = 'America/Lima'"),
    ("tstzrange", "'[2030-05-06 12:00Z,)'", "TimeZone = 'America/Lima'"),
    ("daterange", "'[2030-05-06,)'", "DateStyle = German"),
    ("interval", "'1 day 2 hours'", "IntervalStyle = iso_8601"),
    ("float8", "pi()", "extra_float_digits = -5"),
    ("point", "point(pi(), 1)", "extra_float_digits = -5"),
    ("bytea", "'abc'", "bytea_output = escape"),
    ("regclass", "'hotcache.stats'", "search_path = public, hotcache"),
]


def test_json_follows_each_sessions_settings(a, b):
    a.run("CREATE DOMAIN moment AS timestamptz; CREATE TYPE event AS (at timestamptz)")
    read, plain = "SELECT hotcache.get_json('t', 1)", "SELECT row_to_json(t) FROM t"
    for column_type, value, setting in FORMATS:
        make_table(a, f"id int PRIMARY KEY, v {column_type}", f"VALUES (1, {value})")
        a.run(f"SET {setting}")
        assert a.text(plain) != b.text(plain)
        for session in a, b, a:
            assert session.cached(read) == session.text(plain), setting
        a.run("RESET ALL")
        assert a.cached(read) == b.text(plain), setting
        a.run("DROP TABLE t")


@pytest.mark.parametrize(
    "column_type, value, change",
    [
        ("mood", "'sad'", "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'"),
        ("mood[]", "'{sad}'", "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'"),
        ("pair", "ROW(1, 2)", "ALTER TYPE pair RENAME ATTRIBUTE x TO z"),
        ("pair", "ROW(1, 2)", "ALTER TYPE pair ADD ATTRIBUTE z int"),
    ],
)
def test_json_follows_a_changed_type(a, b, column_type, value, change):
    a.run("CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (x int, y int)")
    make_table(a, f"id int PRIMARY KEY, v {column_type}", f"VALUES (1, {value})")
    before = b.cached("SELECT hotcache.get_json('t', 1)")
    a.run(change)
    assert (
        b.cached("SELECT hotcache.get_json('t', 1)")
        == b.text("SELECT row_to_json(t) FROM t")
        != before
    )


def test_json_of_chosen_columns(a, b):
    make_table(a, 'id int PRIMARY KEY, "a ""b" text, body text', "VALUES (1, 'x', 'long')")
    one = """SELECT hotcache.get_json('t', 1, ARRAY['a "b', 'id'])"""
    assert b.cached(one) == r'{"a \"b":"x","id":1}'
    assert b.cached("SELECT hotcache.get_json('t', 1)") == b.text("SELECT row_to_json(t) FROM t")
    assert (
        b.cached("SELECT hotcache.get_many_json('t', ARRAY[1, 2], '{body}')") == '[{"body":"long"}]'
    )
    a.run('UPDATE t SET "a ""b" = NULL')
    assert b.cached(one) == r'{"a \"b":null,"id":1}'
    varying = "SELECT hotcache.get_json('t', 1, ARRAY[c]) FROM unnest('{id,body}'::text[]) c"
    assert b.cached(varying) == '{"id":1};{"body":"long"}'


def test_one_call_site_reads_several_tables(a):
    make_table(a, "id int PRIMARY KEY", "VALUES (1)")
    a.run(
        """CREATE TABLE u (k text PRIMARY KEY); INSERT INTO u VALUES ('1');
           SELECT hotcache.watch('u')"""
    )
    read = "SELECT hotcache.get_json(r, '1') FROM unnest('{t,u,t}'::regclass[]) r"
    assert a.cached(read) == '{"id":1};{"k":"1"};{"id":1}'
