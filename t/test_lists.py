"""Pages and totals of indexes: their order, and how commits edit them."""

import json
import random

import pytest

SCHEMA = """
    CREATE TABLE song (
        id int PRIMARY KEY, album text, track int, title text, live bool DEFAULT false);
    CREATE INDEX by_album ON song (album, track);
    INSERT INTO song (id, album, track) VALUES
        (1, 'red', 10), (2, 'red', 20), (3, 'red', 30), (4, 'blue', 10);
    CREATE TABLE playlist (
        name text, song_id int REFERENCES song ON DELETE CASCADE ON UPDATE CASCADE,
        PRIMARY KEY (name, song_id));
    CREATE INDEX by_playlist ON playlist (name, song_id DESC);
    INSERT INTO playlist VALUES ('run', 1), ('run', 4), ('nap', 2);
    SELECT hotcache.watch('song'), hotcache.watch('playlist');
"""


def listing(index, value, page=1, per_page=20):
    """A query for the ids of the songs on a page, and the total."""
    rows = f"hotcache.page(NULL::song, '{index}', {value}, {page}, {per_page})"
    return f"SELECT ARRAY(SELECT id FROM {rows}), hotcache.total('{index}', {value})"


RED, BLUE, GREEN = (listing("by_album", f"'{album}'") for album in ("red", "blue", "green"))


@pytest.fixture
def warm(b):
    assert [b.cached(RED), b.cached(BLUE)] == ["{1,2,3}|3", "{4}|1"]


def test_row_moves_between_lists(a, b, warm):
    a.run("UPDATE song SET album = 'blue', track = 15 WHERE id = 1")
    assert [b.hit(RED), b.hit(BLUE)] == ["{2,3}|2", "{4,1}|2"]


def test_one_change_shifts_every_page(a, b, warm):
    a.run("UPDATE song SET track = 5 WHERE id = 3")
    pages = [b.hit(listing("by_album", "'red'", page, 1)) for page in (1, 2, 3, 4)]
    assert pages == ["{3}|3", "{1}|3", "{2}|3", "{}|3"]


def test_nulls_sort_last_and_ties_by_key(a, b, warm):
    a.run("UPDATE song SET track = NULL WHERE id = 3")
    a.run("UPDATE song SET track = NULL WHERE id = 1")
    assert b.hit(RED) == "{2,1,3}|3"


def test_insert_ends_an_empty_list(a, b):
    a.run("BEGIN; INSERT INTO song VALUES (8, 'green', 1)")
    assert b.cached(GREEN) == "{}|0"
    assert a.bypassed(GREEN) == "{8}|1"
    a.run("COMMIT")
    assert b.hit("SELECT hotcache.total('by_album', 'green')") == "1"
    assert b.cached(GREEN) == "{8}|1"


def test_old_snapshot_keeps_its_list(a, b, c, warm):
    b.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    a.run("DELETE FROM song WHERE id = 2; INSERT INTO song VALUES (8, 'green', 1)")
    assert c.hit(RED) == "{1,3}|2"
    assert [b.text(RED), b.text(GREEN)] == ["{1,2,3}|3", "{}|0"]
    assert [c.cached(RED), c.cached(GREEN)] == ["{1,3}|2", "{8}|1"]
    assert [b.text(RED), b.text(GREEN)] == ["{1,2,3}|3", "{}|0"]


def test_list_first_read_while_a_writer_is_open(a, b):
    a.run("BEGIN; DELETE FROM song WHERE id = 1")
    assert b.cached(RED) == "{1,2,3}|3"
    a.run("COMMIT")
    assert b.cached(RED) == "{2,3}|2"


def test_undone_edits_leave_the_list_alone(a, b, warm):
    a.run("BEGIN; DELETE FROM song; ROLLBACK")
    a.run("BEGIN; UPDATE song SET track = 99 WHERE id = 1; SAVEPOINT s; DELETE FROM song")
    a.run("ROLLBACK TO s; COMMIT")
    assert b.hit(RED) == "{2,3,1}|3"


