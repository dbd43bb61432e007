"""The programs in examples/, run as docs/drivers.md says."""

import json
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from harness import ROOT, wait_until
from manual import sql_blocks
from resp import port_of, port_settings, wait_for_port
from tools import java, jdbc_url, npm_install, require

SETTINGS = port_settings(roles="blog") | {"listen_addresses": "127.0.0.1"}
SCHEMA = (ROOT / "examples/blog/schema.sql").read_text()
RECIPES = ROOT / "examples/recipes"


def run_recipe(cluster, db, name):
    if name.endswith(".java"):
        return java(RECIPES / name, jdbc_url(cluster, db))
    if name.endswith(".js"):
        npm_install(RECIPES)
    else:
        require("python")
    command = ["node" if name.endswith(".js") else sys.executable, RECIPES / name]
    return subprocess.check_output(command, env={**cluster.env, "PGDATABASE": db}, text=True)


@pytest.mark.parametrize(
    "name", ["with_psycopg.py", "with_sqlalchemy.py", "with_node.js", "WithJdbc.java"]
)
def test_recipe(cluster, db, a, name):
    assert run_recipe(cluster, db, name) == "Post 42\n7 3\n43 41 39 of 25\n"
    a.run("UPDATE posts SET title = 'Changed' WHERE id = 42")
    a.wait_until_alone()
    with a.counting() as counts:
        assert run_recipe(cluster, db, name) == "Changed\n7 3\n43 41 39 of 25\n"
        a.wait_until_alone()
    assert counts.hits >= 8 and counts.hit_ratio == 1


@pytest.fixture(scope="module")
def blog(cluster):
    """Sends a request to the running blog, and returns the status and the JSON."""
    cluster.psql(SCHEMA + sql_blocks("docs/drivers.md")[0])
    wait_for_port(cluster)
    redis_url = f"redis://blog:secret@localhost:{port_of(cluster)}"
    command = [sys.executable, ROOT / "examples/blog/server.py", "--port=0"]
    env = {**cluster.env, "PGUSER": "blog", "REDIS_URL": redis_url}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(path, method="GET", body=None):
        data = None if body is None else json.dumps(body).encode()
        try:
            response = opener.open(urllib.request.Request(url + path, data, method=method))
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, json.load(response)

    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        url = server.stdout.readline().strip()
        yield send
        server.terminate()


def test_blog_follows_its_writes(blog):
    assert blog("?tag=odd")[1]["total"] == 25
    assert blog("/51")[0] == 404

    post = {"title": "It's new", "body": "Words"}
    assert blog("", "POST", {**post, "tags": ["odd", "a'b"]}) == (200, {"id": 51, **post})
    for query, total in [("", 51), ("?tag=odd", 26), ("?tag=a'b", 1)]:
        _, page = blog(query)
        assert (page["total"], page["rows"][0]) == (total, {"id": 51, "title": "It's new"})

    assert blog("/51", "PUT", {**post, "title": "Edited"})[1]["title"] == "Edited"
    assert [row["title"] for row in blog("?ids=51,999,3")[1]] == ["Edited", "Post 3"]
    assert [row["id"] for row in blog("?tag=even&page=2")[1]["rows"]] == [10, 8, 6, 4, 2]


@pytest.mark.parametrize("path", ["?page=2", "?tag=even", "?ids=7,3", "/42"])
def test_blog_is_served_from_the_cache(cluster, blog, path):
    first = blog(path)
    assert first[0] == 200

    # The counts of other processes arrive late, so the first rounds may hold earlier misses.
    def only_hits():
        with session.counting() as counts:
            assert all(blog(path) == first for _ in range(50))
        return counts.hits >= 25 and counts.hit_ratio == 1

    with cluster.connect() as session:
        wait_until(only_hits, "a round of hits")


def test_blog_refuses_bad_requests(blog):
    for path in ["?page=0", "?page=x", "?ids=1,x", "?tag=%00"]:
        assert blog(path)[0] == 400
    for body in [None, [], {"title": 1, "body": ""}, {"title": "", "body": "", "tags": "x"}]:
        assert blog("", "POST", body)[0] == 400
    assert blog("/x")[0] == blog("/999", "PUT", {"title": "", "body": ""})[0] == 404
