"""What a full store keeps, and how much."""

import os
import signal

import pytest

from store import (
    FIRST_KEY,
    LOADS,
    bytes_per_row,
    create_rows,
    live_share,
    lru,
    read_range,
    renumber,
    replay,
    s3_fifo,
    shift_sizes,
)

SMALL = {"hotcache.size": "4MB", "hotcache.refresh_interval": 0}
ROW_BYTES = 1800
ENTRIES = 2000  # roughly, of such rows


@pytest.fixture
def session(new_cluster):
    """The policy has a memory, so each test gets its own server."""
    return new_cluster(SMALL).connect()


def policy(session):
    return session.value("SELECT policy FROM hotcache.eviction")


def replay_load(session, load, turnovers):
    trace = renumber(LOADS[load](ENTRIES, turnovers * ENTRIES))
    create_rows(session, load, max(trace) + 1, ROW_BYTES)
    return trace, replay(session, load, trace)


def heat_up(session, count):
    """Fill the store with cold rows, and make some others hot."""
    create_rows(session, "cold", 10 * ENTRIES, ROW_BYTES)
    create_rows(session, "hot", count, ROW_BYTES)
    read_range(session, "cold", 0, 2 * ENTRIES)
    for _ in range(3):
        read_range(session, "hot", 0, count, times=2)


def hot_rows(session):
    return session.value("SELECT entries FROM hotcache.tables WHERE relation = 'hot'::regclass")


@pytest.mark.parametrize(
    "load, chosen",
    [("zipf", "frequency"), ("scans", "frequency"), ("sliding", "recency")],
)
def test_hit_ratio_matches_the_better_of_lru_and_s3_fifo(session, load, chosen):
    trace, result = replay_load(session, load, 150)
    best = max(lru(trace, result.entries), s3_fifo(trace, result.entries))
    assert result.hit_ratio > best - 0.003
    assert policy(session) == chosen


def test_policy_changes_back(session):
    replay_load(session, "sliding", 40)
    assert policy(session) == "recency"
    replay_load(session, "zipf", 40)
    assert policy(session) == "frequency"


@pytest.mark.parametrize("json_bytes", [100, ROW_BYTES, 100_000])
def test_scan_spares_the_hot_set(session, json_bytes):
    heat_up(session, 1300)
    count = 40_000_000 // (json_bytes + 300)
    create_rows(session, "scanned", count, json_bytes)
    read_range(session, "scanned", 0, count)
    assert hot_rows(session) == 1300


@pytest.mark.parametrize("count", [500, 1000, 1600])
def test_scan_spares_a_hot_set_that_came_into_an_empty_store(session, count):
    create_rows(session, "hot", count, ROW_BYTES)
    create_rows(session, "cold", 10 * ENTRIES, ROW_BYTES)
    for _ in range(3):
        read_range(session, "hot", 0, count)
    read_range(session, "cold", 0, 10 * ENTRIES)
    assert hot_rows(session) == count


def test_scan_ends_eviction_by_recency(session):
    create_rows(session, "hot", 600, ROW_BYTES)
    create_rows(session, "cold", 10 * ENTRIES, ROW_BYTES)
    replay_load(session, "sliding", 40)
    read_range(session, "hot", 0, 600, times=2)
    assert policy(session) == "recency"
    read_range(session, "cold", 0, 10 * ENTRIES)
    assert policy(session) == "frequency"
    assert hot_rows(session) == 600


def test_updates_and_list_rewrites_spare_the_hot_set(session):
    heat_up(session, 1000)
    session.run(
        """CREATE TABLE busy (id int PRIMARY KEY, n int, body text);
        CREATE INDEX busy_by_n ON busy (n);
        INSERT INTO busy SELECT i, i, repeat('x', 1000) FROM generate_series(1, 600) i;
        SELECT hotcache.watch('busy')"""
    )
    rows = "SELECT count(*) FROM hotcache.page(NULL::busy, 'busy_by_n', per_page => 600)"
    for step in range(300):
        session.run(rows)
        session.run(f"UPDATE busy SET n = n + 1000 WHERE id % 10 = {step % 10}")
    assert hot_rows(session) == 1000
    assert session.hit(rows) == "600"


