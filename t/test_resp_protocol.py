"""The Redis port's protocol, small commands and limits."""

import os
import subprocess
import time

import pytest

from harness import ROOT, wait_until
from resp import Client, Error, encode, port_settings, prepare, workers

SETTINGS = port_settings(max_reply="1MB")


@pytest.fixture(scope="module")
def server(cluster):
    return prepare(cluster)


@pytest.fixture
def client(server):
    return Client(server)


def memory_kb(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("RssAnon"))


def test_small_commands(client):
    assert client("PING") == "PONG"
    assert client("ping", "é") == "é"
    assert client("ECHO", "a\r\nb") == "a\r\nb"
    assert client("SELECT", 0) == "OK"
    assert client("SELECT", 1) == "ERR DB index is out of range"
    assert "\r\nloading:0\r\n" in client("INFO")
    assert client("CONFIG", "GET", "appendonly") == ["appendonly", "no"]
    assert client("CONFIG", "GET", "requirepass") == []
    assert client("CONFIG", "SET", "a", "b").startswith("ERR unknown subcommand")
    assert client("QUIT") == "OK"
    assert client.is_closed()


def test_command(client):
    assert len(client("COMMAND")) == client("COMMAND", "COUNT")
    mget, missing = client("COMMAND", "INFO", "MGET", "nope")
    assert (mget[:6], missing) == (["mget", -2, ["readonly"], 1, -1, 1], None)
    assert client("COMMAND", "DOCS") == []


def test_client(server, client):
    assert client("CLIENT", "ID") != Client(server)("CLIENT", "ID")
    assert client("CLIENT", "GETNAME") is None
    assert client("CLIENT", "SETNAME", "web-1") == "OK"
    assert client("CLIENT", "SETNAME", "web 2").startswith("ERR a client name")
    assert client("CLIENT", "SETNAME", "x" * 256).startswith("ERR a client name")
    assert client("CLIENT", "GETNAME") == "web-1"
    assert " name=web-1 " in client("CLIENT", "INFO")
    assert client("CLIENT", "SETINFO", "LIB-NAME", "test") == "OK"
    assert client("CLIENT", "KILL").startswith("ERR unknown subcommand")


def test_hello_switches_protocol_and_reset_undoes_it(client):
    assert client("HELLO", 4).startswith("NOPROTO")
    assert client("HELLO", 3, "AUTH", "app") == "ERR syntax error"
    assert client("HELLO", 3, "SETNAME", "n")["proto"] == 3
    client.send("GET", "blogs:0")
    assert client.file.readline() == b"_\r\n"
    assert client("RESET") == "RESET"
    assert client("PING").startswith("NOAUTH")
    assert client("AUTH", "app", "secret") == "OK"
    client.send("CLIENT", "GETNAME")
    assert client.file.readline() == b"$-1\r\n"


def test_errors_leave_the_connection_usable(client):
    assert client("SET", "blogs:1", "x").startswith("READONLY")
    assert "SQL" in client("del", "blogs:1")
    assert client("GET") == "ERR wrong number of arguments for 'get' command"
    assert client(b"a\r\n+OK\xff") == "ERR unknown command 'a  +OK?'"
    assert client("PING") == "PONG"


def test_inline_and_empty_requests(client):
    client.socket.sendall(b"\r\n*0\r\n  echo \thi\nGET blogs:1\r\n")
    assert client.read() == "hi"
    assert client.read() == client("GET", "blogs:1")


def test_requests_in_single_bytes(client):
    for byte in encode("MGET", "blogs:1", "blogs:0") + encode("PING"):
        client.socket.sendall(bytes([byte]))
        time.sleep(0.002)
    assert [row is None for row in client.read()] == [False, True]
    assert client.read() == "PONG"


@pytest.mark.parametrize(
    "role, request_bytes, error",
    [
        (None, b"*11\r\n", "too many arguments"),
        (None, b"*1\r\n$5000\r\n", "too long"),
        (None, b"x" * 4096, "too long"),
        ("app", b"*100002\r\n", "too many arguments"),
        ("app", b"*1\r\n$16777216\r\n", "too long"),
        ("app", b"*1\r\n$99999999999999999999\r\n", "invalid length"),
        ("app", b"*-1\r\n", "invalid length"),
        ("app", b"*1\r\n:1\r\n", "expected '$'"),
        ("app", b"*1\r\n$1\r\nab\r\n", "longer than its length"),
    ],
    ids=range(9),
)
def test_bad_request_closes(server, role, request_bytes, error):
    client = Client(server, role)
    client.socket.sendall(request_bytes)
    reply = client.read()
    assert reply.startswith("ERR Protocol error") and error in reply
    assert client.is_closed()


def test_large_request_may_follow_login_at_once(server):
    replies = Client(server, None).pipeline([("AUTH", "app", "secret"), ("ECHO", "x" * 100_000)])
    assert replies == ["OK", "x" * 100_000]


def test_most_arguments(client):
    assert client("EXISTS", *(f"blogs:{i}" for i in range(100_000))) == 1000


def test_reply_limit(client):
    for _ in range(2):
        assert "hotcache.resp_max_reply" in client("MGET", *["blogs:1"] * 20_000)
        assert client("GET", "blogs:1")


def test_client_that_does_not_read_takes_bounded_memory(server, client):
    (listener,) = workers(server, "listener")
    server.psql("INSERT INTO blogs VALUES (-1, repeat('x', 100000))")
    row = client("GET", "blogs:-1")
    before = memory_kb(listener)
    client.socket.sendall(encode("GET", "blogs:-1") * 2000)
    time.sleep(0.5)
    assert Client(server)("PING") == "PONG"
    assert memory_kb(listener) - before < 20_000
    assert all(client.read() == row for _ in range(2000))


def test_connections_come_and_go(server, client):
    (listener,) = workers(server, "listener")
    files = len(os.listdir(f"/proc/{listener}/fd"))
    for _ in range(3):
        crowd = [Client(server, None) for _ in range(300)]
        assert all(member("PING").startswith("NOAUTH") for member in crowd)
        for member in crowd:
            member.close()
    assert client("PING") == "PONG"
    wait_until(lambda: len(os.listdir(f"/proc/{listener}/fd")) <= files)


def test_client_limit_and_timeouts(new_cluster):
    server = prepare(new_cluster(port_settings(max_clients=3, idle_timeout="8s")), "")
    stranger, idle, busy = Client(server, None), Client(server), Client(server)
    assert Client(server, None).read() == Error("ERR max number of clients reached")
    while stranger.is_waiting():
        assert busy("PING") == "PONG"
    assert stranger.is_closed() and idle.is_closed()
    assert Client(server)("PING") == "PONG"


def test_failed_logins_give_no_more_time(server):
    stranger = Client(server, None)
    stranger.socket.sendall(encode("AUTH", "app", "wrong") * 14)
    with pytest.raises(ConnectionResetError):
        for _ in range(14):
            assert stranger.read().startswith("WRONGPASS")


def test_fuzzer():
    command = [ROOT / "scripts/fuzz", "-seed=1", "-runs=100000"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "Done 100000 runs" in result.stderr, result.stderr[-3000:]
