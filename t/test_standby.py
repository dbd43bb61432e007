"""Streaming standbys cache replicated tables, and every read equals SELECT there."""

import json
import time
from contextlib import contextmanager

import pytest
from harness import Cluster
from replicas import (
    PICK,
    READS,
    ROW,
    SAME_ROW,
    SCHEMA,
    TOTAL,
    UPDATE,
    UPSERT,
    WRITES,
    finish,
    load,
    settled,
)
from resp import Client, port_settings, wait_for_port

SETTINGS = {"hotcache.wal_resource_id": 222, "autovacuum": "off", "max_worker_processes": 16}


class Pair:
    """A session on a primary, and one on its standby."""

    def __init__(self, primary, standby):
        self.primary, self.standby = primary, standby
        self.sync()
        self.writer, self.reader = primary.connect(), standby.connect()

    def sync(self):
        self.primary.wait_for_replay(self.standby)

    def write(self, *statements):
        for statement in statements:
            self.writer.run(statement)
        self.sync()

    def flush_wal(self):
        """Send what open transactions have written."""
        self.primary.psql("SELECT pg_logical_emit_message(true, 'flush', '')")
        self.sync()

    def old_snapshot(self):
        """A session on the standby. Its twin keeps the primary from pruning what it can see."""
        for server in self.primary, self.standby:
            session = server.connect()
            session.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        return session

    def assert_caches(self):
        rows = "SELECT * FROM hotcache.get_many(NULL::t, ARRAY[1, 2, 201])"
        plain = self.reader.text("SELECT * FROM t WHERE id IN (1, 2, 201) ORDER BY id")
        assert self.reader.text(rows) == plain == settled(self.reader, rows)
        count = self.reader.text("SELECT count(*) FROM t WHERE bin = 1")
        assert self.reader.text(TOTAL) == count == settled(self.reader, TOTAL)

    @contextmanager
    def commits_delayed(self, delay):
        """Replay waits just before each commit record, and so just after ours."""
        self.standby.configure({"recovery_min_apply_delay": delay})
        self.standby.reload()
        try:
            yield
        finally:
            self.standby.configure({"recovery_min_apply_delay": 0})
            self.standby.reload()

    def wait_for_delay(self):
        self.reader.wait_until(
            "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'RecoveryApplyDelay'"
        )


@pytest.fixture(scope="module")
def servers():
    with Cluster(SETTINGS) as primary:
        primary.psql("CREATE ROLE app LOGIN PASSWORD 'secret' IN ROLE pg_read_all_data")
        yield primary, primary.standby(port_settings())


@pytest.fixture
def pair(servers):
    primary, standby = servers
    primary.psql("DROP SCHEMA public CASCADE; CREATE SCHEMA public;" + SCHEMA)
    made = Pair(primary, standby)
    made.assert_caches()
    yield made
    primary.close_sessions()
    standby.close_sessions()


@pytest.fixture
def own_pair(new_cluster):
    primary = new_cluster(SETTINGS)
    primary.psql(SCHEMA)
    made = Pair(primary, primary.standby())
    made.assert_caches()
    return made


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE t SET v = 1 WHERE id = 1",
        "INSERT INTO t VALUES (201, 1, 1)",
        "DELETE FROM t WHERE id = 1",
        "UPDATE t SET id = 201 WHERE id = 2",
        "BEGIN; DELETE FROM t WHERE id = 1; ROLLBACK",
        "UPDATE t SET v = 1; INSERT INTO t SELECT i, 1, 1 FROM generate_series(201, 60000) i",
        "TRUNCATE t",
        "ALTER TABLE t ADD COLUMN w int DEFAULT 7",
        "ALTER TABLE t ALTER v TYPE text USING v + 1",
        "CLUSTER t USING by_bin",
        "ALTER TABLE t DISABLE TRIGGER ALL; DELETE FROM t; ALTER TABLE t ENABLE TRIGGER ALL",
    ],
)
def test_change_reaches_the_standby(pair, change):
    pair.write(change)
    pair.assert_caches()


