"""Scratch clusters and sessions for the tests in this folder.

A test file is an ordinary pytest module, t/test_NAME.py, which scripts/test runs under prove.
The fixtures are in conftest.py:

    SETTINGS = {"hotcache.size": "4MB"}     # optional, for the file's shared cluster
    FAULTS = True                           # optional: it runs the FAULTS=1 library
    SCHEMA = "CREATE TABLE ...; SELECT hotcache.watch('t')"     # optional, run in each new db

    def test_update(a, b):                  # sessions a, b and c share a new database, db
        a.run("UPDATE t SET v = %s", "new")
        assert b.cached("SELECT v FROM hotcache.get(NULL::t, 1)") == "new"

    def test_crash(new_cluster):            # clusters of its own, removed after the test
        primary = new_cluster({"hotcache.apply_delay": 500}, faults=True)
        standby = primary.standby()
        primary.crash()
        primary.start()

Outside pytest, use "with Cluster() as cluster". The extension is created in the database
postgres. A cluster listens only on its Unix socket unless listen_addresses is set.
"""

from __future__ import annotations

import atexit
import functools
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Optional, Sequence, TypeVar

import psycopg
from psycopg.pq import TransactionStatus

ROOT = Path(__file__).resolve().parent.parent

T = TypeVar("T")
Settings = Optional[Mapping[str, object]]

# Keyword arguments for subprocess that run a program as a user that servers accept.
SERVER_USER: dict[str, Any] = (
    {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}
)

DEFAULT_SETTINGS = {
    "shared_preload_libraries": "hotcache",
    "hotcache.size": "32MB",
    "hotcache.warm_start": "off",
    "shared_buffers": "32MB",
    "listen_addresses": "",
    "fsync": "off",
    "max_prepared_transactions": 10,
    "wal_keep_size": "128MB",
    "timezone": "UTC",
    "statement_timeout": "180s",
}

# Lines of the server log that fail a test, unless it sets Cluster.may_crash.
CRASH = re.compile(r"^.*(TRAP:|PANIC:|terminated by signal|Sanitizer|runtime error:).*$", re.M)
LEAK = re.compile(r"^.*WARNING: .*( leak|was not closed|still active|problem in alloc).*$", re.M)


def wait_until(condition: Callable[[], T], what: str = "a condition", timeout: float = 30) -> T:
    """Poll until the condition gives a true value, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return result


def is_running(pid: int) -> bool:
    try:
        return "(zombie)" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def scratch_folder() -> Path:
    """A new folder of the server's user, removed when the process exits."""
    folder = Path(tempfile.mkdtemp(prefix="hotcache."))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if SERVER_USER:
        shutil.chown(folder, SERVER_USER["user"], SERVER_USER["group"])
    return folder


@functools.cache
def installation(faults: bool = False, pg_config: Optional[str] = None) -> Path:
    """Build hotcache into a private copy of PostgreSQL, and return the folder of its programs."""
    env = {**os.environ, "FAULTS": "1" if faults else ""}
    if pg_config:
        env["PG_CONFIG"] = pg_config
    command = [ROOT / "scripts/install", scratch_folder()]
    return Path(subprocess.check_output(command, env=env, text=True).strip())


@dataclass
class Counts:
    hits: int = 0
    misses: int = 0
    bypasses: int = 0

    @property
    def hit_ratio(self) -> float:
        return self.hits / (self.hits + self.misses + self.bypasses)


