"""The costs of replicate => true and of the change feed, and the time until an announcement."""

import argparse
import re
import socket
import time
from pathlib import Path
from statistics import median, quantiles

from feed import CHANNEL, Redis
from harness import Cluster, Session

SETTINGS = {"shared_buffers": "256MB", "hotcache.size": "128MB", "autovacuum": "off"}
ROUNDS = 7
ROWS_A_ROUND = 10_000
RATE = 5000

SCHEMA = """
    CREATE TABLE watched (id int PRIMARY KEY, n int, body text) WITH (fillfactor = 50);
    CREATE TABLE replicated (LIKE watched INCLUDING ALL) WITH (fillfactor = 50);
    INSERT INTO watched SELECT i, 0, repeat('x', 200) FROM generate_series(0, 9999) i;
    INSERT INTO replicated TABLE watched;
    CREATE TABLE events (microseconds bigint, client int, PRIMARY KEY (microseconds, client));
    SELECT hotcache.watch('watched'), hotcache.watch('replicated', replicate => true),
           hotcache.watch('events');
"""

# The loop is in the server, so that no client or protocol dilutes the difference.
UPDATES = """DO $$ BEGIN FOR i IN 0 .. {commits} - 1 LOOP
    UPDATE {table} SET n = n + 1 WHERE id >= i * {rows} AND id < (i + 1) * {rows};
    COMMIT;
END LOOP; END $$"""

# The key carries the time to the subscriber. It is read before the row is inserted.
EVENT = "INSERT INTO events VALUES (extract(epoch FROM clock_timestamp()) * 1e6, :client_id);"


def cpu_microseconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1000


def wal_position(session: Session) -> int:
    return int(session.value("SELECT pg_current_wal_insert_lsn() - '0/0'"))


def one_round(session: Session, table: str, rows: int) -> tuple[float, float]:
    """The backend's CPU time and the WAL bytes, for each commit."""
    commits = ROWS_A_ROUND // rows
    wal, cpu = wal_position(session), cpu_microseconds(session.pid)
    session.run(UPDATES.format(table=table, rows=rows, commits=commits))
    return (cpu_microseconds(session.pid) - cpu) / commits, (wal_position(session) - wal) / commits


def compare_commits(sides: dict[str, tuple[Session, str]], rows: int) -> None:
    rounds = [[one_round(*side, rows) for side in sides.values()] for _ in range(ROUNDS)]
    print(f"\n{f'UPDATE of {rows} and COMMIT':28} {'CPU µs':>8} {'WAL bytes':>10}")
    for name, results in zip(sides, zip(*rounds)):
        cpu, wal = map(median, zip(*results))
        print(f"{name:28} {cpu:8.1f} {wal:10.0f}")


def listen(subscription: socket.socket) -> list[tuple[float, bytes]]:
    """Until the feed falls silent. Parsing is left for later, to take no CPU from the servers."""
    arrivals = []
    subscription.settimeout(1)
    try:
        while data := subscription.recv(1 << 20):
            arrivals.append((time.time(), data))
    except socket.timeout:
        pass
    return arrivals


def delays(arrivals: list[tuple[float, bytes]]) -> list[float]:
    """In milliseconds, for each key."""
    found, rest = [], b""
    for arrived, data in arrivals:
        whole, _, rest = (rest + data).rpartition(b"\r\n")
        found += [arrived * 1e3 - int(t) / 1e3 for t in re.findall(rb"events:\((\d+),", whole)]
    return found


def time_announcements(cluster: Cluster, redis: Redis, seconds: int) -> None:
    with socket.create_connection(("127.0.0.1", redis.port)) as subscription:
        subscription.sendall(f"SUBSCRIBE {CHANNEL}\r\n".encode())
        subscription.recv(1024)
        options = [f"--rate={RATE}", f"--time={seconds}", "--client=4", "--protocol=prepared"]
        load = cluster.pgbench("postgres", [EVENT], *options)
        heard = delays(listen(subscription))
    errors = load.communicate()[1]
    committed = int(cluster.psql("SELECT count(*) FROM events"))
    if load.returncode != 0 or len(heard) != committed:
        raise SystemExit(f"bench/servers: heard {len(heard)} of {committed} commits\n{errors}")
    cuts = quantiles(heard, n=1000)
    print(f"\nFrom INSERT to a Redis subscriber, at {committed / seconds:.0f} commits a second")
    print(f"median {cuts[499]:.2f} ms, p99 {cuts[989]:.2f} ms, p99.9 {cuts[998]:.2f} ms")


def count_standby_hits(primary: Cluster, seconds: int) -> None:
    standby = primary.standby()
    pick, duration = "\\set id random(1, 200)\n", f"--time={seconds}"
    write = pick + "UPDATE replicated SET n = n + 1 WHERE id = :id;"
    read = pick + "SELECT hotcache.get_json('replicated', :id);"
    with standby.connect().counting() as counts:
        loads = [
            primary.pgbench("postgres", [write], duration, "--rate=300"),
            standby.pgbench("postgres", [read], duration, "--rate=10000"),
        ]
        for load in loads:
            if errors := load.communicate()[1]:
                raise SystemExit(f"bench/servers: {errors}")
    print("\nA standby, at 300 commits and 10,000 reads a second over 200 rows")
    print(f"{counts.hit_ratio:.1%} of reads hit")


def main() -> None:
    parser = argparse.ArgumentParser("bench/servers", description=__doc__)
    parser.add_argument("--seconds", type=int, default=10, help="of each timed load")
    seconds = parser.parse_args().seconds
    with Redis() as redis, Cluster({**SETTINGS, "hotcache.feed_url": redis.url}) as cluster:
        # The feed announces the database postgres only.
        silent = cluster.connect(cluster.create_database("silent"))
        announced = cluster.connect()
        for session in silent, announced:
            session.run(SCHEMA)
            session.run("SET enable_seqscan = off; SET enable_bitmapscan = off")
            session.run("SET plan_cache_mode = force_generic_plan")
        sides = {
            "watched": (silent, "watched"),
            "with replicate => true": (silent, "replicated"),
            "with the feed": (announced, "watched"),
        }
        for rows in 1, 100:
            compare_commits(sides, rows)
        time_announcements(cluster, redis, seconds)
        count_standby_hits(cluster, seconds)


if __name__ == "__main__":
    main()
