"""Which tables are cached, for whom, and what the views say about the others."""

import pytest

from fruit import SCHEMA, names  # noqa: F401

STATE = "SELECT state, reason FROM hotcache.tables WHERE relation = 'fruit'::regclass"
EVENTS = "INSERT OR UPDATE OR DELETE"
SYNC = "EXECUTE FUNCTION hotcache.sync()"


@pytest.fixture
def guest(a, b, db):
    """Session b under a role of its own, which may read the table."""
    a.run(f"CREATE ROLE guest_{db}; GRANT SELECT ON fruit TO guest_{db}")
    b.run(f"SET ROLE guest_{db}")
    return f"guest_{db}"


def test_unwatch_drops_the_trigger_and_the_entries(a, b):
    assert b.cached(names(1)) == "apple"
    a.run("SELECT hotcache.unwatch('fruit')")
    left = "SELECT count(*) FROM pg_trigger UNION ALL SELECT count(*) FROM hotcache.entries"
    assert a.text(left) == "0;0"
    assert a.text(STATE) == ""
    a.run("UPDATE fruit SET name = 'fig'")
    assert b.bypassed(names(1)) == "fig"
    a.run("SELECT hotcache.watch('fruit')")
    assert b.cached(names(1)) == "fig"


def test_unwatch_that_is_rolled_back(a, b):
    assert b.cached(names(1)) == "apple"
    a.run("BEGIN; SELECT hotcache.unwatch('fruit'); UPDATE fruit SET name = 'fig'")
    assert a.text(names(1)) == "fig"
    a.run("ROLLBACK")
    assert b.cached(names(1)) == a.hit(names(1)) == "apple"


def test_write_before_the_watch_in_one_transaction(a, b, c):
    a.run("SELECT hotcache.unwatch('fruit')")
    b.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    a.run("BEGIN; UPDATE fruit SET name = 'fig'; SELECT hotcache.watch('fruit'); COMMIT")
    assert b.text(names(1)) == "apple"
    assert c.cached(names(1)) == "fig"
    assert b.text(names(1)) == "apple"


def test_trigger_made_by_hand_fires_for_the_replica_role(a, b):
    a.run("SELECT hotcache.unwatch('fruit')")
    a.run(f"CREATE TRIGGER by_hand AFTER {EVENTS} ON fruit FOR EACH ROW {SYNC}")
    assert b.text(STATE) == "caching|NULL"
    assert b.cached(names(1)) == "apple"
    a.run("SET session_replication_role = replica; UPDATE fruit SET name = 'fig'")
    assert b.hit(names(1)) == "fig"


@pytest.mark.parametrize(
    "definition, reason",
    [
        (f"TRIGGER t BEFORE {EVENTS} ON fruit FOR EACH ROW", "BEFORE|AFTER"),
        (f"TRIGGER t AFTER {EVENTS} ON fruit FOR EACH STATEMENT", "(?i)statement|each row"),
        (
            "TRIGGER t AFTER INSERT OR DELETE OR UPDATE OF id ON fruit FOR EACH ROW",
            "UPDATE OF|column",
        ),
        (f"TRIGGER t AFTER {EVENTS} ON fruit FOR EACH ROW WHEN (false)", "WHEN"),
        (f"CONSTRAINT TRIGGER t AFTER {EVENTS} ON fruit DEFERRABLE FOR EACH ROW", "(?i)deferr"),
        ("TRIGGER t AFTER INSERT OR UPDATE ON fruit FOR EACH ROW", "DELETE"),
        ("TRIGGER t AFTER INSERT OR DELETE ON fruit FOR EACH ROW", "UPDATE"),
    ],
)
def test_trigger_that_would_miss_changes(a, b, definition, reason):
    a.run(f"SELECT hotcache.unwatch('fruit'); CREATE {definition} {SYNC}")
    assert b.value(f"SELECT state = 'bypassed' AND reason ~ %s FROM ({STATE}) s", reason), b.text(
        STATE
    )
    assert b.bypassed(names(1, 2, 7)) == "apple|pear|NULL"
    a.run("UPDATE fruit SET name = 'fig'; DELETE FROM fruit WHERE id = 2")
    a.run("INSERT INTO fruit VALUES (7, 'lime')")
    assert b.bypassed(names(1, 2, 7)) == "fig|NULL|lime"
    a.run("SELECT hotcache.watch('fruit')")
    assert b.cached(names(1, 2, 7)) == "fig|NULL|lime"