def test_row_changed_many_times_in_one_transaction(a, b, warm):
    a.run(
        """UPDATE song SET album = 'blue' WHERE id = 1; UPDATE song SET album = 'red' WHERE id = 1;
           INSERT INTO song VALUES (8, 'red', 1); DELETE FROM song WHERE id IN (8, 2);
           INSERT INTO song VALUES (2, 'blue', 1); UPDATE song SET id = 0 WHERE id = 3"""
    )
    assert [b.cached(RED), b.cached(BLUE)] == ["{1,0}|2", "{2,4}|2"]


def test_write_touches_only_the_lists_that_it_changes(a, b, warm):
    lists = "SELECT key, bytes, heat FROM hotcache.entries WHERE kind = 'list' ORDER BY key"
    before = b.run(lists)
    a.run("UPDATE song SET title = 'new' WHERE id = 1")
    a.run("INSERT INTO song VALUES (8, 'green', 1)")
    assert b.run(lists) == before
    titles = b.hit("SELECT title FROM hotcache.page(NULL::song, 'by_album', 'red')")
    assert titles == "new;NULL;NULL"


@pytest.mark.parametrize(
    "write, expected",
    [
        ("TRUNCATE song CASCADE", "{}|0"),
        (
            "INSERT INTO song SELECT i, 'red', i FROM generate_series(100, 200099) i",
            "{1,2,3}|200003",
        ),
        (
            "INSERT INTO song SELECT i, 'red', -i FROM generate_series(100, 599) i",
            "{599,598,597}|503",
        ),
        ("DELETE FROM song WHERE id = 1; REINDEX INDEX by_album", "{2,3}|2"),
        ("DROP INDEX by_album; CREATE INDEX by_album ON song (album, track DESC)", "{3,2,1}|3"),
    ],
)
def test_change_too_large_to_edit(a, b, warm, write, expected):
    a.run(write)
    assert b.cached(listing("by_album", "'red'", 1, 3)) == expected


def test_prepared_transaction(a, b, warm):
    a.run("BEGIN; DELETE FROM song WHERE id = 3; PREPARE TRANSACTION 'song'")
    assert b.text(RED) == "{1,2,3}|3"
    a.run("COMMIT PREPARED 'song'")
    assert b.text(RED) == b.cached(RED) == "{1,2}|2"


def test_link_table(a, b):
    run, nap = listing("by_playlist", "'run'"), listing("by_playlist", "'nap'")
    assert [b.cached(run), b.cached(nap)] == ["{4,1}|2", "{2}|1"]
    a.run("INSERT INTO playlist VALUES ('run', 2)")
    assert [b.hit(run), b.hit(nap)] == ["{4,2,1}|3", "{2}|1"]
    a.run("DELETE FROM song WHERE id = 4")
    assert b.hit(run) == "{2,1}|2"
    a.run("UPDATE song SET id = 9 WHERE id = 1")
    assert b.cached(run) == "{9,2}|2"
    assert b.hit("SELECT hotcache.ids(NULL::song, 'by_playlist', 'run')") == "9;2"


def test_link_outside_the_index_and_the_key(a, b):
    """The page is cut before the join, so a NULL link leaves a gap and a repeated one repeats."""
    a.run(
        """CREATE TABLE play (n int PRIMARY KEY, day int, song_id bigint REFERENCES song);
           CREATE INDEX by_day ON play (day);
           INSERT INTO play VALUES (1, 1, 3), (2, 1, NULL), (3, 1, 3), (4, 1, 1);
           SELECT hotcache.watch('play')"""
    )
    assert b.cached(listing("by_day", 1, 1, 3)) == "{3,3}|4"
    a.run("UPDATE play SET song_id = 2 WHERE n = 2")
    assert b.cached(listing("by_day", 1, 1, 3)) == "{3,2,3}|4"
    assert b.cached("SELECT n FROM hotcache.page(NULL::play, 'by_day', 1)") == "1;2;3;4"


def test_link_with_a_composite_key_in_another_order(a, b):
    a.run(
        """CREATE TABLE disc (label text, n int, PRIMARY KEY (label, n));
           CREATE TABLE shelf (pos int PRIMARY KEY, n int, label text,
                               FOREIGN KEY (n, label) REFERENCES disc (n, label));
           INSERT INTO disc VALUES ('x', 1), ('y', 2);
           INSERT INTO shelf VALUES (1, 2, 'y'), (2, 1, 'x');
           SELECT hotcache.watch('disc'), hotcache.watch('shelf')"""
    )
    assert b.cached("SELECT * FROM hotcache.page(NULL::disc, 'shelf_pkey')") == "y|2;x|1"


