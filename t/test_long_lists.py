"""Lists longer than the head that is kept, and the sharing of their load."""

import psycopg
import pytest

SCHEMA = """
    CREATE TABLE event (id int PRIMARY KEY, at int);
    INSERT INTO event SELECT i, i / 3 FROM generate_series(1, 50000) i;
    CREATE INDEX newest ON event (at DESC);
    SELECT hotcache.watch('event');
"""

TOTAL = "SELECT hotcache.total('newest')"
LIST_BYTES = "SELECT sum(bytes) FROM hotcache.entries WHERE kind = 'list'"


def ids(page, per_page=20):
    return f"SELECT hotcache.ids(NULL::event, 'newest', page => {page}, per_page => {per_page})"


def plain(page, per_page=20):
    skip = (page - 1) * per_page
    return f"SELECT id FROM event ORDER BY at DESC, id LIMIT {per_page} OFFSET {skip}"


def test_head_grows_on_demand_up_to_its_cap(a):
    a.cached(TOTAL)
    assert a.cached(ids(1)) == a.text(plain(1))
    short = a.value(LIST_BYTES)
    for page in 40, 499, 500:
        assert a.cached(ids(page)) == a.text(plain(page))
    full = a.value(LIST_BYTES)
    assert short * 10 < full < 2**20
    for page, per_page in (501, 20), (2500, 20), (2501, 20), (2, 7000), (1, 60000):
        assert a.text(ids(page, per_page)) == a.text(plain(page, per_page))
    assert a.value(LIST_BYTES) == full
    assert a.hit(ids(2)) == a.text(plain(2))
    assert a.hit(TOTAL) == "50000"


def test_write_beyond_the_head_changes_only_the_total(a, b):
    b.cached(TOTAL)
    b.cached(ids(1))
    a.run("DELETE FROM event WHERE id <= 3; INSERT INTO event VALUES (0, 0)")
    assert b.hit(TOTAL) == "49998"
    assert b.hit(ids(1)) == b.text(plain(1))
    assert b.text(ids(2500)) == b.text(plain(2500))


@pytest.mark.parametrize(
    "write",
    [
        "DELETE FROM event WHERE id IN (SELECT id FROM event ORDER BY at DESC, id LIMIT 7)",
        "UPDATE event SET at = -at WHERE id IN (SELECT id FROM event ORDER BY at DESC LIMIT 7)",
        "UPDATE event SET at = 16660 WHERE id IN (SELECT id FROM event ORDER BY at LIMIT 7)",
        "INSERT INTO event SELECT max(id) + generate_series(1, 7), max(at) + 1 FROM event",
    ],
    ids=["deleted", "leaving", "entering", "inserted"],
)
def test_rows_cross_the_end_of_the_head(a, b, write):
    b.cached(TOTAL)
    with b.counting() as counts:
        for step in range(150):
            page = 1 + step % 7
            assert b.text(ids(page)) == b.text(plain(page))
            a.run(write)
    assert counts.hit_ratio > 0.8
    assert b.hit(TOTAL) == b.text("SELECT count(*) FROM event")


def test_list_that_nobody_reads_through_many_commits(a, b):
    b.cached(ids(1))
    a.run(
        """DO $$ BEGIN FOR i IN 50001..55000 LOOP
               INSERT INTO event VALUES (i, i); COMMIT;
           END LOOP; END $$"""
    )
    assert b.cached(TOTAL) == "55000"
    assert b.cached(ids(1)) == b.text(plain(1))


@pytest.fixture
def stalled_load(cluster, db, a, b, c):
    """Session b is loading the total, held up by a's lock on the index; four readers wait."""
    a.run("BEGIN; ALTER INDEX newest SET TABLESPACE pg_default")
    readers = [cluster.connect(db) for _ in range(4)]
    load = b.start(TOTAL)
    c.wait_until_blocked(b)
    answers = [reader.start(TOTAL) for reader in readers]
    c.wait_until(
        "SELECT count(*) = 4 FROM pg_stat_activity WHERE pid = ANY (%s) AND wait_event_type = %s",
        [reader.pid for reader in readers],
        "Extension",
    )
    return load, answers


def misses_and_hits(cluster, db):
    cluster.close_sessions()
    return cluster.connect(db).text("SELECT misses, hits FROM hotcache.tables")


def test_many_readers_cause_one_load(cluster, db, a, stalled_load):
    load, answers = stalled_load
    a.run("ROLLBACK")
    assert [answer.result() for answer in [load, *answers]] == ["50000"] * 5
    assert misses_and_hits(cluster, db) == "1|4"


@pytest.mark.parametrize("stop", ["pg_cancel_backend", "pg_terminate_backend"])
def test_one_reader_takes_over_from_a_stopped_loader(cluster, db, a, b, c, stalled_load, stop):
    load, answers = stalled_load
    c.run(f"SELECT {stop}(%s)", b.pid)
    assert isinstance(load.exception(), psycopg.OperationalError)
    a.run("ROLLBACK")
    assert [answer.result() for answer in answers] == ["50000"] * 4
    assert misses_and_hits(cluster, db) == "1|3"


def test_readers_stop_waiting_for_a_stuck_loader(a, c, stalled_load):
    load, answers = stalled_load
    c.wait_until("SELECT count(*) = 5 FROM pg_locks WHERE NOT granted")
    a.run("ROLLBACK")
    assert [answer.result() for answer in [load, *answers]] == ["50000"] * 5
    assert c.hit(TOTAL) == "50000"
