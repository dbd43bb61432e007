"""Builds and starts what the lines need, on first use and on the servers' core."""

import os
import secrets
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from shutil import which

import redis  # type: ignore[import]
from harness import ROOT, Session, free_port, wait_until
from psycopg.conninfo import make_conninfo

from .model import BenchError, ServerName, Side
from .postgres import KeptCluster, read_sql

REDIS_PEERS = ("redis", "valkey")
READER = "reader"


def pg_config(option: str) -> str:
    return subprocess.check_output([os.environ["PG_CONFIG"], option], text=True).strip()


def is_installed(server: ServerName) -> bool:
    return server not in REDIS_PEERS or which(f"{server}-server") is not None


def speaks_resp(side: Side) -> bool:
    return side.server not in ("postgres", "bare")


class Servers(ExitStack):
    """Leaving the context stops them all, bar the main server if it is to be kept."""

    def __init__(self, folder: Path, settings: Mapping[str, str], keep: bool) -> None:
        super().__init__()
        self.folder = folder
        self.password = secrets.token_hex(16)
        self._settings = settings
        self._keep = keep
        self._redis_peers: dict[ServerName, tuple[int, int]] = {}
        self._cores = sorted(os.sched_getaffinity(0))
        if len(self._cores) < 2:
            raise BenchError("two cores are needed, one for the server and one for the client")
        self.client_core = self._cores[-1]

    @contextmanager
    def _on_server_core(self) -> Iterator[None]:
        """Processes started in this context inherit the core."""
        os.sched_setaffinity(0, self._cores[:1])
        try:
            yield
        finally:
            os.sched_setaffinity(0, self._cores)

    @cached_property
    def client_program(self) -> Path:
        makefile = os.path.relpath(ROOT / "bench/client/Makefile", self.folder)
        subprocess.run(["make", "-s", "-C", self.folder, "-f", makefile], check=True)
        return self.folder / "client"

    @cached_property
    def postgres(self) -> KeptCluster:
        cluster = self.stopped_cluster("postgres")
        install = [ROOT / "scripts/install", self.folder / "install"]
        cluster.bindir = Path(subprocess.check_output(install, text=True).strip())
        if not self._keep:
            self.callback(cluster.stop)
        settings = {
            "shared_preload_libraries": "hotcache",
            "hotcache.size": "512MB",
            "hotcache.warm_start": "off",
        }
        with self._on_server_core():
            cluster.start_loaded(
                [read_sql("blog.sql"), read_sql("wide.sql")], {**settings, **self._settings}
            )
        cluster.psql(
            f"""DROP EXTENSION IF EXISTS hotcache CASCADE;
            CREATE EXTENSION hotcache;
            DROP ROLE IF EXISTS {READER};
            CREATE ROLE {READER} LOGIN PASSWORD '{self.password}' IN ROLE pg_read_all_data;
            ALTER ROLE postgres PASSWORD '{self.password}';"""
        )
        return cluster

    @cached_property
    def bare(self) -> KeptCluster:
        cluster = self.stopped_cluster("bare")
        self.callback(cluster.stop)
        settings = {k: v for k, v in self._settings.items() if not k.startswith("hotcache.")}
        with self._on_server_core():
            cluster.start_loaded([r"\set posts 50000", read_sql("blog.sql")], settings)
        cluster.psql(f"ALTER ROLE postgres PASSWORD '{self.password}'")
        return cluster

    def stopped_cluster(self, name: str) -> KeptCluster:
        cluster = KeptCluster(self.folder / name, Path(pg_config("--bindir")))
        cluster.stop()
        return cluster

    def cluster(self, server: ServerName) -> KeptCluster:
        """The server's own cluster, or the main one if it is not PostgreSQL."""
        return self.bare if server == "bare" else self.postgres

    def admin(self, server: ServerName = "postgres") -> Session:
        return self._bare_admin if server == "bare" else self._admin

    @cached_property
    def _admin(self) -> Session:
        return self.enter_context(self.postgres.connect())

    @cached_property
    def _bare_admin(self) -> Session:
        return self.enter_context(self.bare.connect())

    def conninfo(self, side: Side, name: str = "untimed client") -> str:
        """Leaves out the password, which must not show in a command line."""
        return make_conninfo(
            host="127.0.0.1",
            port=self.cluster(side.server).port,
            user="postgres",
            dbname="postgres",
            application_name=name,
            options=" ".join(f"-c{key}={value}" for key, value in side.settings.items()),
        )

    def resp_port(self, server: ServerName) -> int:
        if server == "port":
            return int(self._settings["hotcache.resp_port"])
        return self._redis_peer(server)[1]

    def resp_client(self, server: ServerName) -> "redis.Redis[bytes]":
        return redis.Redis(
            "127.0.0.1", self.resp_port(server), username=READER, password=self.password
        )

    def _redis_peer(self, server: ServerName) -> tuple[int, int]:
        """Its process id and port."""
        if server not in self._redis_peers:
            port = free_port()
            with self._on_server_core():
                process = subprocess.Popen(
                    [f"{server}-server", "-"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    cwd=self.folder,
                    text=True,
                )
            self.enter_context(process)
            self.callback(process.terminate)
            assert process.stdin is not None
            with process.stdin as config:
                config.write(
                    f'bind 127.0.0.1\nport {port}\nsave ""\nlogfile {server}.log\n'
                    f"user default off\nuser {READER} on >{self.password} ~* +@all\n"
                )
            self._redis_peers[server] = process.pid, port
        return self._redis_peers[server]

    def wait_for_resp(self, server: ServerName) -> None:
        def answers() -> bool:
            try:
                with self.resp_client(server) as client:
                    return client.ping()
            except redis.ConnectionError:
                return False

        wait_until(answers, f'the server "{server}" to accept a Redis client', timeout=10)

    def pids(self, side: Side, client_name: str) -> list[int]:
        """The processes that do a side's work."""
        if side.server in REDIS_PEERS:
            return [self._redis_peer(side.server)[0]]
        condition, value = (
            ("starts_with(backend_type, %s)", "hotcache resp")
            if side.server == "port"
            else ("application_name = %s", client_name)
        )
        query = f"SELECT pid FROM pg_stat_activity WHERE {condition}"
        return [pid for (pid,) in self.admin(side.server).run(query, value)]
