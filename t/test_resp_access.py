"""Logins, privileges, row security and TLS on the Redis port."""

import ssl
import time

import pytest

from harness import wait_until
from resp import BLOG, Client, port_settings, prepare, wait_for_port

NAMES = "app, other, old, unset, expired, nologin, default, leaver"
SETTINGS = port_settings(roles=NAMES, readers=1)

MORE_ROLES = """
    CREATE ROLE unlisted LOGIN SUPERUSER PASSWORD 'secret';
    CREATE ROLE unset LOGIN;
    CREATE ROLE expired LOGIN PASSWORD 'secret' VALID UNTIL '2001-01-01';
    CREATE ROLE nologin PASSWORD 'secret';
    CREATE ROLE "default" LOGIN PASSWORD 'sécret';
    SET password_encryption = md5;
    CREATE ROLE old LOGIN PASSWORD 'secret';
"""


@pytest.fixture(scope="module")
def server(cluster):
    return prepare(cluster, BLOG + MORE_ROLES)


def test_login(server):
    client = Client(server, None)
    for words in [("GET", "blogs:1"), ("PING",), ("INFO",), ("HELLO", 3), ("SET", "a", "b")]:
        assert client(*words).startswith("NOAUTH")
    assert client("AUTH", "old", "secret") == "OK"
    assert client("GET", "blogs:1").startswith("NOPERM")
    assert client("AUTH", "sécret") == "OK"
    assert client("AUTH", "app", "secret") == "OK"
    assert client("EXISTS", "blogs:1") == 1


def test_failed_logins_are_slow_and_logged_and_stall_nobody(server):
    stored = server.psql("SELECT rolpassword FROM pg_authid WHERE rolname = 'old'").strip()
    attempts = [
        ("app", "wrong-password", "does not match"),
        ("app", "secret\0", "zero byte"),
        ("old", stored, "does not match"),
        ("unlisted", "secret", "not in"),
        ("unset", "", "no password"),
        ("expired", "secret", "expired"),
        ("nologin", "secret", "not permitted"),
        ("nobody", "secret", "does not exist"),
        ("app\nforged", "secret", "does not exist"),
    ]
    started = time.monotonic()
    clients = [Client(server, None) for _ in attempts]
    for client, (role, password, _) in zip(clients, attempts):
        client.send("AUTH", role, password)
        client.send("GET", "blogs:1")
    assert Client(server)("EXISTS", "blogs:2") == 1
    for client in clients:
        assert client.read().startswith("WRONGPASS")
        assert time.monotonic() - started >= 1
        assert client.read().startswith("NOAUTH")

    log = server.log()
    assert 'login failed for role "nobody" from 127.0.0.1:' in log
    assert all(reason in log for _, _, reason in attempts)
    assert "wrong-password" not in log and "forged" not in log


@pytest.mark.parametrize(
    "revoke, grant",
    [
        ("REVOKE SELECT ON blogs FROM app", "GRANT SELECT ON blogs TO app"),
        ("REVOKE USAGE ON SCHEMA public FROM PUBLIC", "GRANT USAGE ON SCHEMA public TO PUBLIC"),
        (
            "REVOKE SELECT ON blogs FROM app; GRANT SELECT (id) ON blogs TO app",
            "GRANT SELECT ON blogs TO app",
        ),
    ],
)
def test_revoke_applies_at_once(server, revoke, grant):
    client = Client(server)
    reads = [("GET", "public.blogs:1"), ("HC.PAGE", "public.blogs", "public.blogs_newest", 1, 2)]
    replies = client.pipeline(reads * 2)
    server.psql(revoke)
    refusals = client.pipeline(reads * 2)
    server.psql(grant)
    assert all(reply.startswith("NOPERM") for reply in refusals)
    assert client.pipeline(reads * 2) == replies


@pytest.mark.parametrize(
    "change",
    [
        "DROP ROLE leaver",
        "ALTER ROLE leaver NOLOGIN",
        "ALTER ROLE leaver RENAME TO renamed",
        "REVOKE CONNECT ON DATABASE postgres FROM PUBLIC",
        "REVOKE app FROM leaver",
    ],
)
def test_role_loses_access(server, change):
    server.psql(
        "DROP ROLE IF EXISTS leaver; CREATE ROLE leaver LOGIN PASSWORD 'secret' IN ROLE app"
    )
    client = Client(server, "leaver")
    assert [client("EXISTS", "blogs:1") for _ in range(2)] == [1, 1]
    server.psql(change)
    reply = client("EXISTS", "blogs:1")
    server.psql("GRANT CONNECT ON DATABASE postgres TO PUBLIC")
    assert reply.startswith("NOPERM")