class Session:
    """One connection in autocommit mode. Parameters are written %s, as psycopg has them."""

    def __init__(self, conninfo: str) -> None:
        self.connection = psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)
        self.pid = self.connection.info.backend_pid

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Disconnect, and wait for the backend to exit and hand in its counters."""
        if not self.connection.closed:
            if self.connection.info.transaction_status == TransactionStatus.ACTIVE:
                self.connection.cancel()
            self.connection.close()
            wait_until(lambda: not is_running(self.pid), "a backend to exit")

    def _execute(self, sql: str, params: Sequence[object]) -> psycopg.Cursor[Any]:
        cursor = self.connection.execute(sql.encode(), params or None)
        while cursor.nextset():
            pass
        return cursor

    def run(self, sql: str, *params: object) -> list[tuple[Any, ...]]:
        """Run one statement or several, and return the rows of the last."""
        cursor = self._execute(sql, params)
        return cursor.fetchall() if cursor.description else []

    def value(self, sql: str, *params: object) -> Any:
        """The one value of the one row, as a Python object."""
        ((value,),) = self.run(sql, *params)
        return value

    def text(self, sql: str, *params: object) -> str:
        """The result as the server prints it: "1|a;2|NULL" for two rows, "" for none."""
        result = self._execute(sql, params).pgresult
        assert result is not None
        cells = (
            (result.get_value(row, column) for column in range(result.nfields))
            for row in range(result.ntuples)
        )
        return ";".join("|".join("NULL" if c is None else c.decode() for c in r) for r in cells)

    def fails(self, sql: str, sqlstate: str, pattern: str = "") -> psycopg.Error:
        """Assert an error whose message, detail or hint matches the pattern."""
        try:
            self.run(sql)
        except psycopg.Error as error:
            assert error.sqlstate == sqlstate, f"{sql}: {error.sqlstate}: {error}"
            assert re.search(pattern, str(error)), f"{sql}: {error}"
            return error
        raise AssertionError(f"{sql}: succeeded, but should fail with {sqlstate}")

    def start(self, sql: str, *params: object) -> Future[str]:
        """Run text() in the background, for a statement that will block."""
        pool = ThreadPoolExecutor(1)
        future = pool.submit(self.text, sql, *params)
        pool.shutdown(wait=False)
        return future

    def wait_until(self, sql: str, *params: object, timeout: float = 30) -> Any:
        return wait_until(lambda: self.value(sql, *params), sql, timeout)

    def wait_until_blocked(self, other: Session) -> None:
        """Wait for another session to queue for a heavyweight lock."""
        self.wait_until("SELECT pg_blocking_pids(%s) <> '{}'", other.pid)

    def wait_until_alone(self) -> None:
        """Wait for the database's other backends to exit and hand in their counters."""
        here = "pg_stat_activity WHERE datname = current_database()"
        self.wait_until(f"SELECT count(*) = 1 FROM {here}")

    @contextmanager
    def counting(self) -> Iterator[Counts]:
        """Count the whole cluster's reads during a block; the result is set when it ends."""
        query = "SELECT hits, misses, bypasses FROM hotcache.stats"
        counts = Counts()
        (before,) = self.run(query)
        yield counts
        (after,) = self.run(query)
        counts.hits, counts.misses, counts.bypasses = (y - x for x, y in zip(before, after))

    def hit(self, sql: str, *params: object) -> str:
        """text(), asserting that it is served wholly from the cache at the first try."""
        with self.counting() as counts:
            result = self.text(sql, *params)
        assert counts.hits and not counts.misses and not counts.bypasses, f"{sql}: {counts}"
        return result

    def cached(self, sql: str, *params: object) -> str:
        """text(), asserting that a repeat gives the same and is served wholly from the cache."""
        first = self.text(sql, *params)
        repeat = self.hit(sql, *params)
        assert repeat == first, f"{sql}: gave {first[:500]}, then {repeat[:500]}"
        return first

    def bypassed(self, sql: str, *params: object) -> str:
        """text(), asserting that it neither uses nor fills the cache."""
        with self.counting() as counts:
            result = self.text(sql, *params)
        assert not counts.hits and not counts.misses, f"{sql}: {counts}"
        return result


