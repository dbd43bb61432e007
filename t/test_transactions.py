"""What each session reads while others write, commit and roll back."""

import pytest

from fruit import SCHEMA, names  # noqa: F401

ENTRIES = "SELECT kind, key, heat FROM hotcache.entries ORDER BY key, kind"
OLD_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"


@pytest.fixture(autouse=True)
def rows_one_and_two_are_cached(a):
    assert a.cached(names(1, 2)) == "apple|pear"


def test_only_the_writer_sees_an_open_change(a, b):
    a.run("BEGIN; UPDATE fruit SET name = 'fig' WHERE id = 1")
    assert a.bypassed(names(1, 2)) == "fig|pear"
    assert b.hit(names(1)) == "apple"
    assert b.cached(names(3)) == "plum"
    a.run("ROLLBACK")
    assert b.hit(names(1)) == a.hit(names(1)) == "apple"


def test_commit_replaces_the_row_and_keeps_its_heat(a, b):
    before = b.text(ENTRIES)
    a.run("UPDATE fruit SET name = repeat('fig', 100) WHERE id = 1")
    assert b.text(ENTRIES) == before
    assert b.hit(names(1)) == a.hit(names(1)) == "fig" * 100


def test_commit_admits_no_row_that_nobody_read(a):
    before = a.text(ENTRIES)
    a.run("UPDATE fruit SET name = 'fig' WHERE id = 3; INSERT INTO fruit VALUES (4, 'date')")
    assert a.text(ENTRIES) == before


@pytest.mark.parametrize("ending", ["ROLLBACK", "ROLLBACK TO s; COMMIT"])
def test_undone_work_changes_no_entry(a, b, ending):
    assert b.cached(names(7)) == "NULL"
    before = b.text(ENTRIES)
    a.run("BEGIN; SAVEPOINT s; UPDATE fruit SET name = 'fig'; DELETE FROM fruit WHERE id = 2")
    a.run(f"INSERT INTO fruit VALUES (7, 'lime'); {ending}")
    assert b.text(ENTRIES) == before
    assert b.hit(names(1, 2, 7)) == "apple|pear|NULL"


def test_json_follows_a_commit(a, b):
    read = "SELECT hotcache.get_json('fruit', 3)"
    assert b.cached(read) == '{"id":3,"name":"plum"}'
    a.run("UPDATE fruit SET name = 'fig' WHERE id = 3")
    assert b.hit(read) == '{"id":3,"name":"fig"}'
    a.run("DELETE FROM fruit WHERE id = 3")
    assert b.cached(read) == "NULL"


def test_old_snapshot_neither_fills_the_cache_nor_sees_later_commits(a, b, c):
    b.run(OLD_SNAPSHOT)
    a.run("UPDATE fruit SET name = upper(name) WHERE id <> 2; INSERT INTO fruit VALUES (4, 'date')")
    assert b.text(names(1, 3, 4)) == "apple|plum|NULL"
    assert b.hit(names(2)) == "pear"
    assert c.cached(names(1, 3, 4)) == "APPLE|PLUM|date"
    assert b.text(names(1, 3, 4)) == "apple|plum|NULL"
    assert c.hit(names(1, 3, 4)) == "APPLE|PLUM|date"


def test_old_snapshot_still_sees_a_deleted_row(a, b, c):
    b.run(OLD_SNAPSHOT)
    a.run("DELETE FROM fruit WHERE id = 1")
    assert c.cached(names(1)) == "NULL"
    assert b.text(names(1)) == "apple"
    assert c.hit(names(1)) == "NULL"


def test_commit_order_decides_and_not_transaction_ids(a, b, c):
    a.run("BEGIN; UPDATE fruit SET name = 'first id' WHERE id = 1")
    c.run("UPDATE fruit SET name = 'first commit' WHERE id = 2")
    b.run(OLD_SNAPSHOT)
    a.run("COMMIT")
    assert c.hit(names(1, 2)) == "first id|first commit"
    assert b.text(names(1)) == "apple"
    assert b.hit(names(2)) == "first commit"


def test_snapshot_that_is_older_than_many_commits(a, b):
    b.run(OLD_SNAPSHOT)
    a.run(
        """DO $$ BEGIN FOR i IN 1..20000 LOOP
               INSERT INTO fruit VALUES (100 + i, 'new');
               UPDATE fruit SET name = i WHERE id = 1 AND i % 1000 = 1;
               COMMIT;
           END LOOP; END $$"""
    )
    assert a.cached(names(1, 101)) == "19001|new"
    assert b.text(names(1, 2, 3, 101)) == "apple|pear|plum|NULL"
    assert a.hit(names(1, 101)) == "19001|new"


def test_imported_snapshot(a, b, c):
    b.run(OLD_SNAPSHOT)
    snapshot = b.value("SELECT pg_export_snapshot()")
    a.run("UPDATE fruit SET name = 'fig' WHERE id = 1")
    assert c.hit(names(1)) == "fig"
    c.run(f"BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{snapshot}'")
    assert c.text(names(1)) == "apple"