def test_updated_row_keeps_the_place_that_its_json_earned(session):
    heat_up(session, 500)
    session.run("UPDATE hot SET body = 'new'")
    read_range(session, "cold", 2 * ENTRIES, 10 * ENTRIES)
    assert hot_rows(session) == 500


@pytest.mark.parametrize("worker", ["running", "stopped"])
def test_largest_rows_wrap_around_a_small_store(session, worker):
    session.run(
        """CREATE TABLE big (id int PRIMARY KEY, body text);
        INSERT INTO big SELECT i, repeat(chr(65 + i % 26), CASE i % 3
            WHEN 0 THEN 262000 WHEN 1 THEN i * 7919 % 200000 ELSE i END)
        FROM generate_series(1, 150) i;
        SELECT hotcache.watch('big')"""
    )
    pid = session.wait_until("SELECT worker_pid FROM hotcache.stats")
    os.kill(pid, signal.SIGSTOP if worker == "stopped" else 0)
    try:
        for key in [*range(1, 151), *range(150, 0, -1)]:
            cached = session.cached(f"SELECT md5(hotcache.get_json('big', {key})::text)")
            assert cached == session.text(
                f"SELECT md5(row_to_json(big)::text) FROM big WHERE id = {key}"
            )
    finally:
        os.kill(pid, signal.SIGCONT)
    assert session.value("SELECT evicting_fills FROM hotcache.eviction") > 0
    session.run("SELECT hotcache.reset_stats()")
    assert session.value("SELECT evicting_fills FROM hotcache.eviction") == 0


def test_worker_makes_room_ahead_of_fills(session):
    create_rows(session, "cold", 50_000, 100)
    read_range(session, "cold", 0, 40_000)
    for start in range(40_000, 40_400, 100):
        before = session.value("SELECT evictions FROM hotcache.stats")
        read_range(session, "cold", start, start + 100)
        session.wait_until(f"SELECT evictions >= {before + 50} FROM hotcache.stats")
    session.run("SELECT hotcache.reset_stats()")
    read_range(session, "cold", 41_000, 41_020)
    assert session.value("SELECT evicting_fills FROM hotcache.eviction") == 0


def test_density_at_the_default_size(new_cluster):
    session = new_cluster({"hotcache.size": None}).connect()
    assert bytes_per_row(session, "posts", 343) <= 400
    assert len(session.text(f"SELECT hotcache.get_json('posts', {FIRST_KEY})")) == 343


def test_store_stays_full_when_sizes_shift(new_cluster):
    session = new_cluster({"hotcache.size": "8MB"}).connect()
    assert min(shift_sizes(session, [100, 20_000, 100])) >= 0.85


def test_store_fills_again_after_a_flush(session):
    heat_up(session, 1300)
    before = live_share(session)
    session.run("SELECT hotcache.flush()")
    read_range(session, "cold", 0, 2 * ENTRIES)
    assert live_share(session) > before - 0.02


@pytest.mark.parametrize("json_bytes, entries", [(100, 26_000), (ROW_BYTES, ENTRIES)])
def test_estimate_for_twice_the_memory(new_cluster, json_bytes, entries):
    trace = renumber(LOADS["shifting_zipf"](entries, 20 * entries))
    results = []
    for size in "4MB", "8MB":
        session = new_cluster({"hotcache.size": size}).connect()
        create_rows(session, "t", max(trace) + 1, json_bytes)
        results.append(replay(session, "t", trace))
    small, large = results
    gain = large.hit_ratio - small.hit_ratio
    assert gain > 0.03
    assert small.hit_ratio_if_doubled - small.hit_ratio == pytest.approx(gain, rel=0.3)
