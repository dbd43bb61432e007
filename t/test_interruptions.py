"""Cancels, time-outs and a full store leave nothing behind, and a session's memory stays level."""

import time

import pytest
from posts import (
    READS,
    SCHEMA,
    THROUGH_CACHE,
    WRITE,
    assert_cached,
    assert_follows_writes,
    traffic,
)

SETTINGS = {"hotcache.size": "4MB"}

SCHEMA += """
    CREATE TABLE big (id int PRIMARY KEY, body text);
    SELECT hotcache.watch('big');
    CREATE FUNCTION spin(big) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN LOOP END LOOP; END';
"""
FILL_BIG = "INSERT INTO big SELECT n, repeat(md5(n::text), 8) FROM generate_series(1, 40000) n"
READ_BIG = "SELECT count(*) FROM hotcache.get_many(NULL::big, ARRAY(SELECT id FROM big))"

CALLS = {
    **{name: cached for name, (cached, _) in READS.items()},
    "verify": "hotcache.verify('post')",
    "evict": "hotcache.evict('post', 1)",
    "flush": "hotcache.flush('post')",
    "watch": "hotcache.watch('post', '1 hour')",
    "unwatch": "hotcache.unwatch('post')",
}


def test_time_out_while_waiting_for_the_table(a, b):
    assert_cached(b)
    a.run("BEGIN; LOCK post")
    for call in CALLS.values():
        b.fails(f"SET LOCAL statement_timeout = 10; SELECT {call}", "57014")
        b.fails(f"SET LOCAL lock_timeout = 1; SELECT {call}", "55P03")
    a.run("COMMIT")
    assert_follows_writes(a, b)


@pytest.mark.parametrize("name", [*READS, "verify", "entries", "tables", "refresh"])
def test_time_outs_at_random_points(a, b, name):
    """The function is called in a loop, on a cold cache and a warm one, until time runs out."""
    call = CALLS.get(name, f"hotcache.{name}()")
    assert_cached(b)
    cool = "PERFORM hotcache.flush('post');" if name in READS else ""
    loop = f"DO $$ BEGIN LOOP {cool} PERFORM {call}; PERFORM {call}; END LOOP; END $$"
    for turn in range(40):
        b.fails(f"SET LOCAL statement_timeout = {1 + turn % 4}; {loop}", "57014")
        b.run("SELECT 1")
    assert_follows_writes(a, b)
    b.run("TABLE hotcache.stats")
    assert_follows_writes(b, a)


@pytest.mark.parametrize(
    "call",
    [
        "computed(NULL::big, 1, 'spin')",
        "query_page(NULL::big, 'SELECT id FROM big ORDER BY spin(big)')",
        "query_page_json('big', 'SELECT a.id FROM big a, big b')",
        "get_many(NULL::big, (SELECT ids FROM many))",
        "get_many_json('big', (SELECT ids FROM many))",
    ],
)
def test_cancel_in_a_long_call(a, b, call):
    a.run(FILL_BIG)
    a.run("CREATE TABLE many AS SELECT ARRAY(SELECT generate_series(1, 1000000)) AS ids")
    reading = b.start(f"SELECT hotcache.{call} FROM generate_series(1, 1000)")
    a.wait_until("SELECT state = 'active' FROM pg_stat_activity WHERE pid = %s", b.pid)
    time.sleep(0.1)
    b.connection.cancel()
    assert reading.exception(timeout=30).sqlstate == "57014"
    assert_follows_writes(a, b)


@pytest.mark.parametrize("ending", ["pg_cancel_backend", "pg_terminate_backend"])
def test_loader_of_a_list_is_stopped(cluster, db, a, b, c, ending):
    """The session that waited for it loads the list in its place."""
    read = "SELECT hotcache.total('by_topic', 'x')"
    a.run("BEGIN; REINDEX INDEX by_topic")
    loading = b.start(read)
    a.wait_until_blocked(b)
    waiting = c.start(read)
    cluster.connect(db).wait_until(
        "SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = %s", c.pid
    )
    a.run(f"SELECT {ending}(%s)", b.pid)
    assert loading.exception() is not None
    b.close()
    a.run("ROLLBACK")
    assert waiting.result() == c.hit(read) == "13"


