"""How the change feed reaches Redis and web services, and what it does when it cannot."""

import hashlib
import hmac
import os
import signal
import time

import pytest
from feed import Redis, Subscriber, WebService, make_certificate
from harness import Cluster, free_port, wait_until

TABLES = """
    CREATE TABLE t (id int PRIMARY KEY);
    CREATE TABLE "t*" (id int PRIMARY KEY);
    SELECT hotcache.watch('t'), hotcache.watch('"t*"');
    CREATE ROLE plain LOGIN;
    CREATE ROLE monitor LOGIN IN ROLE pg_monitor;
"""

OFF = dict.fromkeys(["url", "secret", "delete", "ca_file", "timeout"])


@pytest.fixture(scope="module")
def server():
    with Cluster() as cluster:
        cluster.psql(TABLES)
        yield cluster


@pytest.fixture
def point(server):
    """Restarts the server with these feed settings, and gives a session."""

    def restart(**settings):
        server.restart({f"hotcache.feed_{k}": v for k, v in {**OFF, **settings}.items()})
        return server.connect()

    yield restart
    server.restart({"hotcache.feed_url": None})
    server.psql('TRUNCATE t, "t*"')


def error_of(session, pattern):
    query = "SELECT CASE WHEN feed_error ~ %s THEN feed_error END FROM hotcache.stats"
    return session.wait_until(query, pattern)


def assert_delivers(session, inbox, key=1):
    assert inbox.news() == ["*"]
    session.run("INSERT INTO t VALUES (%s)", key)
    assert inbox.news() == [f"public.t:{key}"]
    session.wait_until("SELECT feed_error IS NULL AND feed_lag = '0' FROM hotcache.stats")


def test_off_by_default(server):
    columns = "feed_pid, feed_messages, feed_lag, feed_errors, feed_error"
    assert server.connect().text(f"SELECT {columns} FROM hotcache.stats") == "NULL|0|NULL|0|NULL"


def test_post_is_signed(point):
    with WebService() as service:
        session = point(url=service.url + "/hook?token=a", secret="key")
        assert_delivers(session, service)
        path, headers, body = service.requests[-1]
        digest = hmac.new(b"key", body, hashlib.sha256).hexdigest()
        assert headers["X-Hotcache-Signature"] == f"sha256={digest}"
        assert (path, headers["Content-Type"]) == ("/hook?token=a", "application/json")
        assert body == b'{"seq":2,"keys":["public.t:1"],"flush":[]}'
        assert session.text("SELECT feed_messages, feed_errors FROM hotcache.stats") == "2|0"


@pytest.mark.parametrize("status", [503, 307])
def test_refused_post_is_retried_ever_more_slowly_as_a_flush(point, status):
    with WebService() as service:
        session = point(url=service.url)
        assert_delivers(session, service)
        service.status = status
        began = time.monotonic()
        for key in range(100, 150):
            session.run("INSERT INTO t VALUES (%s)", key)
        session.wait_until("SELECT feed_errors >= 4 AND feed_lag > '0' FROM hotcache.stats")
        assert time.monotonic() - began > 0.05 + 0.1 + 0.2
        error_of(session, f"status {status}")
        service.status = 200
        assert_delivers(session, service, 2)
        assert {path for path, _, _ in service.requests} == {"/"}


def test_service_that_hangs(point, server):
    with WebService() as service:
        service.open.clear()
        error_of(point(url=service.url, timeout="100ms"), "Timeout")
        point(url=service.url + "/patient", timeout="1h")
        wait_until(lambda: service.requests[-1][0] == "/patient")
        server.run("pg_ctl", "stop", "--timeout=20")


def test_https_checks_the_certificate(point, server):
    certificate = make_certificate()
    with WebService(certificate) as service:
        session = point(url=service.url)
        error_of(session, "certificate")
        assert not service.requests
        server.configure({"hotcache.feed_ca_file": certificate[0]})
        server.reload()
        assert_delivers(session, service)


