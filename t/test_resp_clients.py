"""Stock Redis clients, with their default settings and a login."""

import json
import subprocess

import pytest
import redis  # type: ignore[import]

from harness import ROOT
from resp import port_of, port_settings, prepare
from tools import npm_install

SETTINGS = port_settings()
NODE = ROOT / "t/node"


@pytest.fixture(scope="module")
def server(cluster):
    return prepare(cluster)


@pytest.fixture(scope="module")
def rows(server):
    query = "SELECT id, row_to_json(b)::text FROM blogs b"
    return dict(server.connect().run(query))


@pytest.fixture(scope="module")
def node():
    """Runs a script of t/node, and returns the JSON that it prints."""
    npm_install(NODE)
    return lambda *words: json.loads(run("node", *words))


def run(*command, stdin=""):
    words = [str(word) for word in command]
    result = subprocess.run(
        words, cwd=NODE, input=stdin, capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def url(server):
    return f"redis://app:secret@localhost:{port_of(server)}"


@pytest.mark.parametrize("protocol", ["-2", "-3"])
def test_redis_cli(server, rows, protocol):
    cli = ["redis-cli", protocol, "--no-auth-warning", "-u", url(server)]
    assert run(*cli, "GET", "blogs:1") == rows[1] + "\n"
    assert run(*cli, stdin="EXISTS blogs:1 blogs:0\nHC.TOTAL blogs_by_author 3\n") == "1\n200\n"


@pytest.mark.parametrize("depth", [1, 64])
def test_redis_benchmark(server, depth):
    sql = server.connect()
    hits = sql.value("SELECT hits FROM hotcache.stats")
    options = ["-p", port_of(server), "--user", "app", "-a", "secret", "-P", depth, "-r", 100]
    output = run("redis-benchmark", *options, "-n", 6400, "-q", "GET", "blogs:__rand_int__")
    assert "requests per second" in output
    sql.wait_until("SELECT hits - %s >= 5000 FROM hotcache.stats", hits)


def test_redis_py(server, rows):
    client = redis.Redis.from_url(url(server), decode_responses=True)
    assert client.ping() and client.info()["server_name"] == "hotcache"
    assert client.get("blogs:1") == rows[1]
    assert client.mget("blogs:2", "blogs:0") == [rows[2], None]
    assert client.pipeline().get("blogs:3").exists("blogs:0").execute() == [rows[3], 0]
    page = json.loads(client.execute_command("HC.PAGE", "blogs", "blogs_newest", 1, 2))
    assert page["rows"] == [json.loads(rows[1000]), json.loads(rows[999])]
    with pytest.raises(redis.ReadOnlyError):
        client.set("blogs:1", "x")

    pipeline = client.pipeline(transaction=False)
    for i in range(100_000):
        pipeline.get(f"blogs:{i % 1000}")
    assert pipeline.execute() == [rows.get(i % 1000) for i in range(100_000)]


@pytest.mark.parametrize("library", ["redis", "ioredis"])
def test_node(server, rows, node, library):
    assert node("read.js", library, url(server)) == {
        "get": rows[1],
        "mget": [rows[2], None],
        "multi": [rows[2], None],
        "total": 1000,
        "set": "READONLY",
    }


def test_node_local_cache(server, rows, node):
    update = "UPDATE blogs SET title = 'Changed' WHERE id = 500"
    psql = [server.bindir / "psql", "-X", "-c", update, server.conninfo()]
    assert node("cache.js", url(server), *psql) == {
        "before": rows[500],
        "after": rows[500].replace("Post 500", "Changed"),
        "hitCount": 1,
        "missCount": 2,
    }


def test_redis_py_subscribes(server):
    channel = redis.Redis.from_url(url(server)).pubsub()
    channel.subscribe("hotcache:changes")
    messages = (json.loads(m["data"]) for m in channel.listen() if m["type"] == "message")
    assert next(messages)["flush"] == ["*"]
    server.psql("UPDATE blogs SET author = author WHERE id = 7")
    assert next(messages)["keys"] == ["public.blogs:7"]
