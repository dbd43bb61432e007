"""The differential checker finds nothing wrong with hotcache, and would if there were."""

import json
import re
import subprocess
import sys

import pytest
from harness import ROOT
from resp import port_of, port_settings, wait_for_port

FAULTS = True
SETTINGS = {"hotcache.size": "4MB", "synchronous_commit": "off"}

READ_FUNCTIONS = {
    *("get", "get_json", "get_many", "get_many_json", "computed"),
    *("page", "page_json", "ids", "total", "query_page", "query_page_json"),
}

RULES = [
    "fence",
    "hit_horizon",
    "fill_horizon",
    "contested_replace",
    "own_writes",
    "ddl_flush",
    "prepared",
    "privileges",
    "savepoint",
    "new_list",
    "list_visibility",
]


def run_checker(conninfo, options, *more):
    command = [sys.executable, "-B", "-m", "checker", conninfo, *options.split(), *more]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def agreement(cluster, options, *more):
    """The summary of a run that must find nothing."""
    result = run_checker(cluster.conninfo(), options, *more)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


def test_reads_agree_with_select(new_cluster):
    summary = agreement(new_cluster(SETTINGS), "--seed 1 --seeds 8 --seconds 5")
    assert set(summary["reads"]) == READ_FUNCTIONS
    assert summary["primary"]["hit_ratio"] > 0.7
    assert summary["primary"]["evictions"] > 0
    assert summary["undecided"] < summary["scripts"] / 50


def test_reads_agree_while_commits_are_applied_late(cluster):
    summary = agreement(cluster, "--seed 101 --seeds 4 --seconds 4 --apply-delay 5000")
    assert summary["primary"]["hit_ratio"] > 0.5


def test_the_redis_port_agrees(new_cluster):
    settings = {**SETTINGS, **port_settings(roles="hotcache_checker_reader")}
    cluster = new_cluster(settings, faults=True)
    wait_for_port(cluster)
    options = f"--seed 201 --seeds 2 --seconds 4 --apply-delay 2000 --resp-port {port_of(cluster)}"
    assert set(agreement(cluster, options)["reads"]) >= {"GET", "MGET", "HC.PAGE", "HC.TOTAL"}


def test_a_standby_agrees(new_cluster):
    primary = new_cluster(SETTINGS)
    standby = primary.standby({"hot_standby_feedback": "on"})
    summary = agreement(primary, "--seed 301 --seeds 2 --seconds 4 --standby", standby.conninfo())
    assert summary["standby"]["hit_ratio"] > 0.3


@pytest.mark.parametrize("rule", RULES)
def test_a_removed_rule_is_caught(new_cluster, rule):
    cluster = new_cluster({**SETTINGS, "hotcache.fault": rule}, faults=True)
    result = run_checker(cluster.conninfo(), "--seed 1 --seeds 40 --seconds 3 --apply-delay 10000")
    assert result.returncode == 1, result.stdout + result.stderr
    assert re.match(r"seed \d+: (\w+ differs from SELECT|entries differ|the ledger)", result.stdout)
    assert re.search(r"--seed \d+ --seeds 1", result.stdout)


def test_a_seed_decides_the_schema():
    first, again, other = (run_checker("", f"--print-schema --seed {n}").stdout for n in (7, 7, 8))
    assert first == again != other


def test_an_unsuitable_server_is_refused(cluster):
    cluster.psql("CREATE DATABASE latin TEMPLATE template0 ENCODING LATIN1")
    result = run_checker(cluster.conninfo("latin"), "")
    assert result.returncode == 2
    assert "UTF8" in result.stderr
