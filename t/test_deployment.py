"""Each server of a deployment is stopped and started again under load."""

import itertools
import subprocess
import threading
from contextlib import contextmanager

import pytest
from deployment import Deployment
from harness import ROOT
from replicas import PICK, READS, ROW, SCHEMA, WRITES, load, settled

BUSY_POSTS = range(1, 13)
EDIT = PICK + "UPDATE posts SET title = nextval('versions') WHERE id = :id;"


@pytest.fixture(scope="module")
def deployment():
    with Deployment() as running:
        yield running.start(SCHEMA)


@contextmanager
def under_load(deployment):
    """Clients of a server that stops fail, but none may see a difference."""
    done = threading.Event()

    def browse():
        for post, app in itertools.cycle(itertools.product(BUSY_POSTS, deployment.apps)):
            app.get(post)
            if done.wait(0.002):
                return

    loads = [load(deployment.primary, [*WRITES, EDIT, EDIT], "--time=100", "--rate=200")]
    loads += [load(standby, READS, "--time=100", "--rate=200") for standby in deployment.standbys]
    browser = threading.Thread(target=browse)
    browser.start()
    try:
        with deployment.primary.connect() as session:
            version = "(SELECT last_value FROM versions)"
            session.wait_until(f"SELECT {version} > %s + 30", session.value(f"SELECT {version}"))
        yield
    finally:
        for running in loads:
            running.terminate()
        errors = "".join(running.communicate()[1] for running in loads)
        done.set()
        browser.join()
    assert "ERROR:  hotcache" not in errors, errors


def assert_all_agree(deployment):
    with deployment.primary.connect() as session:
        session.wait_until(
            "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name ~ 'pgb'"
        )
        session.run("INSERT INTO t VALUES (1, 1, 0) ON CONFLICT (id) DO NOTHING; CHECKPOINT")
        row = session.text(ROW)
        titles = session.run("SELECT id, title FROM posts WHERE id <= 12 OR id = 42")
    for standby in deployment.standbys:
        deployment.primary.wait_for_replay(standby)
        with standby.connect() as session:
            assert settled(session, ROW) == row
            assert session.run("SELECT * FROM hotcache.verify()") == []
    for app, (post, title) in itertools.product(deployment.apps, titles):
        app.wait_until_it_keeps(post, title)


@pytest.mark.parametrize("name", ["first standby", "second standby", "redis", "app", "primary"])
def test_restart_under_load(deployment, name):
    primary, (first, second), app = deployment.primary, deployment.standbys, deployment.apps[0]
    stop, start = {
        "first standby": (first.stop, first.start),
        "second standby": (second.crash, second.start),
        "redis": (deployment.redis.stop, deployment.redis.start),
        "app": (app.stop, app.start),
        "primary": (primary.crash, primary.start),
    }[name]
    edit = f"UPDATE posts SET title = '{name}' WHERE id = 42"

    assert_all_agree(deployment)
    with under_load(deployment):
        stop()
        if name != "primary":
            primary.psql(edit)
        start()
        if name == "primary":
            primary.psql(edit)
        with under_load(deployment):
            for server in deployment.apps:
                server.wait_until_it_keeps(42, name)
    assert_all_agree(deployment)


def test_an_application_does_not_keep_what_a_lagging_standby_has(deployment):
    app, standby = deployment.apps[0], deployment.standbys[0].connect()
    app.wait_until_it_keeps(50, "Post 50")
    standby.run("SELECT pg_wal_replay_pause()")
    standby.wait_until("SELECT pg_get_wal_replay_pause_state() = 'paused'")
    deployment.primary.psql("UPDATE posts SET title = 'new' WHERE id = 50")
    app.wait_until_it_keeps(50, "new")
    standby.run("SELECT pg_wal_replay_resume()")
    deployment.primary.wait_for_replay(deployment.standbys[0])
    assert app.get(51) == ("Post 51", "standby")


def test_the_script():
    output = subprocess.check_output([ROOT / "scripts/cluster"], text=True, timeout=150)
    assert "public.posts:42" in output
    assert output.count("Post 42    from its") == output.count("Edited     from its") == 5
