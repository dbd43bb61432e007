"""SUBSCRIBE and CLIENT TRACKING."""

import json
import random
import threading

import pytest

from harness import free_port
from resp import BLOG, Client, Push, port_settings, prepare, wait_for_port

SETTINGS = port_settings() | {"hotcache.size": "128MB"}
CHANGES = "hotcache:changes"
INVALIDATE = "__redis__:invalidate"

TABLES = """
    CREATE TABLE prices (k numeric PRIMARY KEY, v int);
    CREATE TABLE private (id int PRIMARY KEY, v int);
    REVOKE SELECT ON private FROM app;
    CREATE TABLE guarded (id int PRIMARY KEY, v int);
    ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
    CREATE TABLE wide (k text PRIMARY KEY);
    SELECT hotcache.watch(t) FROM unnest('{prices, private, guarded, wide}'::regclass[]) t;
    CREATE TABLE unwatched (id int PRIMARY KEY);
"""


@pytest.fixture(scope="module")
def server(cluster):
    return prepare(cluster, BLOG + TABLES)


@pytest.fixture
def sql(server):
    with server.connect() as session:
        yield session


def touch(sql, *keys):
    sql.run("UPDATE blogs SET author = author + 1 WHERE id = ANY (%s)", list(keys))


def subscriber(server, role="app", protocol=2):
    client = Client(server, role, protocol)
    assert client("SUBSCRIBE", CHANGES) == ["subscribe", CHANGES, 1]
    assert message(client) == {"seq": 1, "keys": [], "flush": ["*"]}
    return client


def message(client):
    kind, channel, content = client.read()
    assert (kind, channel) == ("message", CHANGES)
    return json.loads(content)


class Tracker(Client):
    """A client that keeps what it reads until it is told otherwise."""

    def __init__(self, server, *options, role="app"):
        self.cache, self.told = {}, []
        super().__init__(server, role, 3)
        assert self("CLIENT", "TRACKING", "ON", *options) == "OK"

    def reply(self):
        while isinstance(reply := self.read(), Push):
            assert reply[0] == "invalidate"
            self.told += reply[1] or [None]
            for key in reply[1] or list(self.cache):
                self.cache.pop(key, None)
        return reply

    def __call__(self, *words):
        self.send(*words)
        return self.reply()

    def get(self, key):
        if key not in self.cache:
            self.cache[key] = self("GET", key)
        return self.cache[key]

    def news(self):
        """The keys invalidated since the last call; None stands for all."""
        assert self("PING") == "PONG"
        told, self.told = set(self.told), []
        return told


@pytest.mark.parametrize("protocol", [2, 3])
def test_subscribe(server, sql, protocol):
    client = subscriber(server, protocol=protocol)
    sql.run("BEGIN; DELETE FROM blogs WHERE id = 1; ROLLBACK")
    touch(sql, 2, 3)
    assert message(client) == {"seq": 2, "keys": ["public.blogs:2", "public.blogs:3"], "flush": []}
    sql.run("TRUNCATE prices")
    assert message(client) == {"seq": 3, "keys": [], "flush": ["public.prices"]}

    if protocol == 2:
        assert client("PING") == ["pong", ""]
        assert "while subscribed" in client("GET", "blogs:1")
    else:
        assert client("EXISTS", "blogs:1") == 1
    assert client("SUBSCRIBE", "nope").startswith("ERR no such channel")
    assert client("UNSUBSCRIBE") == ["unsubscribe", CHANGES, 0]
    assert client("UNSUBSCRIBE") == ["unsubscribe", None, 0]
    touch(sql, 2)
    assert client("PING") == "PONG"


def test_role_hears_only_of_what_it_reads_in_full(server, sql):
    app, other = subscriber(server), subscriber(server, "other")
    broadcast = Tracker(server, "BCAST")
    sql.run("INSERT INTO private VALUES (1); INSERT INTO guarded VALUES (1)")
    assert message(other)["keys"] == ["public.private:1"]
    touch(sql, 1)
    assert message(app) == {"seq": 2, "keys": ["public.blogs:1"], "flush": []}
    assert broadcast.news() == {"public.blogs:1"}

    sql.run("REVOKE SELECT ON blogs FROM app")
    touch(sql, 1)
    assert app("PING") == ["pong", ""] and broadcast.news() == set()
    sql.run("GRANT SELECT ON blogs TO app; ALTER ROLE app NOLOGIN")
    refusal = app.read()
    sql.run("ALTER ROLE app LOGIN")
    assert refusal.startswith("NOPERM") and app.is_closed()


def test_slow_subscriber_gets_a_flush(server, sql):
    client = subscriber(server)
    for batch in range(400):
        sql.run(
            f"INSERT INTO wide SELECT repeat('x', 900) || {batch} || ' ' || generate_series(1, 50)"
        )
    messages = [message(client)]
    while messages[-1]["flush"] != ["*"]:
        messages.append(message(client))
    assert [m["seq"] for m in messages] == list(range(2, len(messages) + 2))
    while "public.blogs:1" not in messages[-1]["keys"]:
        touch(sql, 1)
        messages.append(message(client))


def test_tracking_uses_the_clients_spelling(server, sql):
    client = Tracker(server)
    client("MGET", "blogs:01", "public.blogs:1", "blogs:2")
    client("EXISTS", "prices:1.50")
    assert [client(*words) for words in (["MULTI"], ["GET", "blogs:3"])] == ["OK", "QUEUED"]
    client("EXEC")
    assert client.news() == set()

    touch(sql, 1, 3, 4)
    sql.run("INSERT INTO prices VALUES (1.5)")
    assert client.news() == {"blogs:01", "public.blogs:1", "blogs:3", "prices:1.50"}
    touch(sql, 1)
    assert client.news() == set()
    assert client("CLIENT", "TRACKING", "OFF") == "OK"
    touch(sql, 2)
    assert client.news() == set()


