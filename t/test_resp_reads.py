"""What the Redis port answers, compared with SQL."""

import contextlib
import itertools
import json
import random
import threading

import pytest

from harness import wait_until
from resp import BLOG, Client, Error, port_settings, prepare, wait_for_port, without_readers

SETTINGS = port_settings(readers=1)

TABLES = """
    CREATE SCHEMA "My Schema";
    GRANT USAGE ON SCHEMA "My Schema" TO app;
    CREATE TABLE "My Schema"."a:""b" (k text PRIMARY KEY);
    INSERT INTO "My Schema"."a:""b" VALUES ('x:y'), (''), ('é"');
    CREATE TABLE tags (tag text, blog bigint REFERENCES blogs, PRIMARY KEY (tag, blog));
    INSERT INTO tags SELECT 'tag ' || i % 3, i FROM generate_series(1, 30) i;
    CREATE TABLE uuids (k uuid PRIMARY KEY);
    INSERT INTO uuids VALUES ('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11');
    CREATE TABLE prices (k numeric PRIMARY KEY);
    INSERT INTO prices VALUES (1.50);
    CREATE TABLE debit (id int PRIMARY KEY, n int);
    CREATE TABLE credit (id int PRIMARY KEY, n int);
    INSERT INTO debit VALUES (1, 0), (2, 0);
    INSERT INTO credit VALUES (1, 0);
    SELECT hotcache.watch(oid::regclass) FROM pg_class
    WHERE relname IN ('a:"b', 'tags', 'uuids', 'prices', 'debit', 'credit');
    CREATE TABLE unwatched (id int PRIMARY KEY);
    INSERT INTO unwatched VALUES (1);
    CREATE TABLE keyless (id int);
"""


@pytest.fixture(scope="module")
def server(cluster):
    return prepare(cluster, BLOG + TABLES)


@pytest.fixture
def client(server):
    return Client(server)


@pytest.fixture
def sql(server):
    with server.connect() as session:
        yield session


def row(sql, key):
    return sql.text("SELECT row_to_json(b) FROM blogs b WHERE id = %s", key) or None


def cached(server, client, *words):
    """The reply, asserting that the listener alone can repeat it."""
    reply = client(*words)
    with without_readers(server):
        assert client(*words) == reply
    return reply


def test_get_mget_exists(server, client, sql):
    assert cached(server, client, "GET", "blogs:42") == row(sql, 42)
    assert cached(server, client, "GET", "blogs:0") is None
    keys = ["blogs:7", "public.blogs:3", "blogs:-5", "BLOGS:007"]
    assert cached(server, client, "MGET", *keys) == [row(sql, k) for k in (7, 3, -5, 7)]
    assert cached(server, client, "EXISTS", *keys) == 3


def test_counters_and_entries_are_shared_with_sql(client, sql):
    counters = "SELECT hits, misses FROM hotcache.tables WHERE relation = 'uuids'::regclass"
    key = "00000000-0000-0000-0000-000000000001"
    ((hits, misses),) = sql.run(counters)
    assert [client("GET", f"uuids:{key}") for _ in range(3)] == [None] * 3
    sql.wait_until(f"SELECT ({hits + 2}, {misses + 1}) = ({counters})")
    client("GET", "blogs:43")
    assert sql.hit("SELECT hotcache.get_json('blogs', 43)") == row(sql, 43)