def test_cursor_keeps_its_snapshot(a, b):
    b.run(f"BEGIN; DECLARE old CURSOR FOR {names(1, 3)}")
    a.run("UPDATE fruit SET name = 'fig'")
    assert b.cached(names(1, 3)) == "fig|fig"
    assert b.text("FETCH old") == "apple|plum"
    assert b.hit(names(1, 3)) == "fig|fig"


def test_insert_ends_a_cached_absence(a, b):
    a.run("BEGIN; INSERT INTO fruit VALUES (7, 'lime')")
    assert b.cached(names(7)) == "NULL"
    assert b.text("SELECT kind FROM hotcache.entries WHERE key = '7'") == "absent"
    a.run("COMMIT")
    assert b.cached(names(7)) == "lime"


def test_savepoints_and_exception_blocks(a, b):
    a.run("BEGIN; UPDATE fruit SET name = 'kept' WHERE id = 1")
    a.run("SAVEPOINT outer_one; SAVEPOINT inner_one; UPDATE fruit SET name = 'lost'")
    a.run("RELEASE inner_one; ROLLBACK TO outer_one")
    a.run("DO $$ BEGIN DELETE FROM fruit; PERFORM 1 / 0; EXCEPTION WHEN others THEN END $$")
    assert a.text(names(1, 2)) == "kept|pear"
    a.run("COMMIT")
    assert b.hit(names(1, 2)) == "kept|pear"


def test_released_savepoint_is_committed(a, b):
    a.run("BEGIN; SAVEPOINT s; UPDATE fruit SET name = 'fig' WHERE id = 1; RELEASE s")
    a.run("SAVEPOINT t; UPDATE fruit SET name = 'lost'; ROLLBACK TO t; COMMIT")
    assert b.hit(names(1, 2)) == "fig|pear"


def test_commit_that_fails_on_a_deferred_constraint(a, b):
    a.run("ALTER TABLE fruit ADD UNIQUE (name) DEFERRABLE INITIALLY DEFERRED")
    assert b.cached(names(1, 3)) == "apple|plum"
    a.run("BEGIN; UPDATE fruit SET name = 'pear' WHERE id = 1")
    a.fails("COMMIT", "23505")
    a.run("UPDATE fruit SET name = 'fig' WHERE id = 3")
    assert b.hit(names(1, 3)) == "apple|fig"


def test_commit_that_fails_on_serialization(a, b, c):
    for session, key in (a, 1), (b, 2):
        session.run("BEGIN ISOLATION LEVEL SERIALIZABLE")
        assert session.bypassed(names(1, 2)) == "apple|pear"
        session.run(f"UPDATE fruit SET name = 'fig' WHERE id = {key}")
    a.run("COMMIT")
    b.fails("COMMIT", "40001")
    assert c.hit(names(1, 2)) == "fig|pear"


WRITES = {
    "WITH w AS (UPDATE fruit SET name = 'fig' WHERE id = 1 RETURNING 1) SELECT 1": "fig|pear|NULL",
    "MERGE INTO fruit USING (SELECT 2) s (k) ON id = k WHEN MATCHED THEN DELETE": "apple|NULL|NULL",
    "MERGE INTO fruit USING (SELECT 7) s (k) ON id = k"
    " WHEN NOT MATCHED THEN INSERT VALUES (k, 'lime')": "apple|pear|lime",
    "INSERT INTO fruit VALUES (1, 'fig'), (7, 'lime')"
    " ON CONFLICT (id) DO UPDATE SET name = excluded.name": "fig|pear|lime",
    "UPDATE fruit SET id = 7 WHERE id = 1": "NULL|pear|apple",
    "UPDATE fruit SET id = -id; UPDATE fruit SET id = 3 + id": "pear|apple|NULL",
    "DELETE FROM fruit; INSERT INTO fruit VALUES (1, 'fig')": "fig|NULL|NULL",
    "INSERT INTO fruit VALUES (7, 'lime'); DELETE FROM fruit WHERE id = 7": "apple|pear|NULL",
    "UPDATE fruit SET name = 'x'; UPDATE fruit SET name = name || id": "x1|x2|NULL",
    "TRUNCATE fruit": "NULL|NULL|NULL",
    "UPDATE fruit SET name = 'x'; TRUNCATE fruit; INSERT INTO fruit VALUES (2, 'y')": "NULL|y|NULL",
    "SET LOCAL session_replication_role = replica; UPDATE fruit SET name = 'x'": "x|x|NULL",
    "SET LOCAL hotcache.enabled = off; UPDATE fruit SET name = 'x'": "x|x|NULL",
    "CREATE VIEW v AS TABLE fruit; DELETE FROM v WHERE id = 1": "NULL|pear|NULL",
    "DECLARE c CURSOR FOR SELECT FROM fruit WHERE id = 2 FOR UPDATE; FETCH c;"
    " UPDATE fruit SET name = 'fig' WHERE CURRENT OF c": "apple|fig|NULL",
    "INSERT INTO fruit SELECT i, 'bulk' FROM generate_series(4, 300000) i;"
    " UPDATE fruit SET name = 'fig' WHERE id = 1": "fig|pear|bulk",
    "SAVEPOINT s; INSERT INTO fruit SELECT generate_series(4, 300000); ROLLBACK TO s;"
    " UPDATE fruit SET name = 'fig' WHERE id = 1": "fig|pear|NULL",
    "UPDATE fruit SET name = 'fig' WHERE id = 1; SAVEPOINT s;"
    " INSERT INTO fruit SELECT generate_series(4, 300000); ROLLBACK TO s": "fig|pear|NULL",
}