def test_a_write_leaves_other_rows_cached(pair):
    pair.write("UPDATE t SET v = 1 WHERE id = 2")
    assert pair.reader.hit(ROW) == "0"


@pytest.mark.parametrize(
    "stop, resume",
    [
        ("SELECT hotcache.watch('t')", "SELECT hotcache.watch('t', replicate => true)"),
        ("SELECT hotcache.unwatch('t')", "SELECT hotcache.watch('t', replicate => true)"),
        ("ALTER TABLE t DISABLE TRIGGER ALL", "ALTER TABLE t ENABLE TRIGGER ALL"),
    ],
)
def test_writes_while_not_replicated(pair, stop, resume):
    old = pair.old_snapshot()
    pair.write(stop, "UPDATE t SET v = 1")
    assert pair.reader.bypassed(ROW) == "1"
    pair.write(resume)
    assert old.text(ROW) == "0"
    pair.assert_caches()


def test_partitions(pair):
    read = "SELECT v FROM hotcache.get_many(NULL::p, ARRAY[1, 2])"
    pair.write(
        """CREATE TABLE p (id int PRIMARY KEY, v int) PARTITION BY LIST (id);
        CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); INSERT INTO p VALUES (1, 10);
        CREATE TABLE p2 (v int, id int NOT NULL); INSERT INTO p2 VALUES (20, 2);
        SELECT hotcache.watch('p', replicate => true)"""
    )
    for change, expected in [
        ("UPDATE p1 SET v = 11", "11"),
        ("ALTER TABLE p ATTACH PARTITION p2 FOR VALUES IN (2)", "11;20"),
        ("UPDATE p2 SET v = 21", "11;21"),
        ("TRUNCATE p1", "21"),
        ("ALTER TABLE p DETACH PARTITION p2 CONCURRENTLY", ""),
    ]:
        pair.write(change)
        assert pair.reader.cached(read) == expected


def test_paused_replay(pair):
    pair.reader.run("SELECT pg_wal_replay_pause()")
    pair.reader.wait_until("SELECT pg_get_wal_replay_pause_state() = 'paused'")
    pair.writer.run("UPDATE t SET v = 1")
    assert pair.reader.hit(ROW) == "0"
    pair.reader.run("SELECT pg_wal_replay_resume()")
    pair.sync()
    assert pair.reader.cached(ROW) == "1"


def test_between_our_record_and_the_commit(pair):
    wait_for_port(pair.standby)
    port, other = Client(pair.standby), "SELECT v FROM hotcache.get(NULL::t, 2)"
    old = pair.old_snapshot()
    with pair.commits_delayed("1h"):
        pair.writer.run("UPDATE t SET v = 1, bin = 0 WHERE id = 1")
        pair.wait_for_delay()
        old.run("COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ")
        for session in pair.reader, old, pair.reader:
            assert (session.text(ROW), session.text(TOTAL)) == ("0", "50")
        assert json.loads(port("GET", "t:1"))["v"] == 0 and port("HC.TOTAL", "by_bin", 1) == 50
        assert pair.reader.hit(other) == "0"
    pair.sync()
    for _ in range(2):
        assert (old.text(ROW), old.text(TOTAL)) == ("0", "50")
        assert (pair.reader.cached(ROW), pair.reader.cached(TOTAL)) == ("1", "49")
        assert json.loads(port("GET", "t:1"))["v"] == 1 and port("HC.TOTAL", "by_bin", 1) == 49


@pytest.mark.parametrize("end, value", [("COMMIT", "1"), ("ROLLBACK", "0")])
def test_prepared_transaction(pair, end, value):
    pair.write("BEGIN; UPDATE t SET v = 1 WHERE id = 1; PREPARE TRANSACTION 'p'")
    assert pair.reader.bypassed(ROW) == "0"
    pair.write(f"{end} PREPARED 'p'")
    assert pair.reader.cached(ROW) == value


