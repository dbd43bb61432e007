"""The command line of bench/run."""

import argparse
import fcntl
import os
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from shutil import which
from typing import TextIO

import psycopg
import redis  # type: ignore[import]
from harness import ROOT, free_port
from lines import GROUPS

from . import report, results
from .measure import Pace, Trial
from .model import BenchError, Line
from .servers import READER, Servers, is_installed

FULL = Pace(seconds=1, rounds=5, bulk_rounds=5)
SHORT = Pace(seconds=0.15, rounds=5, bulk_rounds=1)
DEFAULT_GROUPS = ["rows", "lists", "writes"]


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description="Measure hotcache beside its peers.")
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        default=DEFAULT_GROUPS,
        metavar="NAME",
        help=f"a group ({', '.join(GROUPS)}), a line, or a pattern such as 'uuid_key.*' or '*';"
        f" default: {' '.join(DEFAULT_GROUPS)}",
    )
    add("-l", "--list", action="store_true", help="print the lines' statements, and run nothing")
    add("-s", "--short", action="store_true", help="short rounds: 2 to 3 seconds a line")
    add("-k", "--keep", action="store_true", help="leave the server running")
    add("--stop", action="store_true", help="stop a server that was left running")
    add("--perf", action="store_true", help="profile hotcache's side of each line")
    add("--perf-peer", action="store_true", help="profile the peer's side of each line")
    add(
        "--set",
        type=setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a setting of the server",
    )
    add(
        "--folder",
        type=Path,
        default=ROOT / "build/bench",
        help="where data, profiles and results.json are kept; default: build/bench",
    )
    return parser.parse_intermixed_args()


def choose_lines(names: Sequence[str]) -> list[Line]:
    every_line = [line for lines in GROUPS.values() for line in lines]
    chosen: dict[str, Line] = {}
    for name in names:
        matches = GROUPS.get(name) or [line for line in every_line if fnmatchcase(line.name, name)]
        if not matches:
            raise BenchError(f"there is no group or line \"{name}\": see bench/run --list '*'")
        chosen.update((line.name, line) for line in matches)
    return list(chosen.values())


def list_lines(lines: Sequence[Line]) -> None:
    for line in lines:
        print(line.name)
        for name, side in {**line.peers, results.HOTCACHE: line.hotcache}.items():
            for statement in side.statements:
                print(f"    {name}: {statement}")


def server_settings(lines: Sequence[Line], given: Sequence[tuple[str, str]]) -> dict[str, str]:
    if all(line.hotcache.server != "port" for line in lines):
        return dict(given)
    return {"hotcache.resp_port": str(free_port()), "hotcache.resp_roles": READER, **dict(given)}


def run_line(servers: Servers, line: Line, options: argparse.Namespace) -> None:
    pace = SHORT if options.short else FULL
    with Trial(servers, line) as trial:
        trial.prepare(pace)
        result = trial.measure(pace)
        report.print_result(line, result)
        results.save(servers.folder / "results.json", line.name, result)
        for side, wanted in (results.HOTCACHE, options.perf), (result["peer"], options.perf_peer):
            if wanted:
                path = servers.folder / f"{line.name}.{side.replace(' ', '_')}.perf"
                trial.profile(side, path)
                report.print_profile(path)


def run_lines(servers: Servers, lines: Sequence[Line], options: argparse.Namespace) -> bool:
    """Returns whether every line could be measured; a missed target is no failure."""
    for server in {side.server for line in lines for side in line.peers.values()}:
        if not is_installed(server):
            print(f"Leaving out {server}: there is no {server}-server on the PATH")
    cluster = servers.postgres
    report.print_heading()
    measured = True
    for line in lines:
        try:
            run_line(servers, line, options)
        except (BenchError, psycopg.Error, redis.RedisError) as error:
            print(f"{line.name} FAILED: {error}")
            measured = False
    if not measured:
        print(f"The server's log is {cluster.folder / 'server.log'}")
    if options.keep:
        print(f"The server is still running: psql '{cluster.conninfo()}'")
    return measured


def claim(folder: Path) -> TextIO:
    """Create the folder and lock it, until the file that is returned is closed."""
    os.umask(0o022)  # the server's user may differ from ours
    folder.mkdir(parents=True, exist_ok=True)
    lock = open(folder / "lock", "w")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise BenchError(f"another run is using {folder}") from None
    return lock


def main() -> bool:
    options = parse_arguments()
    lines = choose_lines(options.names)
    if options.list:
        list_lines(lines)
        return True
    if (options.perf or options.perf_peer) and not which("perf"):
        raise BenchError("there is no perf on the PATH: install linux-perf")
    folder = options.folder.resolve()
    servers = Servers(folder, server_settings(lines, options.set), options.keep)
    measured = True
    with claim(folder), servers:
        if options.stop:
            servers.stopped_cluster("postgres")
        else:
            measured = run_lines(servers, lines, options)
    return measured


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except BenchError as error:
        sys.exit(f"bench/run: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
