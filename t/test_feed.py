"""What the change feed announces, and when."""

import pytest
from feed import Redis, Subscriber, WebService
from harness import Cluster

TABLES = """
    CREATE TABLE t (id int PRIMARY KEY, v text);
    INSERT INTO t SELECT i, 'old' FROM generate_series(1, 5000) i;
    CREATE TABLE mark (id serial PRIMARY KEY);
    SELECT hotcache.watch('t'), hotcache.watch('mark');
"""


class Feed:
    """A session of the announced database, and a subscriber."""

    def __init__(self, cluster, inbox):
        self.cluster, self.inbox, self.session = cluster, inbox, cluster.connect()
        self.marker = cluster.connect()

    def heard(self):
        """Everything up to a commit that is made now, so that silence can be asserted too."""
        mark = self.marker.value("INSERT INTO mark DEFAULT VALUES RETURNING id")
        heard = set()
        while not heard & {f"public.mark:{mark}", "*"}:
            heard.update(self.inbox.news())
        return {news for news in heard if not news.startswith("public.mark")}

    def after(self, *statements):
        for statement in statements:
            self.session.run(statement)
        return self.heard()


@pytest.fixture(scope="module")
def shared():
    with Redis() as redis:
        inbox = Subscriber(redis)
        with Cluster({"hotcache.feed_url": redis.url}, faults=True) as cluster:
            assert inbox.next() == {"seq": 1, "keys": [], "flush": ["*"]}
            yield cluster, inbox


@pytest.fixture
def feed(shared):
    cluster, inbox = shared
    cluster.psql(TABLES, "--single-transaction")
    inbox.until("public.mark")
    yield Feed(cluster, inbox)
    cluster.close_sessions()
    cluster.psql("DROP SCHEMA public CASCADE; CREATE SCHEMA public", "--single-transaction")
    inbox.until("*")


def test_cached_and_uncached_rows(feed):
    feed.session.cached("SELECT hotcache.get_json('t', 1)")
    assert feed.after("UPDATE t SET v = 'new' WHERE id < 3") == {"public.t:1", "public.t:2"}
    assert feed.after("INSERT INTO t VALUES (-7)") == {"public.t:-7"}
    assert feed.after("DELETE FROM t WHERE id = 4") == {"public.t:4"}
    assert feed.after("UPDATE t SET id = 0 WHERE id = 5") == {"public.t:0", "public.t:5"}


def test_a_transaction_is_one_message_with_each_key_once(feed):
    feed.session.run("UPDATE t SET v = 'a' WHERE id = 1; UPDATE t SET v = 'b' WHERE id < 3")
    first = feed.inbox.next()
    assert (first["keys"], first["flush"]) == (["public.t:1", "public.t:2"], [])
    feed.session.run("DELETE FROM t WHERE id = 3")
    assert feed.inbox.next() == {"seq": first["seq"] + 1, "keys": ["public.t:3"], "flush": []}


def test_only_commits(feed):
    assert feed.after("BEGIN; DELETE FROM t WHERE id = 1") == set()
    assert feed.after("ROLLBACK") == set()
    savepoint = "SAVEPOINT s; DELETE FROM t; ROLLBACK TO s"
    assert feed.after(f"BEGIN; DELETE FROM t WHERE id = 2; {savepoint}; END") == {"public.t:2"}


def test_a_commit_that_fails_at_the_last_moment(feed):
    other = feed.cluster.connect()
    for session, read, write in (feed.session, 1, 2), (other, 2, 1):
        session.run(f"BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM t WHERE id = {read}")
    for session, read, write in (feed.session, 1, 2), (other, 2, 1):
        session.run(f"UPDATE t SET v = 'new' WHERE id = {write}")
    feed.session.run("COMMIT")
    other.fails("COMMIT", "40001")
    assert feed.heard() == {"public.t:2"}


def test_announced_only_once_applied(feed):
    reader, read = feed.marker, "SELECT v FROM hotcache.get(NULL::t, 1)"
    reader.cached(read)
    feed.session.run("SET hotcache.apply_delay = 300000")
    commit = feed.session.start("UPDATE t SET v = 'new' WHERE id = 1")
    assert feed.inbox.news() == ["public.t:1"]
    assert reader.hit(read) == "new"
    commit.result()


def test_other_tables_and_databases_are_left_out(feed):
    feed.cluster.psql(TABLES + "DROP TABLE t", database=feed.cluster.create_database("elsewhere"))
    unwatched = ["CREATE TABLE u (id int PRIMARY KEY)", "INSERT INTO u VALUES (1)", "DROP TABLE u"]
    assert feed.after(*unwatched, "CREATE TEMP TABLE v ()", "VACUUM ANALYZE t") == set()