def test_role_is_taken_off_the_list(server):
    client = Client(server, "other")
    server.configure({"hotcache.resp_roles": "app"})
    server.reload()
    wait_until(lambda: client("PING").startswith("NOPERM"))
    assert client.is_closed()
    server.configure({"hotcache.resp_roles": NAMES})
    server.reload()


def test_row_security(server):
    server.psql(
        """
        CREATE TABLE notes (id int PRIMARY KEY, owner name);
        INSERT INTO notes VALUES (1, 'app'), (2, 'other');
        SELECT hotcache.watch('notes');
        """
    )
    app, other = Client(server), Client(server, "other")
    assert [app("EXISTS", "notes:1", "notes:2") for _ in range(2)] == [2, 2]
    server.psql(
        """
        ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON notes USING (owner = current_user AND owner = session_user);
        SELECT hotcache.get_many_json('notes', ARRAY[1, 2]);
        """
    )
    for _ in range(2):
        assert app("MGET", "notes:1", "notes:2") == ['{"id":1,"owner":"app"}', None]
        assert other("MGET", "notes:1", "notes:2") == [None, '{"id":2,"owner":"other"}']
        assert app("HC.TOTAL", "notes_pkey") == 1


@pytest.mark.parametrize(
    "statement, outcome",
    [
        ("RESET SESSION AUTHORIZATION", "42501"),
        ("SET ROLE postgres", "42501"),
        ("CREATE TEMP TABLE blogs (id int)", "25006"),
        ("PREPARE p AS SELECT 1", "42501"),
        ("SET search_path = nowhere", "{"),
        ("SELECT pg_advisory_lock(1)", "{"),
    ],
)
def test_policy_cannot_escape_or_leave_anything(server, statement, outcome):
    server.psql(
        f"""
        DROP TABLE IF EXISTS guarded;
        CREATE OR REPLACE FUNCTION run() RETURNS bool LANGUAGE plpgsql
            AS $$ BEGIN EXECUTE '{statement}'; RETURN true; END $$;
        CREATE TABLE guarded (id int PRIMARY KEY);
        INSERT INTO guarded VALUES (1);
        ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
        CREATE POLICY runs ON guarded USING (run());
        SELECT hotcache.flush('blogs');
        """
    )
    client = Client(server)
    assert outcome in client("GET", "guarded:1")
    assert client("EXISTS", "blogs:1") == 1
    assert server.psql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == "0\n"


def make_certificate(server):
    """Give the server a new certificate, and return a context that trusts only that."""
    server.run(
        *"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost".split(),
        *"-addext subjectAltName=DNS:localhost".split(),
        *"-keyout data/server.key -out data/server.crt".split(),
    )
    return ssl.create_default_context(cafile=server.data / "server.crt")


def can_connect(server, context):
    try:
        return Client(server, tls=context)("PING") == "PONG"
    except OSError:
        return False


def test_tls(new_cluster):
    server = prepare(new_cluster(port_settings()))
    context = make_certificate(server)
    assert not can_connect(server, context)

    server.restart({"ssl": "on"})
    wait_for_port(server)
    client = Client(server, tls=context)
    assert "tls=1" in client("CLIENT", "INFO")
    commands = [("GET", f"blogs:{i % 1000}") for i in range(30_000)] + [("ECHO", "x" * 10**6)]
    assert client.pipeline(commands) == Client(server).pipeline(commands)

    server.configure({"hotcache.resp_require_tls": "on"})
    renewed = make_certificate(server)
    server.reload()
    wait_until(lambda: can_connect(server, renewed))
    assert client("PING") == "PONG"
    plain = Client(server, None)
    assert plain("AUTH", "app", "secret").startswith("DENIED")
    assert plain.is_closed()

    server.write("data/server.crt", "damaged")
    server.reload()
    wait_until(lambda: server.log().count("could not load server certificate") == 2)
    assert can_connect(server, renewed)


def test_other_addresses_need_tls(new_cluster):
    server = new_cluster(port_settings(listen_addresses="192.0.2.1"))
    wait_until(lambda: "hotcache needs TLS to listen on 192.0.2.1" in server.log())