@pytest.mark.parametrize(
    "key, value",
    [
        ('"My Schema"."a:""b":x:y', {"k": "x:y"}),
        ('"My Schema"."a:""b":', {"k": ""}),
        ('"My Schema"."a:""b":é"', {"k": 'é"'}),
        ('tags:("tag 1",4)', {"tag": "tag 1", "blog": 4}),
        ("uuids:A0EEBC999C0B4EF8BB6D6BB9BD380A11", {"k": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}),
        ("tags:(tag 1,4)", {"tag": "tag 1", "blog": 4}),
        ("tags: (t\\ag 1, +4) ", {"tag": "tag 1", "blog": 4}),
        (
            "uuids:a0eebc99-9c0b-4ef8-BB6D-6bb9bd380a11",
            {"k": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
        ),
        ("prices:1.5", {"k": 1.5}),
    ],
)
def test_spelling(server, client, key, value):
    assert json.loads(cached(server, client, "GET", key)) == value


@pytest.mark.parametrize(
    "key, sqlstate",
    [
        ("blogs", "42602"),
        ('"blogs:1', "42602"),
        (":1", "42602"),
        ("blogs; DROP TABLE blogs:1", "42602"),
        ("nope:1", "42P01"),
        ("blogs:x", "22P02"),
        ("blogs:", "22P02"),
        ("blogs:99999999999999999999", "22003"),
        ("tags:(a)", "22P02"),
        ("tags:(tag 1,4)x", "22P02"),
        ("tags:(tag 1,4,5)", "22P02"),
        ("uuids:a0eebc99_9c0b-4ef8-bb6d-6bb9bd380a11", "22P02"),
        ("debit:4294967297", "22003"),
        (b"blogs:1\0", "22021"),
        (b'"My Schema"."a:""b":\xff', "22021"),
        ("pg_authid:10", "42501"),
    ],
)
def test_bad_key_fails_alone(client, sql, key, sqlstate):
    sql.run("SELECT hotcache.flush('blogs')")
    for _ in range(2):
        first, bad, last = client.pipeline([("GET", "blogs:1"), ("GET", key), ("GET", "blogs:2")])
        assert (first, last) == (row(sql, 1), row(sql, 2))
        assert isinstance(bad, Error) and f"SQLSTATE {sqlstate}" in bad
        assert client("MGET", "blogs:1", key) == bad


def test_key_with_a_null_has_no_row(client):
    assert client("EXISTS", "tags:(,4)", "tags:(tag 1,4)", "tags:(tag 1,)", "tags:(tag 1,1)") == 2


def test_hits_start_no_transaction(new_cluster):
    server = prepare(new_cluster(port_settings()), BLOG + TABLES)
    client, sql = Client(server), server.connect("template1")
    hits = [("MGET", "blogs:1", "tags:(tag 1,4)"), ("HC.PAGE", "blogs", "tags_pkey", 1, 5, "tag 1")]
    client.pipeline(hits * 2000)

    # Reading a numeric key does take one, which shows when the listener has reported its count.
    client.pipeline([("EXISTS", "prices:1.5")] * 500)
    query = "SELECT xact_commit FROM pg_stat_database WHERE datname = 'postgres'"

    # A process reports only after it has also read a table, as it does for a name that is new.
    unknown = (f"unknown{i}:1" for i in itertools.count())
    wait_until(lambda: client("GET", next(unknown)) and sql.value(query) >= 500)
    assert sql.value(query) < 1000


def test_tables_that_are_not_cached(client):
    assert client("MGET", "unwatched:1", "unwatched:2") == ['{"id":1}', None]
    assert "primary key" in client("GET", "keyless:1")


def test_pipeline_keeps_its_order(client, sql):
    rng = random.Random(1)
    rows = dict(sql.run("SELECT id, row_to_json(b)::text FROM blogs b"))
    sql.run("SELECT hotcache.flush('blogs')")
    cases = []
    for key in (rng.randrange(1100) for _ in range(5000)):
        choices = [
            (("GET", f"blogs:{key}"), rows.get(key)),
            (("MGET", f"blogs:{key}", "unwatched:1"), [rows.get(key), '{"id":1}']),
            (("ECHO", key), str(key)),
        ]
        cases += rng.choices(choices, [50, 1, 1])
    assert client.pipeline([command for command, _ in cases]) == [reply for _, reply in cases]


def test_get_follows_each_commit(server, client, sql):
    for i in range(200):
        sql.run("INSERT INTO blogs VALUES (2000, 'new')")
        assert client("GET", "blogs:2000") == row(sql, 2000)
        sql.run("UPDATE blogs SET title = %s WHERE id = 2000", str(i))
        with without_readers(server) if i == 100 else contextlib.nullcontext():
            assert json.loads(client("GET", "blogs:2000"))["title"] == str(i)
        sql.run("BEGIN; DELETE FROM blogs WHERE id = 2000")
        assert client("EXISTS", "blogs:2000") == 1
        sql.run("COMMIT")
        assert client("GET", "blogs:2000") is None


def test_only_readers_render_a_users_types(server, client, sql):
    sql.run(
        """CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE TABLE moods (id int PRIMARY KEY, m mood);
        INSERT INTO moods VALUES (1, 'sad'); SELECT hotcache.watch('moods')"""
    )
    assert cached(server, client, "GET", "moods:1") == '{"id":1,"m":"sad"}'
    sql.run("UPDATE moods SET m = 'glad'")
    with without_readers(server):
        client.send("GET", "moods:1")
        assert client.is_waiting()
    assert client.read() == cached(server, client, "GET", "moods:1") == '{"id":1,"m":"glad"}'


def test_get_follows_ddl(server, client, sql):
    sql.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    sql.run("SELECT hotcache.watch('t')")
    assert cached(server, client, "GET", "t:1") == '{"id":1}'
    sql.run("ALTER TABLE t ADD v int DEFAULT 5")
    assert cached(server, client, "GET", "t:1") == '{"id":1,"v":5}'
    sql.run("CREATE SCHEMA AUTHORIZATION app CREATE TABLE t (id int PRIMARY KEY)")
    assert client("MGET", "t:1", "public.t:1") == [None, '{"id":1,"v":5}']
    assert Client(server, "other")("EXISTS", "t:1") == 1
    sql.run("DROP SCHEMA app CASCADE; TRUNCATE t")
    assert cached(server, client, "GET", "t:1") is None
    sql.run("ALTER TABLE t RENAME TO u")
    assert "42P01" in client("GET", "t:1")


@pytest.mark.parametrize("transaction", [False, True])
def test_one_snapshot(server, client, sql, transaction):
    done = threading.Event()
    keys = ["debit:1", *(f"blogs:{i}" for i in range(1, 300)), "credit:1", "debit:2"]

    def write():
        while not done.is_set():
            sql.run("UPDATE debit SET n = n + 1; UPDATE credit SET n = n + 1")

    def read():
        if not transaction:
            return client("MGET", *keys)
        return client.pipeline([("MULTI",), *(("GET", key) for key in keys), ("EXEC",)])[-1]

    writer = threading.Thread(target=write)
    writer.start()
    try:
        seen = set()
        while len(seen) < 150:
            rows = read()
            (n,) = {json.loads(rows[i])["n"] for i in (0, -2, -1)}
            seen.add(n)
    finally:
        done.set()
        writer.join()


def test_multi(client, sql):
    commands = [("MULTI",), ("GET", "blogs:1"), ("HC.TOTAL", "tags_pkey"), ("EXISTS", "blogs:0")]
    assert client.pipeline(commands) == ["OK"] + ["QUEUED"] * 3
    assert client("EXEC") == [row(sql, 1), 30, 0]
    assert client.pipeline([("MULTI",), ("EXEC",)]) == ["OK", []]
    assert client.pipeline([("MULTI",), ("GET", "a:1"), ("DISCARD",)]) == ["OK", "QUEUED", "OK"]
    assert client("EXEC") == "ERR EXEC without MULTI"
    assert client.pipeline([("MULTI",), ("SET", "a", 1), ("EXEC",)])[2].startswith("EXECABORT")
    assert "42P01" in client.pipeline([("MULTI",), ("GET", "a:1"), ("EXEC",)])[2]
    assert client("PING") == "PONG"


@pytest.mark.parametrize(
    "index, values, sql_filter",
    [
        ("blogs_newest", [], ""),
        ("blogs_by_author", [3], ", 3"),
        ("blogs_by_author", [3, "2020-01-01 03:00Z"], ", ROW(3, '2020-01-01 03:00Z')"),
        ("tags_pkey", ["tag 1"], ", 'tag 1'"),
        ("tags_pkey", ["'\",)"], ", 'none'"),
    ],
)
def test_lists(server, client, sql, index, values, sql_filter):
    for page in (1, 2):
        reply = cached(server, client, "HC.PAGE", "blogs", index, page, 4, *values)
        query = f"hotcache.page_json('blogs', '{index}'{sql_filter}, page => {page}, per_page => 4)"
        assert reply == sql.text(f"SELECT {query}")
    total = cached(server, client, "HC.TOTAL", index, *values)
    assert total == sql.value(f"SELECT hotcache.total('{index}'{sql_filter})")


def test_list_follows_commits(client, sql):
    total = client("HC.TOTAL", "blogs_newest")
    for i in range(1, 20):
        sql.run("INSERT INTO blogs VALUES (%s, 'new', 9, now())", 3000 + i)
        page = json.loads(client("HC.PAGE", "blogs", "blogs_by_author", 1, 1, 9))
        assert (page["total"], page["rows"][0]["id"]) == (i, 3000 + i)
        assert client("HC.TOTAL", "blogs_newest") == total + i


@pytest.mark.parametrize(
    "words",
    [
        ("HC.PAGE", "blogs", "blogs_newest", 0, 20),
        ("HC.PAGE", "blogs", "blogs_newest", "one", 20),
        ("HC.PAGE", "blogs", "blogs_newest", 1, 2**32 + 1),
        ("HC.PAGE", "blogs", "uuids_pkey", 1, 20),
        ("HC.TOTAL", "blogs_by_author", "x"),
        ("HC.TOTAL", "blogs_by_author", 1, "2020-01-01", 3),
        ("HC.TOTAL", "blogs"),
        ("HC.TOTAL", "nope"),
    ],
)
def test_bad_list(client, words):
    reply = client(*words)
    assert isinstance(reply, Error) and "SQLSTATE" in reply and "XX000" not in reply


def test_values_are_utf8_under_the_servers_settings(new_cluster):
    server = prepare(new_cluster(port_settings(readers=1), initdb=["-ELATIN1"]), "")
    server.psql(
        """
        ALTER ROLE postgres SET timezone = 'Asia/Tokyo';
        ALTER DATABASE postgres SET search_path = 'nowhere';
        SET client_encoding = 'UTF8';
        CREATE TABLE "é" (k text PRIMARY KEY, at timestamptz);
        INSERT INTO "é" VALUES ('ü', '2020-01-01Z');
        SELECT hotcache.watch('"é"');
        """
    )
    server.restart()
    wait_for_port(server)
    client = Client(server)
    expected = '{"k":"ü","at":"2020-01-01T00:00:00+00:00"}'
    assert [client("GET", "é:ü") for _ in range(2)] == [expected] * 2
    assert expected in client("HC.PAGE", "é", "é_pkey", 1, 1, "ü")
    assert '"è"' in client("GET", "è:1")
    assert "22P05" in client("GET", "é:€")

    server.configure({"timezone": "Europe/Paris"})
    server.reload()
    wait_until(lambda: "01:00:00+01:00" in client("GET", "é:ü"))
