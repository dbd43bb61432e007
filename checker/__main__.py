"""The command line: python3 -m checker --help."""

import argparse
import json
import secrets
import sys
from collections import Counter
from dataclasses import fields

import psycopg

from .session import Connection, Tally, connect
from .trial import Options, draw_plan, run_trial

FOUND_A_DIFFERENCE = 1
COULD_NOT_RUN = 2


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m checker",
        description="Compare hotcache with SELECT under generated schemas and traffic.",
    )
    add = parser.add_argument
    add("dsn", help="connection string of a superuser on a scratch server")
    add("--seed", type=int, default=secrets.randbelow(10**9), help="first seed (default: random)")
    add("--seeds", type=int, default=6, help="number of consecutive seeds (default: 6)")
    add("--seconds", type=float, default=10, help="traffic for each seed (default: 10)")
    add(
        "--apply-delay",
        type=int,
        default=0,
        metavar="MICROSECONDS",
        help="longest delay between a commit and its apply; needs a FAULTS=1 build",
    )
    add(
        "--longest",
        type=int,
        default=4000,
        metavar="READS",
        help="most reads in one statement (default: 4000)",
    )
    add("--standby", metavar="DSN", help="also compare reads on this streaming standby")
    add("--resp-port", type=int, help="also read through this Redis-protocol port on localhost")
    add("--print-schema", action="store_true", help="print the first seed's SQL and exit")
    return parser.parse_args()


def read_counters(server: Connection) -> Counter[str]:
    hits, misses, bypasses, evictions = server.execute(
        "SELECT hits, misses, bypasses, evictions FROM hotcache.stats"
    ).fetchall()[0]
    return Counter(hits=hits, misses=misses, bypasses=bypasses, evictions=evictions)


def describe_use(counters: Counter[str]) -> dict[str, float]:
    lookups = counters["hits"] + counters["misses"] + counters["bypasses"]
    return {**counters, "hit_ratio": round(counters["hits"] / max(1, lookups), 4)}


def check_server(admin: Connection) -> None:
    prepared, encoding = admin.execute(
        "SELECT current_setting('max_prepared_transactions')::int, getdatabaseencoding()"
    ).fetchall()[0]
    if prepared < 4 or encoding != "UTF8":
        raise psycopg.OperationalError("needs a UTF8 database and max_prepared_transactions >= 4")
    admin.execute("CREATE EXTENSION IF NOT EXISTS hotcache")


def check(arguments: argparse.Namespace) -> int:
    options = Options(*(getattr(arguments, field.name) for field in fields(Options)))
    admin = connect(options.dsn)
    check_server(admin)
    standby = connect(options.standby) if options.standby else None
    servers = {"primary": admin, "standby": standby} if standby else {"primary": admin}
    before = {name: read_counters(server) for name, server in servers.items()}

    total = Tally()
    for seed in range(arguments.seed, arguments.seed + arguments.seeds):
        tally, findings = run_trial(draw_plan(seed, bool(standby)), options, admin, standby)
        total.add(tally)
        if findings:
            print(f"seed {seed}: {findings[0]}")
            print(f"To replay, repeat the command with --seed {seed} --seeds 1")
            return FOUND_A_DIFFERENCE
        print(f"seed {seed}: {tally.reads.total()} reads agree", file=sys.stderr)

    summary: dict[str, object] = {**vars(total), "compared": total.reads.total()}
    for name, server in servers.items():
        summary[name] = describe_use(read_counters(server) - before[name])
    print(json.dumps(summary))
    return 0


def main() -> int:
    arguments = parse_arguments()
    if arguments.print_schema:
        print(*draw_plan(arguments.seed, bool(arguments.standby)).setup, sep=";\n", end=";\n")
        return 0
    try:
        return check(arguments)
    except psycopg.Error as error:
        print(f"checker: {error}", file=sys.stderr)
        return COULD_NOT_RUN


if __name__ == "__main__":
    sys.exit(main())
