"""warm(), and the view of its progress."""

import re

import psycopg
import pytest

SETTINGS = {"hotcache.size": "8MB"}

SCHEMA = """
    CREATE TABLE t (id int PRIMARY KEY, v text);
    INSERT INTO t SELECT i, 'v' || i FROM generate_series(1, 1000) i;
    SELECT hotcache.watch('t');
    SELECT hotcache.flush();
"""

ALL_ROWS = "SELECT count(*) FROM hotcache.get_many(NULL::t, ARRAY(SELECT generate_series(1, 1000)))"

# Warming stops at the second partition for as long as somebody locks it.
PARTS = """
    CREATE TABLE parts (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF parts FOR VALUES FROM (1) TO (301);
    CREATE TABLE high (v text, id int NOT NULL);
    ALTER TABLE parts ATTACH PARTITION high FOR VALUES FROM (301) TO (501);
    INSERT INTO parts SELECT i, 'v' || i FROM generate_series(1, 500) i;
    SELECT hotcache.watch('parts');
    ANALYZE parts;
"""


def warm(session, arguments):
    """Returns the result of warm(), and the notices and warnings that came with it."""
    messages = []

    def note(notice):
        messages.append(f"{notice.severity}: {notice.message_primary}")

    session.connection.add_notice_handler(note)
    loaded = session.value(f"SELECT hotcache.warm({arguments})")
    session.connection.remove_notice_handler(note)
    return loaded, "\n".join(messages)


def test_warmed_rows_are_hits(a, b):
    with a.counting() as counts:
        assert warm(a, "'t'") == (1000, "")
    assert (counts.hits, counts.misses, counts.bypasses) == (0, 0, 0)
    assert a.text("SELECT DISTINCT kind, heat FROM hotcache.entries") == "row|1"
    assert b.hit(ALL_ROWS) == "1000"
    assert b.hit("SELECT hotcache.get_json('t', 7)") == '{"id":7,"v":"v7"}'
    a.run("UPDATE t SET v = 'new' WHERE id = 8")
    assert b.hit("SELECT v FROM hotcache.get(NULL::t, 8)") == "new"


def test_only_new_rows_are_counted(a):
    assert warm(a, "'t', ARRAY[1, 2, 2, NULL, 5000]") == (2, "")
    assert a.hit("SELECT id FROM hotcache.get_many(NULL::t, ARRAY[2, 5000, 1])") == "2;1"
    assert warm(a, "'t', ARRAY['2', '3']") == (1, "")
    assert warm(a, "'t', NULL::int[]") == warm(a, "'t', '{}'::int[]") == (0, "")
    assert warm(a, "'t'") == (997, "")
    assert warm(a, "'t'") == (0, "")
    assert a.value("SELECT heat FROM hotcache.entries WHERE key = '3'") == 1


def test_composite_keys_and_toasted_rows(a):
    a.run(
        """
        CREATE TABLE u (a text, b numeric, body text, PRIMARY KEY (b, a));
        INSERT INTO u SELECT 'k' || i, i / 2.0,
            (SELECT string_agg(md5(j::text), '') FROM generate_series(1, 200 + i) j)
            FROM generate_series(1, 130) i;
        INSERT INTO u VALUES ('too large', 0,
            (SELECT string_agg(md5(j::text), '') FROM generate_series(1, 40000) j));
        SELECT hotcache.watch('u');
        """
    )
    assert warm(a, "'u'") == (130, "")
    keys = "ARRAY(SELECT ROW(b, a)::text FROM u WHERE b > 0)"
    digest = "SELECT md5(string_agg(body, '' ORDER BY b)) FROM"
    assert a.hit(f"{digest} hotcache.get_many(NULL::u, {keys})") == a.text(f"{digest} u WHERE b>0")


def test_partitions(a):
    a.run(PARTS)
    assert warm(a, "'parts'") == (500, "")
    assert a.hit("SELECT v FROM hotcache.get_many(NULL::parts, ARRAY[1, 500])") == "v1;v500"


@pytest.mark.parametrize("width, rows", [(200, 60000), (100000, 200)])
def test_stops_rather_than_evict(a, width, rows):
    a.run(
        f"""
        CREATE TABLE big (id int PRIMARY KEY, v text);
        ALTER TABLE big ALTER v SET STORAGE EXTERNAL;
        INSERT INTO big SELECT i, repeat('x', {width}) FROM generate_series(1, {rows}) i;
        SELECT hotcache.watch('big');
        """
    )
    a.run(ALL_ROWS)
    a.run("SELECT hotcache.reset_stats()")
    loaded, message = warm(a, "'big'")
    assert "NOTICE: stopped warming table public.big because the cache is full" in message
    assert a.value("SELECT bytes_used > 0.65 * bytes_total FROM hotcache.stats")
    first = f"ARRAY(SELECT generate_series(1, {loaded}))"
    assert a.hit(f"SELECT count(*) FROM hotcache.get_many(NULL::big, {first})") == str(loaded)
    assert a.hit(ALL_ROWS) == "1000"
    assert a.value("SELECT evictions FROM hotcache.stats") == 0


