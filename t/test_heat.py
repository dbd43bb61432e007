"""Heat, expiry, eviction from a full store, and the worker that sees to them."""

import os
import signal
import time

import pytest

from fruit import SCHEMA, names  # noqa: F401
from harness import wait_until

SETTINGS = {"hotcache.size": "4MB", "hotcache.refresh_interval": 0}

HEAT = "SELECT key, heat FROM hotcache.entries ORDER BY key"
EMPTY = "SELECT count(*) = 0 FROM hotcache.entries"
LAST_REFRESH = "SELECT last_refresh FROM hotcache.stats"


@pytest.fixture(autouse=True)
def configure(cluster, a):
    """Starts from an empty store, and gives a way to change settings for one test."""
    original = dict(cluster.settings)

    def change(settings):
        cluster.configure(settings)
        cluster.reload()

    a.run("SELECT hotcache.flush()")
    yield change
    cluster.settings = {}
    change(original)


def test_heat_counts_reads_and_a_refresh_cools(a):
    a.text(names(1, 2, 2, 3, 3, 3))
    assert a.text(HEAT) == "1|1;2|2;3|3"
    for evicted, left in (0, "1|0;2|1;3|2"), (1, "2|0;3|1"), (1, "3|0"), (1, ""):
        assert a.value("SELECT hotcache.refresh()") == evicted
        assert a.text(HEAT) == left


@pytest.mark.parametrize("decay, left", [(0, "1|1;2|2;3|3"), (2, "2|0;3|1"), (1000, "")])
def test_heat_decay(a, configure, decay, left):
    configure({"hotcache.heat_decay": decay})
    a.text(names(1, 2, 2, 3, 3, 3))
    a.run("SELECT hotcache.refresh()")
    assert a.text(HEAT) == left


def test_heat_saturates(a):
    a.run("SELECT count(*) FROM hotcache.get_many(NULL::fruit, array_fill(1, '{1}'))")
    a.run("SELECT count(*) FROM hotcache.get_many(NULL::fruit, array_fill(1, '{70000}'))")
    assert a.value("SELECT heat FROM hotcache.entries") >= 65535


def read_every_kind(session):
    session.run("CREATE FUNCTION label(fruit) RETURNS text IMMUTABLE RETURN upper($1.name)")
    session.run(
        """SELECT hotcache.get(NULL::fruit, 1), hotcache.get_json('fruit', 2),
                  hotcache.get_json('fruit', 7), hotcache.total('fruit_pkey'),
                  hotcache.computed(NULL::fruit, 1, 'label'),
                  hotcache.query_page(NULL::fruit, 'SELECT id FROM fruit WHERE id = 1')"""
    )
    kinds = session.text("SELECT DISTINCT kind FROM hotcache.entries ORDER BY 1")
    assert kinds == "absent;computed;json;list;query;row"


def test_every_kind_of_entry_cools(a):
    read_every_kind(a)
    a.run("SELECT hotcache.refresh() FROM generate_series(1, 5)")
    assert a.value(EMPTY)


def test_list_gains_heat_and_keeps_it_through_an_edit(a):
    for _ in range(3):
        a.run("SELECT hotcache.total('fruit_pkey')")
    a.run("INSERT INTO fruit VALUES (7, 'lime')")
    assert a.hit("SELECT hotcache.total('fruit_pkey')") == "4"
    assert a.text("SELECT kind, heat FROM hotcache.entries") == "list|4"


def test_refresh_by_interval(a, configure):
    a.text(names(1))
    configure({"hotcache.refresh_interval": "1s"})
    a.wait_until(EMPTY)
    a.wait_until("SELECT now() - last_refresh < '30s' FROM hotcache.stats")


def test_refresh_by_time_of_day_replaces_the_interval(a, configure):
    zone = "Asia/Kathmandu"
    due = a.value("SELECT date_trunc('second', now()) + '4s'")
    clock = a.text(
        "SELECT (%s AT TIME ZONE %s)::time, (%s AT TIME ZONE %s)::time + '5h'", due, zone, due, zone
    )
    before = a.value(LAST_REFRESH)
    a.text(names(1))
    configure(
        {
            "timezone": zone,
            "hotcache.refresh_interval": "1s",
            "hotcache.refresh_at": ", ".join(reversed(clock.split("|"))),
        }
    )
    wait_until(lambda: a.value(LAST_REFRESH) != before, "the refresh")
    assert a.value(LAST_REFRESH) >= due
    time.sleep(1.5)
    assert a.text(HEAT) == "1|0"


