"""Where SELECT finds two rows with one primary key, so do rows and pages."""

import pytest

SCHEMA = """
    CREATE TABLE post (id int PRIMARY KEY, topic text, rank int);
    CREATE INDEX by_topic ON post (topic, rank);
    INSERT INTO post VALUES (1, 'x', 1), (2, 'x', 2), (3, 'y', 3);
    SELECT hotcache.watch('post');
"""

TWINS = "VALUES (1, 'y', 4), (2, 'x', 5)"


def unseen_delete(a, b):
    a.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    b.run("DELETE FROM post WHERE id < 3")
    a.run(f"INSERT INTO post {TWINS}")


def deferred_key(a, b):
    a.run("ALTER TABLE post DROP CONSTRAINT post_pkey, ADD PRIMARY KEY (id) INITIALLY DEFERRED")
    a.run(f"BEGIN; INSERT INTO post {TWINS}")


def inheritance(a, b):
    a.run(f"CREATE TABLE reply () INHERITS (post); INSERT INTO reply {TWINS}")


@pytest.mark.parametrize("repeat_keys", [unseen_delete, deferred_key, inheritance])
def test_each_row_is_returned_where_select_has_it(a, b, repeat_keys):
    page = "SELECT * FROM hotcache.page(NULL::post, 'by_topic', '{}', {}, 2)".format
    assert a.cached(page("x", 1)) == "1|x|1;2|x|2"
    repeat_keys(a, b)

    assert a.bypassed("SELECT * FROM hotcache.get(NULL::post, 1) ORDER BY rank") == "1|x|1;1|y|4"
    assert a.value("SELECT count(*) FROM hotcache.get_many(NULL::post, ARRAY[1, 2, 3])") == 5
    assert a.bypassed(page("x", 1)) == "1|x|1;2|x|2"
    assert a.bypassed(page("x", 2)) == "2|x|5"
    assert a.bypassed(page("y", 1)) == "3|y|3;1|y|4"
    assert a.bypassed(page("z", 1)) == ""
    assert a.value("SELECT hotcache.page_json('post', 'by_topic', 'y', columns => '{rank}')") == {
        "total": 2,
        "page": 1,
        "per_page": 20,
        "rows": [{"rank": 3}, {"rank": 4}],
    }


def test_a_page_longer_than_one_chunk_of_keys(a):
    a.run("CREATE TABLE reply () INHERITS (post)")
    a.run("INSERT INTO reply SELECT i % 7, 'x', i FROM generate_series(10, 400) i")
    select = "SELECT * FROM post WHERE topic = 'x' ORDER BY rank LIMIT 300"
    page = "SELECT * FROM hotcache.page(NULL::post, 'by_topic', 'x', 1, 300)"
    assert a.bypassed(page) == a.text(select)
