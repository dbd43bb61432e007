"""A PostgreSQL server whose data outlives a run, so that the blog is loaded once."""

import hashlib
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness import ROOT, SERVER_USER, Cluster, free_port

from .model import BenchError

# Nothing runs but the measured backend, and a commit does not wait for the disk.
SETTINGS = {
    "shared_buffers": "2GB",
    "max_connections": 150,
    "work_mem": "64MB",
    "maintenance_work_mem": "256MB",
    "jit": "off",
    "max_parallel_workers_per_gather": 0,
    "autovacuum": "off",
    "fsync": "off",
    "synchronous_commit": "off",
    "checkpoint_timeout": "1d",
    "max_wal_size": "4GB",
    "timezone": "UTC",
    "listen_addresses": "127.0.0.1",
    "unix_socket_permissions": "0700",
}


def read_sql(name: str) -> str:
    return (ROOT / "bench" / name).read_text()


class KeptCluster(Cluster):
    """The tests' cluster, in a folder that stays.  It is created stopped."""

    def __init__(self, folder: Path, bindir: Path) -> None:
        self.bindir = bindir
        self.folder = folder
        self.data = folder / "data"
        self.port = free_port()
        self.sessions = []
        self.settings = {**SETTINGS, "port": self.port, "unix_socket_directories": folder}
        folder.mkdir(exist_ok=True)
        if SERVER_USER:
            shutil.chown(folder, SERVER_USER["user"], SERVER_USER["group"])
        if self.spawn("test", "-w", folder).wait() != 0:
            raise BenchError(f"the server's user cannot reach {folder}: choose another --folder")

    @property
    def running(self) -> bool:
        quiet = subprocess.DEVNULL
        return self.spawn("pg_ctl", "status", stdout=quiet, stderr=quiet).wait() == 0

    def start_loaded(self, scripts: Sequence[str], settings: Mapping[str, object]) -> None:
        """Start, from a new data directory if the scripts or the server's version changed."""
        version = self.run("postgres", "--version")
        digest = hashlib.sha256("".join([version, *scripts]).encode()).hexdigest()
        stamp = self.data / f"loaded-{digest}"
        if not stamp.exists():
            self._initdb()
        (self.folder / "server.log").unlink(missing_ok=True)
        self.configure(settings)
        self.start()
        if not stamp.exists():
            print(f"Loading the blog into {self.data}")
            self.psql("\n".join([*scripts, "CHECKPOINT;"]))
            self.write(f"data/{stamp.name}", "")
        self.psql(read_sql("copies.sql"))

    def _initdb(self) -> None:
        shutil.rmtree(self.data, ignore_errors=True)
        self.run("initdb", "-N", "-Upostgres", "-EUTF8", "--no-locale", "--auth-host=scram-sha-256")
        with open(self.data / "postgresql.conf", "a") as conf:
            conf.write("include 'test.conf'\n")