def test_rediss_checks_the_certificate(point):
    (certificate, key), port = make_certificate(), free_port()
    files = ["--tls-cert-file", certificate, "--tls-key-file", key]
    with Redis("--tls-port", port, "--tls-auth-clients", "no", *files) as redis:
        inbox = Subscriber(redis)
        error_of(point(url=f"rediss://127.0.0.1:{port}"), "certificate")
        error_of(point(url=f"rediss://localhost:{port}", ca_file=certificate), "certificate")
        session = point(url=f"rediss://127.0.0.1:{port}", ca_file=certificate)
        assert_delivers(session, inbox)
        session.run("INSERT INTO t SELECT generate_series(1000, 1999)")
        assert len(inbox.news()) == 1000


@pytest.mark.parametrize("login", [":p%40ss", "p%40ss", "feeder:w%20ord"])
def test_redis_login(point, login):
    with Redis(password="p@ss") as redis:
        redis.client.execute_command(*"ACL SETUSER feeder on &* +publish".split(), ">w ord")
        inbox = Subscriber(redis)
        assert_delivers(point(url=redis.url.replace("//", f"//{login}@")), inbox)


def test_lost_redis_connection_is_noticed_while_idle(point):
    with Redis() as redis:
        inbox = Subscriber(redis)
        session = point(url=redis.url)
        assert_delivers(session, inbox)
        redis.client.client_kill_filter(_type="normal", skipme=True)
        assert_delivers(session, inbox, 2)
        assert session.value("SELECT feed_errors FROM hotcache.stats") == 1


def test_redis_that_hangs(point):
    with Redis() as redis:
        inbox = Subscriber(redis)
        session = point(url=redis.url, timeout="300ms")
        assert_delivers(session, inbox)
        os.kill(redis.process.pid, signal.SIGSTOP)
        session.run("INSERT INTO t VALUES (2)")
        error_of(session, "Timeout")
        os.kill(redis.process.pid, signal.SIGCONT)
        inbox.until("*")


def test_delete_removes_only_the_matching_keys(point):
    others = {"public.t", "public.tx:1", "session:1"}
    with Redis() as redis:
        inbox, client = Subscriber(redis), redis.client
        client.execute_command("SELECT", 3)
        client.mset(dict.fromkeys([*others, *(f"public.t:{i}" for i in range(3000))], "old"))
        session = point(url=redis.url + "/3", delete="on")

        def left_after(statement):
            client.mset(dict.fromkeys(["public.t:1", "public.t:2", 'public."t*":1'], "old"))
            session.run(statement)
            inbox.next()
            assert others <= set(client.keys())
            return set(client.keys()) - others

        assert inbox.news() == ["*"]
        assert set(client.keys()) == others
        assert left_after("INSERT INTO t VALUES (1)") == {"public.t:2", 'public."t*":1'}
        assert left_after('TRUNCATE "t*"') == {"public.t:1", "public.t:2"}
        assert left_after("ALTER TABLE t RENAME TO u") == set()
        session.run("ALTER TABLE u RENAME TO t")


def test_secrets_stay_out_of_logs_and_views(point, server):
    with Redis("--rename-command", "AUTH", "") as redis:
        url = redis.url.replace("//", "//user:hunter2@")
        session = point(url=url, secret="hunter2")
        assert error_of(session, "AUTH") == "Redis answered AUTH with ERR"
    server.configure({"hotcache.feed_url": url + "/1", "hotcache.feed_secret": "hunter22"})
    server.reload()
    assert session.value("SHOW hotcache.feed_url") == redis.url
    everything = """SELECT current_setting('hotcache.feed_url'), s.*, p.*, a.*,
        current_setting('hotcache.feed_secret')
        FROM hotcache.stats s, pg_settings p, pg_stat_activity a WHERE name ~ 'hotcache'"""
    assert "hunter" not in server.connect(user="monitor").text(everything)
    for name in "url", "secret":
        server.connect(user="plain").fails(f"SHOW hotcache.feed_{name}", "42501")
    assert "could not announce" in server.log() and "hunter" not in server.log()


def test_bad_url(point, server):
    session = point(url="ftp://:hunter2@127.0.0.1")
    error_of(session, "does not start with redis://")
    assert "hunter" not in server.log()
    for url in "nonsense", "redis://127.0.0.1:port", "redis://127.0.0.1/one", "http://":
        error = session.fails(f"ALTER SYSTEM SET hotcache.feed_url = '{url}'", "22023", "the URL")
        assert url not in error.diag.message_primary.replace("http:// or", "")