@pytest.mark.parametrize("times", ["25:00", "03:60", "noonish", "03:00, x", "03:00 04:00"])
def test_bad_time_of_day_is_refused(a, times):
    a.fails(f"ALTER SYSTEM SET hotcache.refresh_at = '{times}'", "22023", "refresh_at")


def test_ttl(a):
    a.run("SELECT hotcache.watch('fruit', ttl => '2s')")
    read_every_kind(a)
    assert a.hit(names(1)) == "apple"
    a.wait_until(EMPTY)
    assert a.cached(names(1)) == "apple"


def test_reads_do_not_extend_the_ttl(a):
    a.run("SELECT hotcache.watch('fruit', ttl => '1s')")
    a.cached(names(1))

    def misses():
        with a.counting() as counts:
            assert a.text(names(1)) == "apple"
        return counts.misses

    wait_until(misses, "the entry to expire")


def test_evict_and_flush(a):
    a.run("CREATE TABLE other (id int PRIMARY KEY); SELECT hotcache.watch('other')")
    a.run("SELECT hotcache.get_json('other', 9), hotcache.get_json('fruit', 1)")
    a.text(names(1, 2))
    keys = "SELECT DISTINCT key FROM hotcache.entries ORDER BY 1"
    for call, left in ("evict('fruit', 1)", "2;9"), ("flush('fruit')", "9"), ("flush()", ""):
        a.run(f"SELECT hotcache.{call}")
        assert a.text(keys) == left
    with a.counting() as counts:
        assert a.text(names(1, 2)) == "apple|pear"
    assert (counts.hits, counts.misses) == (0, 2)


def overfill(session):
    """Read about three times what the store holds, with row 1 staying popular."""
    session.run(
        """INSERT INTO fruit
           SELECT i, repeat(md5(i::text), 1 + i % 20) FROM generate_series(10, 30000) i"""
    )
    for first in range(10, 30000, 1000):
        wrong = session.value(
            f"""SELECT count(*) FROM fruit f LEFT JOIN hotcache.get(NULL::fruit, f.id) g ON true
                WHERE f.id BETWEEN {first} AND {first + 999} AND f IS DISTINCT FROM g"""
        )
        assert wrong == 0
        session.text(names(1, 1, 1))


def test_full_store_evicts_the_cold_and_keeps_the_hot(a):
    evictions = a.value("SELECT evictions FROM hotcache.stats")
    overfill(a)
    ((evicted, used, total),) = a.run(
        "SELECT evictions, bytes_used, bytes_total FROM hotcache.stats"
    )
    assert evicted - evictions > 10000
    assert total / 2 < used <= total <= 4 * 2**20
    assert a.value("SELECT heat FROM hotcache.entries WHERE key = '1'") == 90
    assert a.cached(names(2)) == "pear"
    shared = "SELECT sum(allocated_size) FROM pg_shmem_allocations WHERE name ILIKE 'hotcache%'"
    assert a.value(shared) <= 4 * 2**20


def test_row_over_a_sixteenth_of_the_store_is_not_kept(a):
    a.cached(names(1))
    a.run(
        """UPDATE fruit
           SET name = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 9000) i)"""
    )
    assert a.text(names(1)) == a.text(names(1)) == a.text("SELECT name FROM fruit WHERE id = 1")
    assert a.value(EMPTY)


def worker_pid(session):
    return session.wait_until("SELECT worker_pid FROM hotcache.stats")


def test_backends_find_room_while_the_worker_is_stuck(a):
    pid = worker_pid(a)
    os.kill(pid, signal.SIGSTOP)
    try:
        overfill(a)
        assert a.cached(names(2)) == "pear"
    finally:
        os.kill(pid, signal.SIGCONT)


def test_worker_restarts(a, configure):
    old = worker_pid(a)
    a.text(names(1))
    os.kill(old, signal.SIGTERM)
    a.wait_until("SELECT worker_pid <> %s FROM hotcache.stats", old)
    assert a.hit(names(1)) == "apple"
    configure({"hotcache.refresh_interval": "1s"})
    a.wait_until(EMPTY)


def test_more_tables_than_a_small_store_can_track(a, b):
    tables = [f"t{i}" for i in range(100)]
    for table in tables:
        a.run(f"CREATE TABLE {table} (id int PRIMARY KEY); SELECT hotcache.watch('{table}')")
    for key in 1, 2:
        for table in tables:
            read = f"SELECT hotcache.get_json('{table}', {key}), hotcache.total('{table}_pkey')"
            assert b.text(read) == f"NULL|{key - 1}"
            a.run(f"INSERT INTO {table} VALUES ({key})")
            assert b.text(read) == f'{{"id":{key}}}|{key}'
    a.run("SELECT hotcache.flush()")
    assert b.cached("SELECT hotcache.total('t99_pkey')") == "2"