def test_an_old_snapshot_loads_current_rows(a, b):
    a.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM hotcache.get(NULL::t, 5000)")
    b.run("UPDATE t SET v = 'new'")
    assert warm(a, "'t'") == (1000, "")
    assert a.text("SELECT v FROM hotcache.get(NULL::t, 1)") == "v1"
    assert b.hit("SELECT v FROM hotcache.get(NULL::t, 1)") == "new"


def test_under_writes(cluster, db, a):
    a.run("INSERT INTO t SELECT i, '' FROM generate_series(1001, 30000) i")
    script = "\\set id random(1, 30000)\nUPDATE t SET v = random() WHERE id = :id;"
    writers = cluster.pgbench(db, [script], "-c2", "-T2", "--random-seed=1")
    a.wait_until("SELECT count(*) > 0 FROM t WHERE v ~ '^0'")
    assert warm(a, "'t'")[0] > 29900
    writers.communicate()
    assert writers.returncode == 0
    assert a.text("SELECT * FROM hotcache.verify('t')") == ""


@pytest.mark.parametrize(
    "setup, reason",
    [
        ("SELECT hotcache.unwatch('t')", "watch"),
        ("ALTER TABLE t DISABLE TRIGGER ALL", "enable it"),
        ("SET hotcache.enabled = off", "hotcache.enabled is off"),
        ("BEGIN ISOLATION LEVEL SERIALIZABLE", "SERIALIZABLE"),
        ("BEGIN; UPDATE t SET v = '' WHERE id = 1", "commit it first"),
    ],
)
def test_says_why_it_cannot(a, b, setup, reason):
    a.run(setup)
    loaded, message = warm(a, "'t'")
    assert loaded == b.value("SELECT entries FROM hotcache.stats") == 0
    assert re.match(f"^WARNING: cannot warm table public.t: .*{reason}", message)


def test_without_preloading(new_cluster):
    session = new_cluster({"shared_preload_libraries": ""}).connect()
    session.run(SCHEMA)
    loaded, message = warm(session, "'t'")
    assert loaded == 0 and "shared_preload_libraries" in message
    assert session.text("SELECT * FROM hotcache.warming") == ""


def test_refusals(a, db):
    a.fails("SELECT hotcache.warm(NULL)", "22004")
    a.fails("SELECT hotcache.warm('pg_tables')", "42809")
    a.fails("SELECT hotcache.warm('t', ARRAY[1.5::float8])", "42804", "Cast it")
    a.fails("CREATE TABLE bare (); SELECT hotcache.warm('bare')", "55000", "no primary key")
    a.run(f"CREATE ROLE {db}; GRANT ALL ON t TO {db}; SET ROLE {db}")
    a.fails("SELECT hotcache.warm('t')", "42501", "must be owner")
    a.fails("SELECT hotcache.warm('t', ARRAY[1])", "42501", "must be owner")

    a.run(f"RESET ROLE; ALTER TABLE t OWNER TO {db}; SET ROLE {db}")
    assert warm(a, "'t', ARRAY[1]") == (1, "")
    a.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    loaded, message = warm(a, "'t'")
    assert loaded == 0 and "row security" in message


def test_progress_and_cancel(a, b, c, db):
    a.run(PARTS)
    a.run(f"CREATE ROLE {db}; CREATE ROLE {db}_other; ALTER TABLE parts OWNER TO {db}")
    a.run(f"SET ROLE {db}")
    b.run("BEGIN; LOCK high")
    warming = a.start("SELECT hotcache.warm('parts')")
    c.wait_until_blocked(a)

    progress = "SELECT pid, relation, keys_total, keys_done, loaded FROM hotcache.warming"
    for role, sees in [(db, True), (f"{db}_other", False), ("pg_monitor", True)]:
        c.run(f"SET ROLE {role}")
        assert c.text(progress) == (f"{a.pid}|parts|500|300|300" if sees else "")

    c.run("RESET ROLE")
    c.run("SELECT pg_cancel_backend(%s)", a.pid)
    with pytest.raises(psycopg.errors.QueryCanceled):
        warming.result()
    b.run("ROLLBACK")
    assert c.text(progress) == ""
    assert c.hit("SELECT v FROM hotcache.get(NULL::parts, 300)") == "v300"


def test_a_timeout_ends_a_long_warm(a):
    a.run("SELECT hotcache.warm('t'); SET statement_timeout = '20ms'")
    a.fails("SELECT hotcache.warm('t', array_fill(1, ARRAY[1000000]))", "57014")
    a.run("RESET statement_timeout")
    assert a.text("SELECT * FROM hotcache.warming") == ""