@pytest.mark.parametrize("unwatched", ["song", "playlist"])
def test_link_with_one_table_unwatched(a, b, unwatched):
    a.run(f"SELECT hotcache.unwatch('{unwatched}')")
    read = "SELECT id, title FROM hotcache.page(NULL::song, 'by_playlist', 'run')"
    assert b.text(read) == "4|NULL;1|NULL"
    a.run("UPDATE song SET title = 't'; DELETE FROM playlist WHERE song_id = 4")
    assert b.text(read) == "1|t"


@pytest.mark.parametrize("granted", ["song", "playlist"])
def test_link_needs_privileges_on_both_tables(a, db, granted):
    read = "SELECT hotcache.page(NULL::song, 'by_playlist', 'run')"
    a.cached(read)
    a.run(f"CREATE ROLE half_{db}; GRANT SELECT ON {granted} TO half_{db}; SET ROLE half_{db}")
    a.fails(read, "42501")


def test_partial_expression_index(a, b):
    a.run("CREATE INDEX studio ON song (upper(album), track DESC) WHERE NOT live")
    assert b.cached(listing("studio", "'RED'")) == "{3,2,1}|3"
    a.run("UPDATE song SET live = true WHERE id = 2")
    assert b.hit(listing("studio", "'RED'")) == "{3,1}|2"
    a.run("UPDATE song SET live = false, album = 'Red' WHERE id = 2")
    assert b.hit(listing("studio", "'RED'")) == "{3,2,1}|3"


def test_index_function_that_would_fail_does_not_fail_the_write(a, b):
    a.run(
        """CREATE FUNCTION fussy(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
           $$ BEGIN ASSERT current_setting('test.fail', true) IS NULL; RETURN n; END $$;
           CREATE INDEX by_fussy ON song (fussy(track))"""
    )
    assert b.cached(listing("by_fussy", 10)) == "{1,4}|2"
    a.run("SET test.fail = on; DELETE FROM song WHERE id = 1")
    assert b.cached(listing("by_fussy", 10)) == "{4}|1"


def test_list_that_cannot_be_edited_survives_a_write_to_other_columns(a, b):
    a.run(
        """CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
           $$ BEGIN RETURN 2 * n; END $$;
           ALTER TABLE song ADD plays int; CREATE INDEX by_twice ON song (twice(track))"""
    )
    assert b.cached(listing("by_twice", 20)) == "{1,4}|2"
    a.run("UPDATE song SET plays = 1, track = track")
    assert b.hit(listing("by_twice", 20)) == "{1,4}|2"
    a.run("UPDATE song SET track = 11 WHERE id = 1")
    assert b.cached(listing("by_twice", 20)) == "{4}|1"


def define_rank(expression):
    return f"""CREATE OR REPLACE FUNCTION rank_of(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
               AS $$ BEGIN RETURN {expression}; END $$;"""


RANKED = listing("by_rank", "'red'")
RANK_INDEX = define_rank("n") + "CREATE INDEX by_rank ON song (album, rank_of(track))"


def test_list_by_an_uncommitted_function_is_not_shared(a, b):
    a.run(RANK_INDEX)
    a.run(f"BEGIN; {define_rank('-n')} SET LOCAL enable_indexscan = off")
    assert a.text(RANKED) == "{3,2,1}|3"
    a.run("ROLLBACK")
    assert b.cached(RANKED) == "{1,2,3}|3"


@pytest.mark.parametrize("target", ["INDEX by_rank", "TABLE song", "INDEX CONCURRENTLY by_rank"])
def test_index_rebuilt_for_a_changed_function(a, b, target):
    a.run(RANK_INDEX)
    assert b.cached(RANKED) == "{1,2,3}|3"
    a.run(define_rank("-n"))
    b.run(RANKED)
    a.run(f"REINDEX {target}")
    assert b.cached(RANKED) == "{3,2,1}|3"