@pytest.mark.parametrize(
    "statement, expected",
    [
        ("UPDATE t SET v = 'new'", "public.t"),
        ("TRUNCATE t", "public.t"),
        ("ALTER TABLE t ADD COLUMN w int DEFAULT 1", "public.t"),
        ("ALTER TABLE t DISABLE TRIGGER ALL", "public.t"),
        ("SELECT hotcache.unwatch('t')", "public.t"),
        ("ALTER TABLE t RENAME TO u", "*"),
        ("DROP TABLE t", "*"),
        ("CREATE SCHEMA s; ALTER SCHEMA s RENAME TO r; DROP SCHEMA r", "*"),
        ("CREATE TYPE e AS ENUM ('a'); ALTER TYPE e RENAME VALUE 'a' TO 'b'", "*"),
        ("CREATE TYPE c AS (a int); ALTER TYPE c ADD ATTRIBUTE b int", "*"),
    ],
)
def test_flushes(feed, statement, expected):
    feed.session.run(statement)
    assert feed.inbox.news() == [expected]


def test_prepared_transactions(feed):
    assert feed.after("BEGIN; DELETE FROM t WHERE id = 1; PREPARE TRANSACTION 'p'") == set()
    feed.session.run("ROLLBACK PREPARED 'p'")
    assert feed.heard() | feed.heard() == set()
    assert feed.after("BEGIN; DELETE FROM t WHERE id = 1; PREPARE TRANSACTION 'p'") == set()
    feed.session.run("COMMIT PREPARED 'p'")
    assert feed.inbox.news() == ["public.t"]
    feed.session.run("BEGIN; ALTER TABLE t RENAME TO u; PREPARE TRANSACTION 'p'")
    feed.session.run("COMMIT PREPARED 'p'")
    assert feed.inbox.news() == ["*"]


@pytest.mark.parametrize(
    "columns, values, spelled",
    [
        ("a text", """E'a:"b"\\né'""", 'a:"b"\né'),
        ("a text", "repeat('ab', 3000)", "ab" * 3000),
        ("a timestamptz", "'2020-01-02 03:04Z'", "2020-01-02 03:04:00+00"),
        ("a float8", "0.1::float8 + 0.2::float8", "0.30000000000000004"),
        ("a bytea", "'a'", "\\x61"),
        ("a numeric", "1.50", "1.50"),
        ("a mood", "'glad'", "glad"),
        ("a text, b date", "'x, y', '2020-01-02'", '("x, y",2020-01-02)'),
    ],
    ids=lambda value: value[:16],
)
def test_spelling_of_keys(feed, columns, values, spelled):
    key = ", ".join(column.split()[0] for column in columns.split(", "))
    feed.after(
        f"""CREATE TYPE mood AS ENUM ('glad');
        CREATE TABLE "K:1" ({columns}, PRIMARY KEY ({key})); SELECT hotcache.watch('"K:1"')""",
        "SET timezone = 'Asia/Tokyo'; SET datestyle = 'German'",
        "SET extra_float_digits = -3; SET bytea_output = escape",
    )
    assert feed.after(f'INSERT INTO "K:1" VALUES ({values})') == {f'public."K:1":{spelled}'}
    assert feed.marker.value("""SELECT hotcache.get_json('"K:1"', %s::text)""", spelled)


def test_equal_keys_that_are_spelled_differently(feed):
    feed.after("CREATE TABLE n (id numeric PRIMARY KEY); SELECT hotcache.watch('n')")
    feed.after("INSERT INTO n VALUES (1.0)")
    assert feed.after("UPDATE n SET id = 1.00") == {"public.n:1.0", "public.n:1.00"}


def test_a_key_that_is_stored_out_of_line(feed):
    feed.after(
        """CREATE TABLE k (id text PRIMARY KEY); ALTER TABLE k ALTER id SET STORAGE EXTERNAL;
        SELECT hotcache.watch('k')"""
    )
    assert feed.after("INSERT INTO k VALUES (repeat('a', 2500))") == {"public.k"}


def test_partitions_and_their_parent(feed):
    feed.after(
        """CREATE TABLE p (a int, b text, PRIMARY KEY (a, b)) PARTITION BY LIST (a);
        CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
        CREATE TABLE p2 (b text NOT NULL, a int NOT NULL);
        ALTER TABLE p ATTACH PARTITION p2 FOR VALUES IN (2);
        INSERT INTO p VALUES (1, 'x'); SELECT hotcache.watch('p')"""
    )
    moved = {"public.p:(1,x)", "public.p1:(1,x)", "public.p:(2,x)", "public.p2:(2,x)"}
    assert feed.after("UPDATE p SET a = 2") == moved
    assert feed.after("TRUNCATE p2") == {"public.p", "public.p2"}


