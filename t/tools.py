"""Installs, when they are missing, the programs that only a few tests need."""

import functools
import subprocess
from pathlib import Path

from harness import ROOT, Cluster


def shell_function(*words: str) -> None:
    script = 'source scripts/common.sh; "$@"'
    subprocess.run(["bash", "-c", script, "tools", *words], cwd=ROOT, check=True)


@functools.cache
def require(group: str) -> None:
    """Install a group of scripts/packages.txt."""
    shell_function("require", group)


@functools.cache
def npm_install(folder: Path) -> None:
    shell_function("npm_install", str(folder))


def java(source: Path, *arguments: str, stdin: str = "") -> str:
    """Run a source file with the JDBC driver at hand, and return its output."""
    require("java")
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/postgresql.jar"]
    return subprocess.check_output([*command, str(source), *arguments], input=stdin, text=True)


def jdbc_url(cluster: Cluster, database: str) -> str:
    """The cluster must listen on 127.0.0.1."""
    return f"jdbc:postgresql://127.0.0.1:{cluster.port}/{database}?user=postgres"