def test_every_way_to_write(a, b):
    for write, expected in WRITES.items():
        a.run("DELETE FROM fruit; INSERT INTO fruit VALUES (1, 'apple'), (2, 'pear'), (3, 'plum')")
        assert b.cached(names(1, 2, 7)) == "apple|pear|NULL"
        a.run(f"BEGIN; {write}")
        assert a.text(names(1, 2, 7)) == expected, write
        a.run("COMMIT")
        assert b.cached(names(1, 2, 7)) == expected, write


def test_copy(a, b):
    assert b.cached(names(7)) == "NULL"
    with a.connection.cursor().copy("COPY fruit FROM STDIN") as copy:
        copy.write("7\tlime\n8\tdate\n")
    assert b.cached(names(7, 8)) == "lime|date"


def test_statement_reads_its_own_earlier_rows(a):
    """AFTER triggers have not fired yet when a volatile function runs in the same statement."""
    a.run(
        f"""CREATE FUNCTION first_name() RETURNS text
            LANGUAGE plpgsql AS 'BEGIN RETURN ({names(1)}); END'"""
    )
    seen = a.text("UPDATE fruit SET name = 'fig' WHERE id = 1 RETURNING first_name()")
    assert seen == "fig"


@pytest.mark.parametrize("trigger", ["a_fires_first", "z_fires_last"])
def test_nested_trigger_changes_the_row_again(a, b, trigger):
    a.run(
        f"""CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN UPDATE fruit SET name = upper(name) WHERE id = NEW.id; RETURN NULL; END';
            CREATE TRIGGER {trigger} AFTER UPDATE ON fruit FOR EACH ROW
            WHEN (NEW.name <> upper(NEW.name)) EXECUTE FUNCTION shout()"""
    )
    assert b.cached(names(1)) == "apple"
    a.run("UPDATE fruit SET name = 'fig' WHERE id = 1")
    assert b.cached(names(1)) == "FIG"


def test_deferred_trigger_writes_during_commit(a, b):
    a.run(
        """CREATE TABLE orders (id int);
           CREATE FUNCTION sell() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN UPDATE fruit SET name = 'sold' WHERE id = NEW.id; RETURN NULL; END $$;
           CREATE CONSTRAINT TRIGGER sell AFTER INSERT ON orders INITIALLY DEFERRED
           FOR EACH ROW EXECUTE FUNCTION sell()"""
    )
    a.run("INSERT INTO orders VALUES (2)")
    assert b.hit(names(1, 2)) == "apple|sold"


@pytest.mark.parametrize("ending, expected", [("COMMIT", "fig"), ("ROLLBACK", "apple")])
def test_prepared_transaction_ended_by_another_session(a, b, c, ending, expected):
    a.run("BEGIN; UPDATE fruit SET name = 'fig' WHERE id = 1; PREPARE TRANSACTION 'fruit'")
    assert a.text(names(1)) == b.text(names(1)) == "apple"
    c.run(f"{ending} PREPARED 'fruit'")
    assert b.text(names(1)) == expected
    assert b.cached(names(1)) == a.hit(names(1)) == expected


def test_snapshot_from_before_a_prepared_commit(a, b, c):
    a.run("BEGIN; UPDATE fruit SET name = 'fig'; PREPARE TRANSACTION 'fruit'")
    b.run(OLD_SNAPSHOT)
    a.run("COMMIT PREPARED 'fruit'")
    assert b.text(names(1, 3)) == "apple|plum"
    assert c.text(names(1, 3)) == "fig|fig"
    assert b.text(names(1, 3)) == "apple|plum"
    assert c.cached(names(1, 3)) == "fig|fig"


def test_session_can_turn_the_cache_off(a, b):
    a.run("SET hotcache.enabled = off")
    assert a.bypassed(names(1, 3, 7)) == "apple|plum|NULL"
    assert b.hit(names(1)) == "apple"


def test_parallel_query(a):
    old_name = a.value("SELECT current_setting('force_parallel_mode', true) IS NOT NULL")
    a.run(f"SET {'force_parallel_mode' if old_name else 'debug_parallel_query'} = on")
    a.run(
        f"""CREATE FUNCTION in_worker() RETURNS text STABLE PARALLEL SAFE
            LANGUAGE plpgsql AS 'BEGIN RETURN ({names(1)}); END'"""
    )
    assert a.text("SELECT in_worker()") == "apple"
    a.run("BEGIN; UPDATE fruit SET name = 'fig'")
    assert a.text("SELECT in_worker()") == "fig"