@pytest.mark.parametrize("key", ["unwatched:1", "guarded:1"])
def test_untrackable_key_is_never_kept(server, key):
    client = Tracker(server)
    client.get(key)
    assert client.news() == {key} and client.cache == {}


@pytest.mark.parametrize(
    "change, undo",
    [
        ("ALTER TABLE prices ADD extra int", "ALTER TABLE prices DROP extra"),
        ("REVOKE SELECT ON prices FROM app", "GRANT SELECT ON prices TO app"),
        ("SELECT hotcache.unwatch('prices')", "SELECT hotcache.watch('prices')"),
        ("CREATE SCHEMA AUTHORIZATION app CREATE TABLE prices ()", "DROP SCHEMA app CASCADE"),
        ("SELECT pg_reload_conf()", ""),
    ],
)
def test_tracking_flushes(server, sql, change, undo):
    client = Tracker(server)
    client.get("prices:7")
    sql.run("CREATE TEMP TABLE unrelated (id int); TRUNCATE wide")
    assert client.news() == set()
    sql.run(change)
    told = client.read()
    sql.run(undo)
    assert told == ["invalidate", None]


def test_change_during_a_miss_is_told_before_and_after_the_reply(server, sql):
    client = Tracker(server)
    client.get("blogs:1")
    with server.connect() as locker:
        locker.run("BEGIN; LOCK unwatched")
        client.send("MGET", "blogs:1", "unwatched:1")
        assert client.read() == ["invalidate", ["unwatched:1"]]
        touch(sql, 1)
        assert client.read() == ["invalidate", ["blogs:1"]]
    assert not isinstance(client.read(), Push)
    assert client.read() == ["invalidate", ["unwatched:1", "blogs:1"]]


def test_broadcast_prefixes(server, sql):
    client = Tracker(server, "BCAST", "PREFIX", "public.blogs:1")
    client.get("blogs:3")
    touch(sql, 1, 2, 3, 10)
    assert client.news() == {"public.blogs:1", "public.blogs:10", "blogs:3"}
    assert client("CLIENT", "TRACKING", "ON", "PREFIX", "a") == "ERR syntax error"


def test_redirect(server, sql):
    client, stranger, target = Client(server), Client(server, "other"), Client(server)
    redirect = ["CLIENT", "TRACKING", "ON", "REDIRECT", target("CLIENT", "ID")]
    assert client(*redirect[:3]).startswith("ERR tracking needs")
    target("SUBSCRIBE", INVALIDATE)
    assert stranger(*redirect).startswith("ERR tracking needs")
    assert client(*redirect) == "OK"
    client("MGET", "blogs:1", "blogs:2")
    touch(sql, 1)
    assert target.read() == ["message", INVALIDATE, ["blogs:1"]]

    assert target("RESET") == "RESET"
    touch(sql, 2)
    assert client.is_closed()


def test_waiting_clients_may_redirect_to_each_other(server):
    clients = [Client(server, protocol=3) for _ in range(2)]
    ids = [client("CLIENT", "ID") for client in clients]
    for client in clients:
        client("SUBSCRIBE", INVALIDATE)
    for client, other in zip(clients, reversed(ids)):
        assert client("CLIENT", "TRACKING", "ON", "REDIRECT", other) == "OK"
    with server.connect() as locker:
        locker.run("BEGIN; LOCK unwatched")
        for client, other in (clients, reversed(clients)):
            client.send("EXISTS", "unwatched:1")
            assert other.read() == ["invalidate", ["unwatched:1"]]
        assert Client(server)("PING") == "PONG"


def test_few_spellings_of_a_row_are_tracked(server, sql):
    client = Tracker(server)
    keys = [f"blogs:{'0' * zeros}1" for zeros in range(20)]
    assert client("EXISTS", *keys) == 20
    assert client.news() == set(keys[8:])
    touch(sql, 1)
    assert client.news() == set(keys[:8])


def test_oldest_keys_make_room(server):
    client = Tracker(server)
    keys = [f"wide:{i:01000}" for i in range(64_000)]
    for start in range(0, len(keys), 500):
        client("EXISTS", *keys[start : start + 500])
    told = client.news()
    assert 0 < len(told) < 10_000 and told == set(keys[: len(told)])


def test_local_caches_converge_under_writes(server, sql):
    clients = [Tracker(server) for _ in range(3)]
    rng = random.Random(1)
    for seed in range(30):

        def write(keys=random.Random(seed)):
            for _ in range(30):
                touch(sql, keys.randint(1, 8))
                sql.run("SELECT hotcache.evict('blogs', %s)", keys.randint(1, 8))

        writer = threading.Thread(target=write)
        writer.start()
        while writer.is_alive():
            client, key = rng.choice(clients), f"blogs:{rng.randint(1, 8)}"
            client.cache[key] = client("GET", key)
        rows = dict(
            sql.run("SELECT 'blogs:' || id, row_to_json(b)::text FROM blogs b WHERE id < 9")
        )
        for client in clients:
            client.news()
            assert {key: client.get(key) for key in rows} == rows


def test_standby_refuses(server):
    standby = server.standby({"hotcache.resp_port": free_port()})
    wait_for_port(standby)
    client = Client(standby, protocol=3)
    assert "standby" in client("SUBSCRIBE", CHANGES)
    assert "standby" in client("CLIENT", "TRACKING", "ON")
