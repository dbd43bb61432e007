"""The counters, their reset, metrics() and wait events."""

import re
import subprocess

SETTINGS = {"hotcache.size": "4MB"}

SCHEMA = """
    CREATE TABLE t (id int PRIMARY KEY, v text);
    INSERT INTO t SELECT i, 'v' || i FROM generate_series(1, 100) i;
    CREATE FUNCTION shout(t) RETURNS text IMMUTABLE RETURN upper($1.v);
    SELECT hotcache.watch('t');
    SELECT hotcache.flush();
    SELECT hotcache.reset_stats();
"""

GET = "SELECT hotcache.get(NULL::t, 1)"

READS = {
    "row": GET,
    "json": "SELECT hotcache.get_json('t', 2)",
    "computed": "SELECT hotcache.computed(NULL::t, 3, 'shout')",
    "list": "SELECT hotcache.total('t_pkey')",
    "query": "SELECT hotcache.query_page(NULL::t, 'SELECT id FROM t WHERE id < 0')",
}


def counted(session, counter, table="t"):
    """One counter of a table, by "kind" or "kind cause"."""
    query = """
        SELECT concat_ws(' ', kind, cause), value FROM hotcache.counters
        WHERE counter = %s AND relation = %s::regclass
    """
    return dict(session.run(query, counter, table))


def read_each_kind(session):
    for read in READS.values():
        session.run(read)


def test_hits_and_misses_by_kind(a):
    for _ in range(3):
        read_each_kind(a)
    assert counted(a, "misses") == dict.fromkeys(READS, 1)
    assert counted(a, "hits") == dict.fromkeys(READS, 2)
    totals = "SELECT hits, misses, bypasses, entries FROM hotcache."
    assert a.text(totals + "tables") == a.text(totals + "stats") == "10|5|0|5"


def test_entries_and_bytes_follow_the_entries(a):
    read_each_kind(a)
    a.run("SELECT hotcache.get_many(NULL::t, ARRAY[4, 5, 500])")
    assert counted(a, "entries") == {**dict.fromkeys(READS, 1), "row": 3, "absent": 1}
    for change in (
        "",
        "UPDATE t SET v = repeat('x', 99) WHERE id < 5",
        "DELETE FROM t",
        "TRUNCATE t",
    ):
        a.run(change)
        for counter, total in (("entries", "count(*)"), ("bytes", "sum(bytes)")):
            listed = a.run(f"SELECT kind, {total} FROM hotcache.entries GROUP BY kind")
            assert counted(a, counter) == dict(listed)


def test_bypasses_by_kind_and_reason(a, db):
    a.run("SET hotcache.enabled = off")
    read_each_kind(a)
    a.run("RESET hotcache.enabled")
    a.run(f"BEGIN ISOLATION LEVEL SERIALIZABLE; {GET}; COMMIT")
    a.run(f"BEGIN; DELETE FROM t; {GET}; {GET}; ROLLBACK")
    a.run(f"CREATE ROLE {db}; GRANT SELECT (id, v) ON t TO {db}; SET ROLE {db}; {GET}; RESET ROLE")
    a.run("BEGIN; DELETE FROM t; PREPARE TRANSACTION 'p'")
    a.run(GET)
    a.run("ROLLBACK PREPARED 'p'")
    a.run("SELECT hotcache.get(NULL::t, 1.5::float8)")
    a.run("SELECT hotcache.ids(NULL::t, 't_pkey', page => 1000)")
    a.run("SELECT hotcache.query_page(NULL::t, 'SELECT id FROM t WHERE random() < 0')")
    a.run("ALTER TABLE t DISABLE TRIGGER ALL")
    a.run(GET)
    reasons = ("serializable", "privileges", "prepared_transaction", "key_type", "table")
    assert counted(a, "bypasses") == {
        **{f"{kind} disabled": 1 for kind in READS},
        **{f"row {reason}": 1 for reason in reasons},
        "row own_writes": 2,
        "list deep_page": 1,
        "query query": 1,
    }


def test_invalidations(a):
    a.run("SELECT hotcache.get_many(NULL::t, ARRAY[1, 4, 5, 500]), hotcache.get_json('t', 2)")
    a.run("DELETE FROM t WHERE id IN (1, 2, 99)")
    assert counted(a, "invalidations") == {"row": 1, "json": 1}
    a.run("TRUNCATE t")
    assert counted(a, "invalidations") == {"row": 3, "json": 1, "absent": 1}
    assert a.text("SELECT invalidations, evictions FROM hotcache.stats") == "5|0"