def test_no_key_is_lost_under_load(feed):
    script = "INSERT INTO mark DEFAULT VALUES"
    load = feed.cluster.pgbench("postgres", [script], "--client=4", "--transactions=500")
    missing = {f"public.mark:{i}" for i in range(1, 2001)}
    while missing:
        missing -= set(feed.inbox.news())
    assert load.wait() == 0


@pytest.fixture
def service():
    with WebService() as running:
        yield running


def start(new_cluster, service, settings={}, **options):
    cluster = new_cluster({"hotcache.feed_url": service.url, **settings}, **options)
    assert service.news() == ["*"]
    cluster.psql(TABLES, "--single-transaction")
    service.until("public.mark")
    return cluster


def test_overflow_is_a_flush_and_holds_up_no_commit(new_cluster, service):
    settings = {"hotcache.size": "4MB", "hotcache.feed_timeout": "100s"}
    session = start(new_cluster, service, settings).connect()
    service.open.clear()
    session.run("DELETE FROM t WHERE id = 1")
    assert service.news() == ["public.t:1"]
    for _ in range(40):
        session.run("UPDATE t SET v = 'new' WHERE id < 300")
    assert session.value("SELECT feed_lag > '0' FROM hotcache.stats")
    service.open.set()
    assert service.news() == ["*"]
    session.run("DELETE FROM t WHERE id = 2")
    assert service.news() == ["public.t:2"]
    session.wait_until("SELECT feed_lag = '0' FROM hotcache.stats")


@pytest.mark.parametrize("column, value", [("c", "ROW(4e8)"), ("c[]", "ARRAY[ROW(4e8)::c]")])
def test_a_key_whose_row_type_changes_before_it_is_read(new_cluster, service, column, value):
    session = start(new_cluster, service, {"hotcache.feed_timeout": "100s"}).connect()
    session.run(
        f"""CREATE TYPE c AS (a int); CREATE TABLE k (id {column} PRIMARY KEY);
        SELECT hotcache.watch('k')"""
    )
    assert service.news() == ["public.k"]
    session.wait_until("SELECT feed_lag = '0' FROM hotcache.stats")
    service.open.clear()
    session.run(f"INSERT INTO k VALUES ({value})")
    assert service.news() == ["public.k"]
    session.run("DELETE FROM k")
    session.run("ALTER TABLE k DROP id; ALTER TYPE c ALTER ATTRIBUTE a TYPE text")
    service.open.set()
    assert service.next() == {"seq": 5, "keys": [], "flush": ["*"]}
    assert session.value("SELECT feed_errors FROM hotcache.stats") == 0


def test_restarts_and_a_prepared_transaction_that_outlives_them(new_cluster, service):
    cluster = start(new_cluster, service)
    cluster.psql("SELECT pg_terminate_backend(feed_pid) FROM hotcache.stats")
    assert service.next() == {"seq": 1, "keys": [], "flush": ["*"]}
    cluster.psql("BEGIN; DELETE FROM t WHERE id = 1; PREPARE TRANSACTION 'p'")
    cluster.crash()
    cluster.start()
    assert service.news() == ["*"]
    cluster.psql("DELETE FROM t WHERE id = 2")
    assert service.news() == ["public.t:2"]
    cluster.psql("COMMIT PREPARED 'p'")
    assert service.news() == ["*"]


def test_a_standby_is_silent_until_it_is_promoted(new_cluster, service):
    primary = start(new_cluster, service)
    with WebService() as second:
        standby = primary.standby({"hotcache.feed_url": second.url})
        primary.psql("DELETE FROM t WHERE id = 1")
        primary.wait_for_replay(standby)
        assert standby.psql("SELECT feed_pid, feed_lag FROM hotcache.stats") == "|\n"
        assert not second.requests
        standby.promote()
        assert second.news() == ["*"]
        standby.psql("DELETE FROM t WHERE id = 2")
        assert second.until("public.t:2") <= {"*"}


@pytest.mark.parametrize("encoding, expected", [("LATIN1", "public.k:é"), ("SQL_ASCII", "*")])
def test_messages_are_utf8(new_cluster, service, encoding, expected):
    cluster = start(new_cluster, service, initdb=[f"-E{encoding}"])
    cluster.psql("CREATE TABLE k (id text PRIMARY KEY); SELECT hotcache.watch('k')")
    service.until("public.k")
    cluster.psql(r"INSERT INTO k VALUES (E'\xe9')")
    assert service.news() == [expected]
    cluster.psql("DELETE FROM t WHERE id = 2")
    assert service.news() == ["public.t:2"]