@pytest.mark.parametrize("delay", ["0", "3ms"])
def test_no_difference_under_load(pair, delay):
    prepared = f"{PICK}BEGIN;\n{UPSERT}\nPREPARE TRANSACTION 'p:client_id';\n"
    writes = [*WRITES * 4, prepared + "COMMIT PREPARED 'p:client_id';"]
    with pair.commits_delayed(delay), pair.reader.counting() as counts:
        writers = load(pair.primary, writes, "--time=3", "--rate=300")
        finish(load(pair.standby, READS, "--time=3"), writers)
    assert counts.hits > 100, counts


def test_no_difference_during_ddl(pair):
    changes = [
        "ALTER TABLE t ADD COLUMN w int DEFAULT :id;\nALTER TABLE t DROP COLUMN w;",
        f"SELECT hotcache.watch('t');\n{UPSERT}\nSELECT hotcache.watch('t', replicate => true);",
        f"ALTER TABLE t DISABLE TRIGGER ALL;\n{UPSERT}\nALTER TABLE t ENABLE TRIGGER ALL;",
        "ALTER TABLE t ALTER v TYPE bigint USING v + 1;",
    ]
    writes = [PICK + change for change in changes] + WRITES

    # Otherwise replay of pruning can wait 30 s for a reader that waits for a replayed lock.
    pair.old_snapshot()
    with pair.reader.counting() as counts:
        writer = load(pair.primary, writes, "--time=3", "--rate=100", "--client=1")
        finish(load(pair.standby, READS[:2], "--time=3"), writer)
    assert counts.hits > 100, counts


def test_nine_in_ten_reads_hit_at_300_commits_a_second(pair):
    """The reads are counted out, 30 to a commit, so that the machine's speed does not matter."""
    wait_for_port(pair.standby)
    port, keys = Client(pair.standby), range(1, 201)
    batch = "SELECT count(hotcache.get_json('t', i)) FROM generate_series(1, 200) i"
    for read in lambda: pair.reader.run(batch), lambda: port("MGET", *(f"t:{i}" for i in keys)):
        read()
        with pair.reader.counting() as counts:
            for step in range(100):
                for i in range(6):
                    key = (step * 6 + i) * 37 % 200 + 1
                    pair.writer.run("UPDATE t SET v = v + 1 WHERE id = %s", key)
                read()
                time.sleep(6 / 300)
        assert counts.misses > 0 and counts.hit_ratio >= 0.9, counts


def test_restart_in_mid_transaction(own_pair):
    pair = own_pair
    pair.primary.psql("BEGIN; DELETE FROM t WHERE id = 2; PREPARE TRANSACTION 'p'")
    pair.writer.run("BEGIN; UPDATE t SET v = 1 WHERE id = 1")
    pair.primary.psql("CHECKPOINT; CHECKPOINT")
    pair.sync()
    pair.standby.restart()
    pair.reader = pair.standby.connect()
    both = "SELECT v FROM hotcache.get_many(NULL::t, ARRAY[1, 2])"
    assert pair.reader.text(both) == "0;0"
    pair.write("COMMIT")
    assert pair.reader.text(both) == "1;0"
    pair.write("COMMIT PREPARED 'p'")
    assert pair.reader.cached(both) == "1"


def test_transactions_that_fail_on_the_primary(own_pair):
    """This PREPARE fails after our record is written."""
    pair = own_pair
    pair.writer.run("BEGIN; CREATE TEMP TABLE scratch (); UPDATE t SET v = 1 WHERE id = 1")
    pair.writer.fails("PREPARE TRANSACTION 'p'", "0A000")
    pair.flush_wal()
    pair.assert_caches()
    pair.writer.run("BEGIN; DELETE FROM t")
    pair.flush_wal()
    pair.primary.crash()
    pair.primary.start()
    pair.primary.psql("UPDATE t SET v = 2 WHERE id = 1; CHECKPOINT")
    pair.sync()
    assert settled(pair.reader, ROW) == "2"