class Cluster:
    """A running scratch server, whose superuser is postgres. A setting of None is left unset."""

    def __init__(
        self,
        settings: Settings = None,
        *,
        faults: bool = False,
        initdb: Sequence[str] = (),
        primary: Optional[Cluster] = None,
        pg_config: Optional[str] = None,
        bindir: Optional[Path] = None,
    ) -> None:
        self.bindir: Path = primary.bindir if primary else bindir or installation(faults, pg_config)
        self.folder = scratch_folder()
        self.data = self.folder / "data"
        self.port = free_port()
        self.may_crash = False
        self.sessions: list[Session] = []
        self.standbys: list[Cluster] = []
        self.settings: dict[str, object] = dict(primary.settings if primary else DEFAULT_SETTINGS)

        if primary:
            primary.run("pg_basebackup", "-D", self.data, "-R", "-N", "--checkpoint=fast")
        else:
            self.run("initdb", "-N", "-Atrust", "-Upostgres", "-EUTF8", "--no-locale", *initdb)
            with open(self.data / "postgresql.conf", "a") as conf:
                conf.write("include 'test.conf'\n")
        self.configure(
            {"port": self.port, "unix_socket_directories": self.folder, **(settings or {})}
        )
        atexit.register(self.stop, "immediate")
        self.start()
        if not primary:
            with self.connect() as session:
                session.run("CREATE EXTENSION hotcache")

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    @property
    def env(self) -> dict[str, str]:
        """The environment in which a client program reaches this cluster."""
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith("PG")},
            "PATH": f"{self.bindir}:{os.environ['PATH']}",
            "HOME": str(self.folder),
            "PGDATA": str(self.data),
            "PGHOST": str(self.folder),
            "PGPORT": str(self.port),
            "PGUSER": "postgres",
            "PGDATABASE": "postgres",
        }

    def spawn(self, *command: object, **options: Any) -> subprocess.Popen[str]:
        """Start a program as the server's user, in this cluster's folder and environment."""
        options = {"env": self.env, "cwd": self.folder, "text": True, **SERVER_USER, **options}
        return subprocess.Popen([str(word) for word in command], **options)

    def run(self, *command: object, stdin: str = "") -> str:
        """Run a program as spawn() does, assert that it succeeds, and return its output."""
        pipe = subprocess.PIPE
        process = self.spawn(*command, stdin=pipe, stdout=pipe, stderr=pipe)
        output, errors = process.communicate(stdin)
        assert process.returncode == 0, f"{command}:\n{output}{errors}\n{self.log()[-2000:]}"
        return output

    def psql(self, script: str, *options: str, database: str = "postgres") -> str:
        """Feed a script to psql, stopping at the first error."""
        return self.run("psql", "-XqAt", "-vON_ERROR_STOP=1", *options, database, stdin=script)

    def pgbench(
        self, database: str, scripts: Sequence[str], *options: str
    ) -> subprocess.Popen[str]:
        """Start pgbench on an even mix of the scripts; communicate() waits for its output."""
        files = [self.write(f"{uuid.uuid4().hex}.pgbench", script) for script in scripts]
        command = ["pgbench", "--no-vacuum", *(f"--file={file}" for file in files), *options]
        return self.spawn(*command, database, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def write(self, name: str, content: str) -> Path:
        """Write a file in the cluster's folder that only the server's user may read."""
        path = self.folder / name
        path.write_text(content)
        path.chmod(0o600)
        owner = self.folder.stat()
        os.chown(path, owner.st_uid, owner.st_gid)
        return path

    def configure(self, settings: Mapping[str, object]) -> None:
        """Change settings in the configuration file; reload() or restart() applies them."""
        self.settings.update(settings)
        quoted = {k: str(v).replace("'", "''") for k, v in self.settings.items() if v is not None}
        self.write("data/test.conf", "".join(f"{k} = '{v}'\n" for k, v in quoted.items()))

    def reload(self) -> None:
        """Reload the configuration, and wait until the postmaster has passed the signal on."""
        with self.connect() as session:
            before = session.value("SELECT pg_conf_load_time()")
            session.run("SELECT pg_reload_conf()")
            session.wait_until("SELECT pg_conf_load_time() > %s", before)

    @property
    def running(self) -> bool:
        return (self.data / "postmaster.pid").exists()

    def start(self) -> None:
        self.run("pg_ctl", "start", "-l", self.folder / "server.log")

    def stop(self, mode: str = "fast") -> None:
        if self.running:
            self.run("pg_ctl", "stop", "-m", mode)

    def restart(self, settings: Settings = None) -> None:
        self.stop()
        self.configure(settings or {})
        self.start()

    def crash(self) -> None:
        """Stop without a checkpoint, so that the next start() recovers from WAL."""
        self.stop("immediate")

    def conninfo(self, database: str = "postgres", user: str = "postgres") -> str:
        return f"host={self.folder} port={self.port} dbname={database} user={user}"

    def connect(self, database: str = "postgres", user: str = "postgres") -> Session:
        self.sessions.append(Session(self.conninfo(database, user)))
        return self.sessions[-1]

    def close_sessions(self) -> None:
        while self.sessions:
            self.sessions.pop().close()

    def create_database(self, name: str) -> str:
        """Create a database that has the extension, and return its name."""
        with self.connect() as session:
            session.run(f"CREATE DATABASE {name} STRATEGY file_copy")
        with self.connect(name) as session:
            session.run("CREATE EXTENSION hotcache")
        return name

    def standby(self, settings: Settings = None) -> Cluster:
        """A streaming standby with this cluster's settings, which is removed along with it."""
        self.standbys.append(Cluster(settings, primary=self))
        return self.standbys[-1]

    def wait_for_replay(self, standby: Cluster) -> None:
        """Wait until a standby has replayed every commit made so far on this primary."""
        with self.connect() as here, standby.connect() as there:
            flushed = here.value("SELECT pg_current_wal_flush_lsn()::text")
            there.wait_until("SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", flushed)

    def promote(self) -> None:
        self.run("pg_ctl", "promote")

    def log(self) -> str:
        path = self.folder / "server.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def destroy(self) -> None:
        """Stop and remove the cluster; fail if its log shows a crash or a leaked resource."""
        for standby in self.standbys:
            standby.destroy()
        self.stop("immediate")
        self.close_sessions()
        log = self.log()
        shutil.rmtree(self.folder, ignore_errors=True)
        patterns = [LEAK] if self.may_crash else [LEAK, CRASH]
        found = [match[0] for pattern in patterns for match in pattern.finditer(log)]
        assert not found, "the server log has:\n" + "\n".join(found[:20])