def test_filters_that_are_equal_share_their_edits(a, b):
    a.run("ALTER TABLE song ADD price numeric DEFAULT 1.0; CREATE INDEX by_price ON song (price)")
    for value in "1.000", "1", "'1.00'":
        assert b.cached(listing("by_price", value)) == "{1,2,3,4}|4"
    a.run("INSERT INTO song (id, price) VALUES (8, 1.00000); DELETE FROM song WHERE id = 1")
    for value in "1.000", "1", "'1.00'":
        assert b.cached(listing("by_price", value)) == "{2,3,4,8}|4"


def test_page_json(b):
    read = "SELECT hotcache.page_json('song', 'by_album', 'red', %s, 2, '{id}')"
    assert b.cached(read, 1) == '{"total":3,"page":1,"per_page":2,"rows":[{"id":1},{"id":2}]}'
    assert b.cached(read, 3) == '{"total":3,"page":3,"per_page":2,"rows":[]}'
    whole = json.loads(b.cached("SELECT hotcache.page_json('song', 'by_playlist', 'nap')"))
    assert whole["rows"] == [b.value("SELECT row_to_json(song) FROM song WHERE id = 2")]


# An index; the filter of a list; and the condition and order of the SELECT that it must equal.
ORDERS = [
    ("(track)", None, "true", "track"),
    ("(track DESC)", None, "true", "track DESC"),
    (
        "(track NULLS FIRST, title DESC NULLS LAST)",
        None,
        "true",
        "track NULLS FIRST, title DESC NULLS LAST",
    ),
    ('(title COLLATE "en-x-icu")', None, "true", 'title COLLATE "en-x-icu"'),
    ("(title text_pattern_ops DESC)", None, "true", "title USING ~>~"),
    ("(album, title) INCLUDE (track)", "'a'", "album = 'a'", "title"),
    ("(album DESC, live, track DESC)", "ROW('a', true)", "album = 'a' AND live", "track DESC"),
    ("(album, live)", "ROW('b', false)", "album = 'b' AND NOT live", "id"),
    ("(track, id DESC)", "2::bigint", "track = 2", "id DESC"),
    ("((track % 2), lower(title))", "1", "track % 2 = 1", "lower(title)"),
    ("(title) WHERE live AND track > 1", None, "live AND track > 1", "title"),
    ("((id * -1)) WHERE album IS NULL", None, "album IS NULL", "id DESC"),
]


def random_write(rng):
    def pick(*choices):
        return rng.choice([*choices, "NULL"])

    key, album, track = rng.randrange(40), pick("'a'", "'a'", "'b'"), pick(1, 2, 3, 4)
    title, live = pick("'a'", "'B'", "'é'", "'Z'", "'b'", "''"), pick("true", "false")
    upsert = f"""INSERT INTO song VALUES ({key}, {album}, {track}, {title}, {live})
                 ON CONFLICT (id) DO UPDATE SET (album, track, title, live) =
                     (excluded.album, excluded.track, excluded.title, excluded.live)"""
    shift = f"UPDATE song SET track = {track} WHERE id BETWEEN {key} AND {key + 2}"
    return rng.choice([upsert, upsert, upsert, shift, f"DELETE FROM song WHERE id = {key}"])


@pytest.mark.parametrize("index, value, condition, order", ORDERS)
def test_edited_list_equals_select(request, a, b, index, value, condition, order):
    if "icu" in index:
        request.getfixturevalue("icu")
    rng = random.Random(index)
    a.run(f"CREATE INDEX list ON song {index}")
    arguments = f"'list', {value}" if value else "'list'"
    ids = f"ARRAY(SELECT hotcache.ids(NULL::song, {arguments}, page => %s, per_page => 4))"
    read = f"SELECT {ids}, hotcache.total({arguments})"
    rows = f"FROM song WHERE {condition}".replace("%", "%%")
    plain = f"""SELECT ARRAY(SELECT id {rows} ORDER BY {order}, id LIMIT 4 OFFSET (%s - 1) * 4),
                       (SELECT count(*) {rows})"""
    b.cached(read, 1)
    for _ in range(150):
        a.run(";".join(random_write(rng) for _ in range(rng.randint(1, 3))))
        page = rng.randint(1, 4)
        assert b.hit(read, page) == b.text(plain, page)
    b.run("SET hotcache.enabled = off")
    assert b.bypassed(read, 2) == b.text(plain, 2)