def test_full_store_under_traffic(cluster, db, a, b):
    a.run(FILL_BIG)
    evictions = "SELECT evictions FROM hotcache.stats"
    before = a.value(evictions)
    with traffic(
        cluster,
        db,
        [WRITE, "UPDATE big SET body = body || body WHERE id = 0 OR id = 7 AND length(body) < 1e6"],
    ):
        for _ in range(4):
            assert a.value(READ_BIG) == 40000
            assert a.value("SELECT bytes_used <= bytes_total FROM hotcache.stats")
    assert a.value(evictions) > before + 40000
    assert_follows_writes(a, b)


def test_more_tables_than_the_store_has_room_for(a, b):
    a.run("SELECT hotcache.flush()")
    for n in range(80):
        a.run(f"CREATE TABLE t{n} (id int PRIMARY KEY); INSERT INTO t{n} VALUES (1)")
        a.run(f"SELECT hotcache.watch('t{n}')")
        assert a.text(f"SELECT * FROM hotcache.get(NULL::t{n}, 1)") == "1"
    left_out, reason = a.run("SELECT relation, reason FROM hotcache.tables WHERE reason <> ''")[-1]
    assert "hotcache.size" in reason
    assert a.bypassed(f"SELECT hotcache.get_json('{left_out}', 1)") == '{"id":1}'
    a.run("SELECT hotcache.flush()")
    assert a.cached(f"SELECT hotcache.get_json('{left_out}', 1)") == '{"id":1}'


MEMORY = "SELECT sum(used_bytes)::bigint FROM pg_backend_memory_contexts"
READ_ALL = f"PERFORM r FROM ({THROUGH_CACHE}) r"
ERRORS = [
    "get(NULL::post, 'no number'::text)",
    "get_json('post', 1, '{no_column}')",
    "page(NULL::post, 'big_pkey')",
    "total('post')",
    "query_page(NULL::post, 'SELECT id / 0 FROM post')",
    "query_page(NULL::post, 'SELECT no_column FROM post')",
    "computed(NULL::post, 1, 'spin')",
]

ROUNDS = {
    "hits": READ_ALL,
    "misses": f"PERFORM hotcache.flush('post'); {READ_ALL}",
    "bypasses": f"SET LOCAL hotcache.enabled = off; {READ_ALL}",
    "writes": f"{READ_ALL}; {WRITE}",
    "key types": "PERFORM hotcache.get(NULL::post, 1::real), hotcache.total('post_pkey', 1::real)",
    "views": "PERFORM hotcache.verify(); PERFORM hotcache.entries(); PERFORM hotcache.tables()",
    "errors": "; ".join(
        f"BEGIN PERFORM hotcache.{call}; EXCEPTION WHEN others THEN END" for call in ERRORS
    ),
    "ddl": f"ALTER TABLE post SET (fillfactor = 90); COMMIT; {READ_ALL}",
}


def growth(session, statements):
    """The bytes by which the session's memory grows for each run of the statements."""
    session.run(
        f"""CREATE OR REPLACE PROCEDURE again(times int) LANGUAGE plpgsql AS $$ BEGIN
            FOR i IN 1..times LOOP {statements}; COMMIT; END LOOP; END $$"""
    )
    session.run(MEMORY)
    session.run("CALL again(50)")
    # A leak shows in every round. One of the server's hash tables doubles in only some.
    sizes = [session.value(MEMORY)]
    for _ in range(4):
        session.run("CALL again(100)")
        sizes.append(session.value(MEMORY))
    return min(after - before for before, after in zip(sizes, sizes[1:])) / 100


@pytest.mark.parametrize("kind", ROUNDS)
def test_memory_stays_level(a, kind):
    assert_cached(a)
    assert growth(a, ROUNDS[kind]) < 8


def test_dropped_tables_leave_no_more_memory_behind_than_in_the_server_itself(a, b):
    life = "CREATE TABLE t (id int PRIMARY KEY); {}; COMMIT; PERFORM {}; DROP TABLE t"
    plain = life.format("NULL", "count(*) FROM t WHERE id = 1")
    cached = life.format(
        "PERFORM hotcache.watch('t')", "hotcache.get_json('t', 1), hotcache.total('t_pkey')"
    )
    # The server's own growth is uneven. A table's description takes some thousands of bytes.
    assert growth(a, cached) < max(growth(b, plain), 0) + 64
