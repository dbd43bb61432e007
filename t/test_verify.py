"""verify() reports the entries that are wrong, and no others."""

import pytest
from posts import SCHEMA, WRITE, assert_cached, traffic  # noqa: F401

FAULTS = True
VERIFY = "SELECT * FROM hotcache.verify() ORDER BY kind, key"


def write_unseen(session, write):
    """With the rule about PREPARE taken out, a two-phase commit goes past the cache."""
    session.run("SET hotcache.fault = prepared")
    session.run(f"BEGIN; {write}; PREPARE TRANSACTION 'unseen'")
    session.run("COMMIT PREPARED 'unseen'")
    session.run("RESET hotcache.fault")


@pytest.mark.parametrize(
    "write, report",
    [
        ("UPDATE post SET body = 'new' WHERE id = 1", "post|row|1"),
        ("UPDATE post SET body = NULL WHERE id = 2", "post|json|2"),
        ("INSERT INTO post VALUES (99, 'z')", "post|absent|99"),
        ("DELETE FROM post WHERE id = 1", "post|list|by_topic x;post|row|1"),
        ("UPDATE post SET pos = -1 WHERE id = 5", "post|list|by_topic x"),
        ("INSERT INTO post VALUES (50, 'y')", "post|list|by_topic y"),
        ("UPDATE post SET body = body", ""),
    ],
)
def test_wrong_entry_is_reported(a, b, write, report):
    b.run("SELECT hotcache.get_many(NULL::post, ARRAY[1, 3, 99]), hotcache.get_json('post', 2)")
    b.run("SELECT hotcache.ids(NULL::post, 'by_topic', 'x'), hotcache.total('by_topic', 'y')")
    write_unseen(a, write)
    assert b.text(VERIFY) == b.text(VERIFY.replace("()", "('post')")) == report
    a.run("SELECT hotcache.flush('post')")
    assert b.text(VERIFY) == ""


def test_list_of_a_function_that_is_not_as_immutable_as_it_says(a):
    a.run(
        """CREATE FUNCTION rank(pos int) RETURNS int IMMUTABLE LANGUAGE plpgsql
           AS $$ BEGIN RETURN pos * current_setting('my.sign')::int; END $$;
           SET my.sign = 1; SET enable_indexscan = off;
           CREATE INDEX by_rank ON post (rank(pos))"""
    )
    a.cached("SELECT hotcache.ids(NULL::post, 'by_rank')")
    assert a.text(VERIFY) == ""
    a.run("SET my.sign = -1")
    assert a.text(VERIFY) == "post|list|by_rank"


def test_verify_changes_nothing(a):
    assert_cached(a)
    entries = "SELECT * FROM hotcache.entries ORDER BY kind, key, bytes"
    before = a.text(entries)
    assert a.bypassed(VERIFY) == ""
    assert a.text(entries) == before


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
@pytest.mark.parametrize("delay", [0, 1000])
def test_no_false_alarm_under_traffic(cluster, db, a, delay, isolation):
    writes = [
        WRITE + " WHERE id BETWEEN 2 AND 12",
        "DELETE FROM post WHERE id = 21; INSERT INTO post SELECT 21, 'x', 3 WHERE random() < 0.5",
    ]
    a.run(f"ALTER DATABASE {db} SET hotcache.apply_delay = {delay}")
    with traffic(cluster, db, writes):
        a.run(f"BEGIN ISOLATION LEVEL {isolation}")
        a.wait_until("SELECT count(*) > 20 FROM hotcache.entries")
        for _ in range(200):
            assert a.text(VERIFY) == ""
        a.run("COMMIT")


def test_wrong_entry_is_found_under_traffic(cluster, db, a):
    a.run("INSERT INTO post VALUES (77, 'z', 0, 'old')")
    a.run("SELECT hotcache.get(NULL::post, 77)")
    write_unseen(a, "UPDATE post SET body = 'new' WHERE id = 77")
    with traffic(cluster, db, [WRITE + " WHERE id < 20"]):
        reports = {a.text(VERIFY) for _ in range(100)}
    assert reports - {""} == {"post|row|77"}
