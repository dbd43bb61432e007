"""Generated columns. A virtual one, new in PostgreSQL 18, is NULL in the stored row."""

import pytest

SCHEMA = """
    CREATE TABLE t (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED);
    CREATE INDEX t_by_n ON t (n);
    INSERT INTO t VALUES (1, 10), (2, 5);
    SELECT hotcache.watch('t');
"""

ADD_VIRTUAL = "ALTER TABLE t ADD thrice int GENERATED ALWAYS AS (n * 3) VIRTUAL"

READS = {
    "SELECT * FROM hotcache.get(NULL::t, 1)": "SELECT * FROM t WHERE id = 1",
    "SELECT * FROM hotcache.get_many(NULL::t, ARRAY[2, 1])": "SELECT * FROM t ORDER BY id DESC",
    "SELECT hotcache.get_json('t', 1)": "SELECT row_to_json(t) FROM t WHERE id = 1",
    "SELECT * FROM hotcache.page(NULL::t, 't_by_n')": "SELECT * FROM t ORDER BY n",
    "SELECT * FROM hotcache.query_page(NULL::t, 'SELECT id FROM t ORDER BY n')": (
        "SELECT * FROM t ORDER BY n"
    ),
}


@pytest.fixture
def virtual(a):
    if a.connection.info.server_version < 180000:
        pytest.skip("virtual generated columns need PostgreSQL 18")


def check(session, read):
    for cached, plain in READS.items():
        assert read(cached) == session.text(plain)


def test_stored_column_follows_an_update(a, b):
    check(b, b.cached)
    a.run("UPDATE t SET n = 1 WHERE id = 1")
    assert b.hit("SELECT twice FROM hotcache.get(NULL::t, 1)") == "2"
    check(b, b.cached)


def test_table_is_bypassed_while_it_has_a_virtual_column(virtual, a, b):
    check(b, b.cached)
    a.run(ADD_VIRTUAL)
    assert "virtual" in b.value("SELECT reason FROM hotcache.tables WHERE state = 'bypassed'")
    assert b.bypassed("SELECT thrice FROM hotcache.get(NULL::t, 1)") == "30"
    check(b, b.bypassed)

    a.run("UPDATE t SET n = 1 WHERE id = 1; ALTER TABLE t ALTER thrice SET EXPRESSION AS (n * 4)")
    assert b.text("SELECT hotcache.get_json('t', 1, '{thrice}')") == '{"thrice":4}'
    check(b, b.bypassed)

    a.run("ALTER TABLE t DROP thrice")
    check(b, b.cached)


def test_computed_value_sees_a_virtual_column(virtual, a):
    a.run(ADD_VIRTUAL)
    a.run("CREATE FUNCTION shown(t) RETURNS text IMMUTABLE RETURN $1.thrice::text")
    assert a.text("SELECT hotcache.computed(NULL::t, 1, 'shown')") == "30"


def test_query_list_follows_the_expression_of_another_table(virtual, a, b):
    a.run(
        """CREATE TABLE ranks (id int PRIMARY KEY, rank int GENERATED ALWAYS AS (id) VIRTUAL);
           INSERT INTO ranks VALUES (1), (2);
           SELECT hotcache.watch('ranks')"""
    )
    read = "SELECT id FROM hotcache.query_page(NULL::t, 'SELECT id FROM ranks ORDER BY rank')"
    assert b.text(read) == "1;2"
    a.run("ALTER TABLE ranks ALTER rank SET EXPRESSION AS (-id)")
    assert b.text(read) == "2;1"