def test_two_triggers_count_a_change_once(a, b):
    a.run(f"CREATE TRIGGER again AFTER {EVENTS} ON fruit FOR EACH ROW {SYNC}")
    assert b.cached("SELECT hotcache.total('fruit_pkey')") == "3"
    a.run("INSERT INTO fruit VALUES (7, 'lime')")
    assert b.cached("SELECT hotcache.total('fruit_pkey')") == "4"


def test_writes_while_the_triggers_are_disabled(a, b):
    assert b.cached(names(1, 2)) == "apple|pear"
    a.run("ALTER TABLE fruit DISABLE TRIGGER ALL")
    assert b.text(STATE).startswith("bypassed|")
    a.run("UPDATE fruit SET name = 'fig' WHERE id = 1")
    assert b.bypassed(names(1)) == "fig"
    a.run("UPDATE fruit SET name = 'lime' WHERE id = 2")
    a.run("ALTER TABLE fruit ENABLE TRIGGER ALL")
    assert b.cached(names(1, 2)) == "fig|lime"


def test_rewrite_and_rename_of_columns(a, b):
    assert b.cached("SELECT hotcache.get_json('fruit', 1)") == '{"id":1,"name":"apple"}'
    assert b.cached(names(1)) == "apple"
    a.run("ALTER TABLE fruit ADD stock int DEFAULT 5, ALTER name TYPE text USING name || 's'")
    assert b.cached("SELECT * FROM hotcache.get(NULL::fruit, 1)") == "1|apples|5"
    a.run("ALTER TABLE fruit RENAME id TO code; UPDATE fruit SET stock = 6")
    assert (
        b.cached("SELECT hotcache.get_json('fruit', 1)") == '{"code":1,"name":"apples","stock":6}'
    )


def test_columns_added_and_dropped_without_a_rewrite(a, b):
    read = "SELECT f, hotcache.get_json('fruit', 1) FROM hotcache.get(NULL::fruit, 1) f"
    b.cached(read)
    a.run("ALTER TABLE fruit ADD stock int DEFAULT 5, DROP name")
    assert b.cached(read) == '(1,5)|{"id":1,"stock":5}'


def test_old_snapshot_finds_a_rewritten_table_empty(a, b, c):
    b.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    a.run("ALTER TABLE fruit ALTER name TYPE text USING upper(name)")
    assert b.text("TABLE fruit") == ""
    assert b.text(names(3)) == "NULL"
    assert c.cached(names(3)) == "PLUM"
    assert b.text(names(3)) == "NULL"


def test_hit_checks_privileges(a, b, guest):
    assert b.cached(names(1)) == "apple"
    a.run(f"REVOKE SELECT ON fruit FROM {guest}")
    for read in (
        "get(NULL::fruit, 1)",
        "get(NULL::fruit, NULL::int)",
        "get_json('fruit', 1)",
        "get_many(NULL::fruit, ARRAY[1])",
        "get_many(NULL::fruit, '{}'::int[])",
        "get_many_json('fruit', ARRAY[1])",
        "page(NULL::fruit, 'fruit_pkey')",
        "page_json('fruit', 'fruit_pkey')",
        "ids(NULL::fruit, 'fruit_pkey')",
        "total('fruit_pkey')",
        "query_page(NULL::fruit, 'SELECT 1')",
        "query_page_json('fruit', 'SELECT id FROM fruit')",
    ):
        a.run(f"SELECT hotcache.{read}")
        b.fails(f"SELECT hotcache.{read}", "42501")


def test_revoked_membership_reaches_an_open_transaction(a, b, guest):
    a.run(f"CREATE ROLE {guest}_group ROLE {guest}; GRANT SELECT ON fruit TO {guest}_group")
    a.run(f"REVOKE SELECT ON fruit FROM {guest}")
    b.run("BEGIN")
    assert b.cached(names(1)) == "apple"
    a.run(f"REVOKE {guest}_group FROM {guest}")
    b.fails(names(1), "42501")


