"""The Redis port's listeners and readers: waiting, dying, restarting and sharing the port."""

import os
import signal

import pytest

from harness import free_port, is_running, wait_until
from resp import BLOG, Client, port_of, port_settings, prepare, wait_for_port, workers

SLOW = """
    CREATE TABLE locked (id int PRIMARY KEY);
    INSERT INTO locked VALUES (1);
    SELECT hotcache.watch('locked');
    CREATE TABLE slow (id int PRIMARY KEY);
    INSERT INTO slow VALUES (1);
    ALTER TABLE slow ENABLE ROW LEVEL SECURITY;
    CREATE POLICY sleeps ON slow USING (pg_sleep(1000) IS NULL);
"""
SLEEPER = "SELECT max(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"


@pytest.fixture
def start(new_cluster):
    return lambda **settings: prepare(new_cluster(port_settings(**settings)), BLOG + SLOW)


def stuck_client(server):
    """A client whose command sleeps in a reader, and that reader's process id."""
    client = Client(server)
    client.send("GET", "slow:1")
    with server.connect() as session:
        return client, session.wait_until(SLEEPER)


def test_off_by_default(new_cluster):
    assert workers(new_cluster(), "listener") == []


def test_locked_table_holds_up_only_its_own_misses(start):
    server = start(readers=2)
    free, waiting = Client(server), [Client(server) for _ in range(20)]
    sql = server.connect()
    sql.run("BEGIN; LOCK locked")
    for client in waiting:
        client.send("GET", "locked:1")
        client.send("PING")
    assert all(free("EXISTS", f"blogs:{i}") == 1 for i in [*range(1, 50)] * 2)
    assert Client(server)("PING") == "PONG"
    assert all(client.is_waiting(0.01) for client in waiting)

    waiting.pop().close()
    sql.run("ALTER TABLE locked ADD v int DEFAULT 2, ALTER id TYPE bigint; COMMIT")
    assert all((c.read(), c.read()) == ('{"id":1,"v":2}', "PONG") for c in waiting)


def test_slow_read_holds_up_nobody(start):
    server = start()
    client, reader = stuck_client(server)
    assert Client(server)("EXISTS", "blogs:1") == 1
    server.psql(f"SELECT pg_cancel_backend({reader})")
    assert "57014" in client.read()
    assert client("EXISTS", "blogs:2") == 1


def test_reload_while_the_listener_waits_for_the_catalog(new_cluster):
    # The alarm of the deadlock check would wake it too.
    server = prepare(new_cluster(port_settings() | {"deadlock_timeout": "1h"}))
    client, sql = Client(server), server.connect()
    (listener,) = workers(server, "listener")
    sql.run("ALTER ROLE app CONNECTION LIMIT 5")
    sql.run("BEGIN; LOCK pg_authid")
    client.send("PING")
    sql.wait_until("SELECT pg_blocking_pids(%s) <> '{}'", listener)
    server.configure({"hotcache.resp_roles": "other"})
    os.kill(listener, signal.SIGHUP)
    sql.run("COMMIT")
    assert client.read() == "PONG"
    wait_until(lambda: client("PING").startswith("NOPERM"), "the reload")


def test_wait_events(start):
    sql = start().connect()
    named = sql.connection.info.server_version >= 170000
    for job in ("listener", "reader"):
        sql.wait_until(
            "SELECT bool_or(wait_event = %s) FROM pg_stat_activity WHERE backend_type = %s",
            f"HotcacheResp{job.title()}" if named else "Extension",
            f"hotcache resp {job}",
        )


def test_read_timeout(start):
    server = start(read_timeout="300ms")
    client = Client(server)
    server.connect().run("BEGIN; LOCK locked")
    for key in ("slow:1", "locked:1"):
        assert all("resp_read_timeout" in reply for reply in client.pipeline([("GET", key)] * 3))
    wait_until(lambda: client("EXISTS", "blogs:1") == 1)


def test_terminated_workers_are_replaced(start):
    server = start(readers=1)
    client, reader = stuck_client(server)
    os.kill(reader, signal.SIGTERM)
    assert client.read().startswith("TRYAGAIN")
    assert client("EXISTS", "blogs:1") == 1

    client, reader = stuck_client(server)
    (listener,) = workers(server, "listener")
    os.kill(listener, signal.SIGTERM)
    assert client.is_closed()
    wait_until(lambda: not is_running(reader) and not is_running(listener))
    wait_for_port(server)
    assert Client(server)("EXISTS", "blogs:1") == 1


def test_killed_listener(start):
    server = start()
    server.may_crash = True
    client, _ = stuck_client(server)
    os.kill(workers(server, "listener")[0], signal.SIGKILL)
    assert client.is_closed()
    wait_until(lambda: server.log().count("serving the Redis protocol") == 2)
    assert Client(server)("EXISTS", "blogs:1") == 1


@pytest.mark.parametrize("mode", ["fast", "smart"])
def test_shutdown_with_clients(start, mode):
    server = start()
    clients = [Client(server), stuck_client(server)[0]]
    server.stop(mode)
    assert clients[0].is_closed()
    assert "database system is shut down" in server.log()
    assert "abnormal" not in server.log()


def test_several_listeners(start, new_cluster):
    server = start(workers=3, readers=1)
    wait_until(lambda: server.log().count("serving the Redis protocol") == 3)
    clients = [Client(server) for _ in range(40)]
    assert len({client("INFO").split("process_id:")[1].split()[0] for client in clients}) == 3
    assert len({client("CLIENT", "ID") for client in clients}) == 40
    assert "connected_clients:40\r\n" in clients[0]("INFO")
    for title in ("first", "second"):
        server.psql(f"UPDATE blogs SET title = '{title}' WHERE id = 1")
        assert all(title in client("GET", "blogs:1") for client in clients)

    rival = new_cluster(port_settings(port=port_of(server), workers=2))
    wait_until(lambda: "Address already in use" in rival.log())
    assert "serving the Redis protocol" not in rival.log()


def test_standby(start):
    primary = start()
    standby = primary.standby({"hotcache.resp_port": free_port()})
    wait_for_port(standby)
    client = Client(standby)
    for title in ("first", "second"):
        primary.psql(f"UPDATE blogs SET title = '{title}' WHERE id = 1")
        primary.wait_for_replay(standby)
        assert all(title in client("GET", "blogs:1") for _ in range(2))
    standby.promote()
    standby.psql("UPDATE blogs SET title = 'third' WHERE id = 1")
    assert "third" in client("GET", "blogs:1")
