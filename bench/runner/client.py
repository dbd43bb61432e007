"""Drives the load generator of bench/client, and reads the CPU time that it causes."""

import itertools
import os
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile

from .model import BenchError, Request, Round, Side
from .servers import READER, Servers, speaks_resp

UNLIMITED = 3600.0

client_numbers = itertools.count(1)


def cpu_nanoseconds(pids: Sequence[int]) -> int:
    threads = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads)


class Client(ExitStack):
    """Open connections to a side's server, ready to play the requests."""

    def __init__(
        self,
        servers: Servers,
        side: Side,
        requests: Sequence[Request],
        connections: int = 1,
        prepared: bool = True,
        rate: int = 0,
    ) -> None:
        super().__init__()
        name = f"client {next(client_numbers)}"
        if speaks_resp(side):
            target = ["resp", str(servers.resp_port(side.server))]
        else:
            target = ["prepared" if prepared else "unprepared", servers.conninfo(side, name)]
        with NamedTemporaryFile("w") as script:
            for request in requests:
                print(request.statement, *request.params, sep="\t", file=script)
            script.flush()
            self._spawn(servers, [*target, str(connections), str(rate), script.name], side)
        self.pids = servers.pids(side, name)
        self._cpu_at_start = 0
        if not self.pids:
            raise BenchError(f'found no process of the server "{side.server}" to measure')

    def _spawn(self, servers: Servers, arguments: Sequence[str], side: Side) -> None:
        password = servers.password
        self._process = subprocess.Popen(
            [str(servers.client_program), *arguments, *side.statements],
            env={
                **os.environ,
                "PGPASSWORD": password,
                "RESP_PASSWORD": password,
                "RESP_USER": READER,
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.enter_context(self._process)
        self.callback(self._process.terminate)
        self._read_line()
        os.sched_setaffinity(self._process.pid, [servers.client_core])

    def _read_line(self) -> str:
        assert self._process.stdout is not None
        if not (line := self._process.stdout.readline()):
            raise BenchError("the client stopped")
        return line

    def start(self, seconds: float, depth: int, once: bool = False) -> None:
        self._cpu_at_start = cpu_nanoseconds(self.pids)
        print("pass" if once else "run", seconds, depth, file=self._process.stdin, flush=True)

    def finish(self) -> Round:
        requests, seconds, p50, p99 = map(float, self._read_line().split())
        cpu = cpu_nanoseconds(self.pids) - self._cpu_at_start
        return Round(cpu / 1e3 / requests, requests / seconds, p50 * 1e6, p99 * 1e6)

    def play_once(self, depth: int) -> Round:
        self.start(UNLIMITED, depth, once=True)
        return self.finish()