def test_one_call_site_under_changing_roles(a, guest):
    a.run(f"REVOKE SELECT ON fruit FROM {guest}; PREPARE read AS {names(1)}")
    a.run("BEGIN")
    assert a.cached("EXECUTE read") == "apple"
    a.run(f"SET ROLE {guest}")
    a.fails("EXECUTE read", "42501")


def test_column_privileges(a, b, guest):
    a.run(f"REVOKE SELECT ON fruit FROM {guest}; GRANT SELECT (id) ON fruit TO {guest}")
    a.cached(names(1))
    b.fails(names(1), "42501")
    assert b.text("SELECT hotcache.get_json('fruit', 1, '{id}')") == '{"id":1}'
    assert b.text("SELECT hotcache.total('fruit_pkey')") == "3"
    a.run(f"GRANT SELECT (name) ON fruit TO {guest}")
    assert b.text(names(1)) == "apple"


def test_row_security(a, b, guest):
    assert b.cached(names(1, 2)) == "apple|pear"
    a.run("ALTER TABLE fruit ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON fruit USING (id = 2)")
    assert b.bypassed(names(1, 2, 3)) == "NULL|pear|NULL"
    assert a.cached(names(1, 2, 3)) == "apple|pear|plum"
    assert a.cached("SELECT hotcache.total('fruit_pkey')") == "3"
    assert b.bypassed("SELECT hotcache.total('fruit_pkey')") == "1"
    assert b.text("SELECT count(*) FROM hotcache.entries") == "0"
    b.run("SET row_security = off")
    b.fails(names(1), "42501")


def test_control_needs_the_owner_or_a_superuser(a, b, guest):
    own = ["watch('fruit')", "evict('fruit', 1)", "flush('fruit')", "unwatch('fruit')"]
    for call in own:
        b.fails(f"SELECT hotcache.{call}", "42501")
    a.run(f"ALTER TABLE fruit OWNER TO {guest}")
    for call in own:
        b.run(f"SELECT hotcache.{call}")
    for call in "flush()", "refresh()", "reset_stats()":
        b.fails(f"SELECT hotcache.{call}", "42501")


def test_views(a, b, guest):
    a.text(names(1, 1, 1, 7))
    a.run("SET hotcache.enabled = off")
    a.text(names(1))
    table = (
        "SELECT relation, state, entries, bytes > 0, hits, misses, bypasses FROM hotcache.tables"
    )
    assert a.text(table) == "fruit|caching|2|t|2|2|1"
    entries = "SELECT relation, kind, key, heat FROM hotcache.entries ORDER BY key"
    assert b.text(entries) == "fruit|row|1|3;fruit|absent|7|1"
    a.run(f"REVOKE SELECT ON fruit FROM {guest}")
    assert b.text(entries) == ""
    assert b.value("SELECT entries >= 2 AND bytes_used < bytes_total FROM hotcache.stats")


@pytest.mark.parametrize(
    "change",
    [
        "CREATE TABLE citrus () INHERITS (fruit)",
        "ALTER TABLE fruit DROP CONSTRAINT fruit_pkey, ADD PRIMARY KEY (id) DEFERRABLE",
    ],
)
def test_table_that_cannot_be_cached(a, b, change):
    b.cached(names(1))
    a.run(change)
    assert b.bypassed(names(1)) == "apple"
    assert b.value(f"SELECT state = 'bypassed' AND reason <> '' FROM ({STATE}) s")


def test_inheritance_child_is_read_through_its_parent(a, b):
    assert b.cached(names(7)) == "NULL"
    a.run("CREATE TABLE citrus () INHERITS (fruit); INSERT INTO citrus VALUES (7, 'lime')")
    assert b.text(names(7)) == "lime"


def test_partitioned_table(a, b):
    a.run(
        """CREATE TABLE stock (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
           CREATE TABLE low PARTITION OF stock FOR VALUES FROM (0) TO (10);
           CREATE TABLE high PARTITION OF stock FOR VALUES FROM (10) TO (20);
           INSERT INTO stock VALUES (1, 1), (2, 2);
           SELECT hotcache.watch('stock')"""
    )
    read = "SELECT * FROM hotcache.get_many(NULL::stock, ARRAY[1, 2, 11, 99])"
    assert b.cached(read) == "1|1;2|2"
    a.run("UPDATE stock SET id = 11 WHERE id = 1; UPDATE low SET n = 0")
    assert b.cached(read) == "2|0;11|1"
