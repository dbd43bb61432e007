"""A server with the Redis port open, and a client that shows replies as they are on the wire."""

from __future__ import annotations

import os
import select
import signal
import socket
import ssl
from contextlib import contextmanager
from typing import Any, Iterator, Optional

from harness import Cluster, free_port, wait_until

ROLES = """
    CREATE ROLE app LOGIN PASSWORD 'secret';
    CREATE ROLE other LOGIN PASSWORD 'secret';
    ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO app, other;
"""

BLOG = """
    CREATE TABLE blogs (id bigint PRIMARY KEY, title text, author int, posted timestamptz);
    INSERT INTO blogs
    SELECT i, 'Post ' || i, i % 5, '2020-01-01Z'::timestamptz + i * interval '1 h'
    FROM generate_series(1, 1000) i;
    CREATE INDEX blogs_newest ON blogs (posted DESC);
    CREATE INDEX blogs_by_author ON blogs (author, posted DESC);
    SELECT hotcache.watch('blogs');
"""


def port_settings(**more: object) -> dict[str, object]:
    """Settings that open a free port. The names of further ones lack "hotcache.resp_"."""
    chosen = {"port": free_port(), "roles": "app, other", **more}
    return {
        "max_worker_processes": 16,
        "autovacuum": "off",
        **{f"hotcache.resp_{k}": v for k, v in chosen.items()},
    }


def port_of(cluster: Cluster) -> int:
    return int(str(cluster.settings["hotcache.resp_port"]))


def wait_for_port(cluster: Cluster) -> None:
    def is_open() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port_of(cluster))) == 0

    wait_until(is_open, "the Redis port to open")


def prepare(cluster: Cluster, schema: str = BLOG) -> Cluster:
    cluster.psql(ROLES + schema)
    wait_for_port(cluster)
    return cluster


def workers(cluster: Cluster, job: str) -> list[int]:
    query = f"SELECT pid FROM pg_stat_activity WHERE backend_type = 'hotcache resp {job}'"
    return [int(pid) for pid in cluster.psql(query).split()]


def encode(*words: object) -> bytes:
    parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(p), p) for p in parts)


class Error(str):
    """An error reply."""


class Push(list[Any]):
    """A RESP3 message that answers no request."""


class Client:
    """Logs in unless the role is None."""

    def __init__(
        self,
        cluster: Cluster,
        role: Optional[str] = "app",
        protocol: int = 2,
        tls: Optional[ssl.SSLContext] = None,
    ) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port_of(cluster)), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.file = self.socket.makefile("rb")
        if role:
            greeting = self("HELLO", protocol, "AUTH", role, "secret")
            assert not isinstance(greeting, Error), greeting

    def __call__(self, *words: object) -> Any:
        self.send(*words)
        return self.read()

    def send(self, *words: object) -> None:
        self.socket.sendall(encode(*words))

    def pipeline(self, commands: list[tuple[object, ...]]) -> list[Any]:
        self.socket.sendall(b"".join(encode(*command) for command in commands))
        return [self.read() for _ in commands]

    def read(self) -> Any:
        line = self.file.readline()
        if not line:
            raise ConnectionResetError("the server closed the connection")
        assert line.endswith(b"\r\n"), line
        mark, rest = chr(line[0]), line[1:-2].decode()
        if mark in "+-":
            return Error(rest) if mark == "-" else rest
        if mark == "_" or (mark in "$*" and rest == "-1"):
            return None
        if mark == "$":
            return self.file.read(int(rest) + 2)[:-2].decode()
        if mark == "%":
            return dict((self.read(), self.read()) for _ in range(int(rest)))
        if mark in "*>":
            items = [self.read() for _ in range(int(rest))]
            return Push(items) if mark == ">" else items
        assert mark == ":", line
        return int(rest)

    def is_closed(self) -> bool:
        """Wait for the server to close the connection, or to send something."""
        try:
            return self.file.read(1) == b""
        except ConnectionResetError:
            return True

    def is_waiting(self, seconds: float = 0.2) -> bool:
        """Does nothing arrive for this long? Everything earlier must have been read."""
        return not select.select([self.socket], [], [], seconds)[0]

    def close(self) -> None:
        self.file.close()
        self.socket.close()


@contextmanager
def without_readers(cluster: Cluster) -> Iterator[None]:
    """Freeze the readers, so that only hits are answered. Needs resp_readers = 1."""
    readers = workers(cluster, "reader")
    for pid in readers:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in readers:
            os.kill(pid, signal.SIGCONT)
