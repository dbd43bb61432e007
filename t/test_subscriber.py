"""Logical subscribers cache their watched tables."""

import pytest
from harness import Cluster
from replicas import READS, ROW, SCHEMA, TOTAL, WRITES, finish, load

SETTINGS = {"wal_retrieve_retry_interval": "50ms"}
SCHEMA = SCHEMA.replace(", replicate => true", "")
PUBLISHER = {"wal_level": "logical", "logical_decoding_work_mem": "64kB", "wal_writer_delay": 10}


@pytest.fixture(scope="module")
def publisher():
    with Cluster(PUBLISHER) as running:
        yield running


class Subscription:
    def __init__(self, publisher, db, reader):
        self.publisher, self.db, self.reader = publisher, db, reader
        self.writer = publisher.connect(publisher.create_database(db))

        # So that our own WAL records pass through logical decoding too.
        self.writer.run(SCHEMA + "SELECT hotcache.watch('t', replicate => true)")
        self.writer.run("CREATE PUBLICATION p FOR TABLE t")
        reader.run("TRUNCATE t")

    def begin(self, options="streaming = on"):
        self.reader.run(
            f"""CREATE SUBSCRIPTION {self.db} CONNECTION '{self.publisher.conninfo(self.db)}'
            PUBLICATION p WITH ({options})"""
        )

    def sync(self):
        self.reader.wait_until("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
        query = """SELECT bool_or(write_lsn >= %s::pg_lsn AND state = 'streaming')
                   FROM pg_stat_replication WHERE application_name = %s"""
        with self.publisher.connect() as session:
            session.wait_until(
                query, session.value("SELECT pg_current_wal_flush_lsn()::text"), self.db
            )

    def write(self, change):
        self.writer.run(change)
        self.sync()
        return self.reader.cached(ROW), self.reader.cached(TOTAL)


@pytest.fixture
def subscription(publisher, db, a):
    yield Subscription(publisher, db, a)
    publisher.close_sessions()
    a.run(f"DROP SUBSCRIPTION {db}")


def test_initial_copy_and_later_changes(subscription, a, b):
    assert (a.cached(ROW), a.cached(TOTAL)) == ("", "0")

    # The copy takes all but its last row, and then waits for us.
    b.run("BEGIN; INSERT INTO t VALUES (200)")
    subscription.begin()
    a.wait_until("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'transactionid'")
    assert (a.hit(ROW), a.hit(TOTAL)) == ("", "0")
    b.run("ROLLBACK")
    subscription.sync()
    assert (a.cached(ROW), a.cached(TOTAL)) == ("0", "50")

    subscription.writer.run("UPDATE t SET v = 1, bin = 2 WHERE id = 1")
    subscription.sync()
    assert (a.hit(ROW), a.hit(TOTAL)) == ("1", "49")
    assert subscription.write("DELETE FROM t WHERE id IN (1, 5)") == ("", "48")
    assert subscription.write("UPDATE t SET id = 1, v = 2 WHERE id = 2") == ("2", "48")
    assert subscription.write("TRUNCATE t") == ("", "0")


def test_streamed_transactions(subscription, a):
    has_parallel_apply = a.connection.info.server_version >= 160000
    subscription.begin(f"streaming = {'parallel' if has_parallel_apply else 'on'}")
    subscription.sync()
    many = "INSERT INTO t SELECT i, 1, 0 FROM generate_series(1001, 4000) i"
    assert subscription.write(f"BEGIN; UPDATE t SET v = 1; {many}") == ("0", "50")
    assert subscription.write("ROLLBACK") == ("0", "50")
    undone = f"SAVEPOINT s; DELETE FROM t; {many}; ROLLBACK TO s"
    assert subscription.write(f"BEGIN; UPDATE t SET v = 2; {undone}; {many}; END") == ("2", "3050")
    subscription.writer.wait_until("SELECT sum(stream_txns) > 0 FROM pg_stat_replication_slots")


def test_prepared_transactions(subscription, a):
    subscription.begin("two_phase = on")
    a.wait_until("SELECT bool_and(subtwophasestate = 'e') FROM pg_subscription")
    assert a.cached(ROW) == "0"
    subscription.writer.run("BEGIN; UPDATE t SET v = 1; PREPARE TRANSACTION 'p'")
    a.wait_until("SELECT count(*) FROM pg_prepared_xacts")
    assert a.text(ROW) == "0"
    assert subscription.write("COMMIT PREPARED 'p'") == ("1", "50")


def test_no_difference_under_load(subscription, cluster, publisher, db, a):
    subscription.begin()
    with a.counting() as counts:
        writers = load(publisher, WRITES, "--time=3", "--rate=300", database=db)
        finish(load(cluster, READS, "--time=3", database=db), writers)
    assert a.value("SELECT max(v) FROM t") > 0
    assert counts.hit_ratio > 0.5, counts