def test_evictions_by_cause(a):
    a.run("SELECT hotcache.get_many(NULL::t, ARRAY[1, 2, 3])")
    a.run("SELECT hotcache.evict('t', 1)")
    a.run("SELECT hotcache.refresh(), hotcache.refresh()")
    a.run("SELECT hotcache.watch('t', ttl => '10ms')")
    a.run("SELECT hotcache.get_json('t', 1)")
    expected = {"row request": 1, "row cold": 2, "json expired": 1}
    a.wait_until("SELECT evictions = 4 FROM hotcache.stats")
    assert counted(a, "evictions") == expected

    a.run("CREATE TABLE big (id int PRIMARY KEY); SELECT hotcache.watch('big')")
    a.run("SELECT hotcache.get_many(NULL::big, ARRAY(SELECT generate_series(1, 200000)))")
    a.wait_until("SELECT evictions + entries = 200004 FROM hotcache.stats")
    assert list(counted(a, "evictions", "big")) == ["absent room"]


def test_reset_keeps_the_entries(a, b):
    b.cached(GET)
    b.run("SET ROLE pg_monitor")
    b.fails("SELECT hotcache.reset_stats()", "42501")
    a.run("SELECT hotcache.reset_stats()")
    assert a.text("SELECT counter FROM hotcache.counters ORDER BY 1") == "bytes;entries"
    assert a.text("SELECT hits, misses, hits_if_doubled, entries FROM hotcache.stats") == "0|0|0|1"


def test_totals_outlast_a_table(a):
    a.cached(GET)
    a.run("DROP TABLE t CASCADE")
    assert a.text("SELECT * FROM hotcache.counters") == ""
    assert a.text("SELECT hits, misses, entries FROM hotcache.stats") == "1|1|0"


def checked_metrics(session):
    """The samples of metrics(), which promtool must accept with no remark."""
    text = session.value("SELECT hotcache.metrics()")
    check = subprocess.run(
        ["promtool", "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert (check.returncode, check.stdout, check.stderr) == (0, "", "")
    return {name: float(value) for name, value in re.findall(r"^(\w.*) (\S+)$", text, re.M)}


def test_metrics(a, db):
    odd = '"a ""b"" \\n\né}"'
    a.run(f"CREATE TABLE {odd} (id int PRIMARY KEY)")
    a.run("SELECT hotcache.watch(%s)", odd)
    a.run(f"SELECT hotcache.get(NULL::{odd}, 1)")
    a.run(f"ALTER TABLE {odd} DISABLE TRIGGER ALL")
    read_each_kind(a)
    a.run(f"{GET}; {GET}; SELECT hotcache.evict('t', 1); SELECT hotcache.refresh()")
    a.run(f"SET hotcache.enabled = off; {GET}")
    a.run(f"CREATE ROLE {db}; SET ROLE {db}; SET search_path = ''")

    samples = checked_metrics(a)
    t = f'database="{db}",schema="public",table="t"'
    escaped = f'database="{db}",schema="public",' + r'table="a \"b\" \\n\né}"'
    expected = {
        "hotcache_hits_total": 2,
        "hotcache_misses_total": 6,
        "hotcache_entries": 4,
        "hotcache_size_bytes": 4 << 20,
        "hotcache_worker_up": 1,
        f"hotcache_table_caching{{{t}}}": 1,
        f"hotcache_table_caching{{{escaped}}}": 0,
        f'hotcache_table_misses_total{{{escaped},kind="row"}}': 1,
        f'hotcache_table_hits_total{{{t},kind="row"}}': 2,
        f'hotcache_table_entries{{{t},kind="list"}}': 1,
        f'hotcache_table_evictions_total{{{t},kind="row",cause="request"}}': 1,
        f'hotcache_table_bypasses_total{{{t},kind="row",cause="disabled"}}': 1,
    }
    assert {name: samples.get(name) for name in expected} == expected
    by_table = [v for name, v in samples.items() if name.startswith("hotcache_table_used_bytes")]
    assert sum(by_table) == samples["hotcache_used_bytes"] > 0


def test_metrics_without_preloading(new_cluster):
    session = new_cluster({"shared_preload_libraries": ""}).connect()
    session.run(SCHEMA)
    samples = checked_metrics(session)
    assert len(samples) > 5 and set(samples.values()) == {0}


def test_wait_events(a, b, c):
    named = c.value("SELECT current_setting('server_version_num')::int >= 170000")
    waits = "SELECT count(*) FROM pg_stat_activity WHERE pid = %s AND wait_event = %s"
    worker = c.wait_until("SELECT worker_pid FROM hotcache.stats")
    c.wait_until(waits, worker, "HotcacheWorkerMain" if named else "Extension")

    c.run(
        """
        CREATE FUNCTION gated(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
            $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN id; END $$;
        CREATE INDEX gated_list ON t (id) WHERE id > gated(0);
        """
    )
    c.run("SELECT pg_advisory_lock(1)")
    loading = a.start("SELECT hotcache.total('gated_list')")
    c.wait_until_blocked(a)
    waiting = b.start("SELECT hotcache.total('gated_list')")
    c.wait_until(waits, b.pid, "HotcacheListLoad" if named else "Extension")
    c.run("SELECT pg_advisory_unlock(1)")
    assert loading.result() == waiting.result() == "100"