def test_cascade_and_promotion(own_pair):
    primary, middle = own_pair.primary, own_pair.standby
    far = Pair(primary, middle.standby())
    far.assert_caches()
    far.write("UPDATE t SET v = 1 WHERE id = 1")
    assert far.reader.cached(ROW) == "1"
    far.write("BEGIN; UPDATE t SET v = 2 WHERE id = 1; PREPARE TRANSACTION 'p'")
    old = own_pair.old_snapshot()
    primary.crash()
    middle.promote()

    after = Pair(middle, far.standby)
    assert after.writer.text(ROW) == after.reader.text(ROW) == "1"
    for change, value in ("COMMIT PREPARED 'p'", "2"), ("UPDATE t SET v = 3", "3"):
        after.write(change)
        assert old.text(ROW) == "1"
        assert after.writer.cached(ROW) == after.reader.cached(ROW) == value


def test_wal_needs_no_hotcache_by_default(new_cluster):
    primary = new_cluster()
    bare = primary.standby({"shared_preload_libraries": None})
    primary.psql(
        SCHEMA.replace(", replicate => true", "")
        + """UPDATE t SET v = 1; ALTER TABLE t ADD COLUMN w int;
        BEGIN; UPDATE t SET v = 2; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'"""
    )
    primary.wait_for_replay(bare)
    assert bare.connect().text(ROW) == "2"
    bare.restart({"shared_preload_libraries": "hotcache"})
    reader = bare.connect()
    assert reader.bypassed(ROW) == "2"
    assert "replicate => true" in reader.value("SELECT reason FROM hotcache.tables")


def test_record_has_the_chosen_resource_manager(pair):
    start = pair.writer.value("SELECT pg_current_wal_insert_lsn()::text")
    pair.write("UPDATE t SET v = 1 WHERE id = 1")
    dump = pair.primary.run("pg_waldump", "--start", start, "--rmgr=custom222", "--limit=1")
    assert "custom222" in dump


def test_primary_that_runs_without_the_library(own_pair):
    pair = own_pair
    pair.primary.restart({"shared_preload_libraries": None})
    pair.writer = pair.primary.connect()
    for changes in [
        ["UPDATE t SET v = 1 WHERE id = 1"],
        ["BEGIN; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; DELETE FROM t WHERE id = 2; END"],
        ["BEGIN; UPDATE t SET v = 2; PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'"],
        ["ALTER TABLE t ADD COLUMN w int DEFAULT 7"],
        ["ALTER TABLE t ALTER w TYPE text USING w + 1"],
        [
            "ALTER TABLE t DISABLE TRIGGER ALL; UPDATE t SET v = 3",
            "ALTER TABLE t ENABLE ALWAYS TRIGGER hotcache_t",
        ],
        ["TRUNCATE t", "INSERT INTO t VALUES (1, 1, 4)"],
    ]:
        with pair.old_snapshot() as old:
            for change in changes:
                pair.write(change)
            assert old.text(ROW) == old.text("SELECT v FROM t WHERE id = 1")
        pair.assert_caches()

    writers = load(pair.primary, [UPDATE], "--time=1", "--rate=300", rows=1)
    finish(load(pair.standby, [PICK + SAME_ROW], "--time=1", rows=1), writers)

    # This one has written a record, and will never have an end.
    pair.writer.run("BEGIN; DELETE FROM t")
    pair.flush_wal()
    pair.primary.crash()
    pair.primary.start()
    pair.primary.psql("UPDATE t SET v = -1; CHECKPOINT")
    pair.sync()
    assert settled(pair.reader, ROW) == "-1"
