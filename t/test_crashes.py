"""Restarts, killed processes, two-phase commit across them, and the wrap of transaction IDs."""

import os
import signal
import time

import psycopg
import pytest
from harness import is_running, wait_until
from posts import (
    FROM_TABLE,
    SCHEMA,
    THROUGH_CACHE,
    WRITE,
    assert_bypassed,
    assert_cached,
    assert_follows_writes,
    assert_right,
    traffic,
)

FAULTS = True
WORKER = "SELECT worker_pid FROM hotcache.stats"


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
@pytest.mark.parametrize("stop", ["immediate", "fast"])
def test_prepared_transaction_outlives_the_server(cluster, db, a, stop, ending):
    a.run(f"BEGIN; SAVEPOINT s; {WRITE}; PREPARE TRANSACTION 'write'")
    cluster.stop(stop)
    cluster.start()
    a, old = cluster.connect(db), cluster.connect(db)
    assert_bypassed(a, "pg_prepared_xacts")
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    before = old.bypassed(THROUGH_CACHE)

    a.run(f"{ending} PREPARED 'write'")
    assert old.text(THROUGH_CACHE) == before
    old.run("TABLE hotcache.stats")
    assert_cached(a)
    assert (a.text(THROUGH_CACHE) == before) == (ending == "ROLLBACK")
    assert old.text(THROUGH_CACHE) == before


def test_prepared_transaction_holds_back_only_its_own_database(cluster, db):
    cluster.connect().run(f"CREATE DATABASE other TEMPLATE {db}")
    for name in db, "other":
        cluster.connect(name).run(f"BEGIN; {WRITE}; PREPARE TRANSACTION '{name}'")
    cluster.crash()
    cluster.start()
    here, there = cluster.connect(db), cluster.connect("other")
    assert_bypassed(here, "pg_prepared_xacts")
    here.run(f"COMMIT PREPARED '{db}'")
    assert_follows_writes(here, here)
    assert_bypassed(there, "pg_prepared_xacts")
    there.run("COMMIT PREPARED 'other'")
    assert_follows_writes(there, there)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        "TRUNCATE post; INSERT INTO post VALUES (1, 'x', 3, 'only')",
        "ALTER TABLE post ALTER pos TYPE bigint USING 6 - pos, ADD n int DEFAULT 1",
        f"ALTER TABLE post DISABLE TRIGGER ALL; {WRITE}; ALTER TABLE post ENABLE TRIGGER ALL",
        "CREATE OR REPLACE FUNCTION headline(p post) RETURNS text IMMUTABLE RETURN 'new'",
    ],
)
def test_prepared_ddl(cluster, db, a, change, restart):
    before = a.cached(THROUGH_CACHE)
    a.run(f"BEGIN; {change}; PREPARE TRANSACTION 'ddl'")
    if restart:
        cluster.crash()
        cluster.start()
        a = cluster.connect(db)
    cluster.connect(db).run("COMMIT PREPARED 'ddl'")
    assert a.text(FROM_TABLE) != before
    assert_follows_writes(a, a)


def test_more_prepared_transactions_than_fit_at_once(a, b):
    """Nobody reads meanwhile, so their markers must make way by themselves."""
    assert_cached(b)
    for _ in range(150):
        a.run(f"BEGIN; {WRITE}; PREPARE TRANSACTION 'again'")
        a.run("COMMIT PREPARED 'again'")
    assert_cached(b)


def connect_after_crash(cluster, db):
    try:
        return cluster.connect(db)
    except psycopg.OperationalError:
        return None


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("victim", ["writer", "worker"])
def test_kill_between_commit_and_apply(new_cluster, victim, how):
    cluster = new_cluster(faults=True)
    cluster.may_crash = how == signal.SIGKILL
    writer, reader = cluster.connect(), cluster.connect()
    reader.run(SCHEMA)
    before = reader.cached(THROUGH_CACHE)
    worker = reader.wait_until(WORKER)
    writer.run("SET hotcache.apply_delay = 500000")
    writing = writer.start(WRITE)
    wait_until(lambda: reader.text(FROM_TABLE) != before, "the commit")
    after = reader.text(FROM_TABLE)

    os.kill(writer.pid if victim == "writer" else worker, how)
    if how == signal.SIGKILL:
        wait_until(lambda: not is_running(reader.pid), "the restart")
        reader = wait_until(lambda: connect_after_crash(cluster, "postgres"))
    assert reader.text(THROUGH_CACHE) == after
    writing.exception()
    writer.close()
    assert_follows_writes(reader, reader)
    if victim == "worker":
        reader.wait_until(f"SELECT ({WORKER}) <> %s", worker)


def test_sessions_are_terminated_at_random_points(cluster, db, a, b):
    """Whatever they leave behind, no fence, claim or read section may stay."""
    steps = [WRITE, f"PERFORM hotcache.flush('post'); PERFORM r FROM ({THROUGH_CACHE}) r"]
    with traffic(cluster, db, writes=[]):
        for turn in range(40):
            session = cluster.connect(db)
            looping = session.start(f"DO $$ BEGIN LOOP {steps[turn % 2]}; COMMIT; END LOOP; END $$")
            time.sleep(0.01 + turn * 0.0007)
            a.run("SELECT pg_terminate_backend(%s)", session.pid)
            assert isinstance(looping.exception(), psycopg.OperationalError)
            session.close()
    assert_follows_writes(a, b)


def jump_to_xid(cluster, xid):
    """Freeze everything, and go on from this xid, which is less than 2^31 ahead."""
    cluster.connect().run("ALTER DATABASE template0 ALLOW_CONNECTIONS true")
    cluster.run("vacuumdb", "--all", "--freeze")
    cluster.stop()
    cluster.run(
        "pg_resetwal", f"--next-transaction-id={xid}", f"--oldest-transaction-id={xid}", "data"
    )
    cluster.write(f"data/pg_xact/{xid // 2**20:04X}", "\0" * 2**18)
    cluster.start()


def test_transaction_ids_pass_2_to_the_32(new_cluster):
    cluster = new_cluster({"autovacuum": "off"})
    cluster.connect().run(SCHEMA)
    for xid in 2**30, 2**31, 3 * 2**30, 2**32 - 60:
        jump_to_xid(cluster, xid)

    a, b, old = cluster.connect(), cluster.connect(), cluster.connect()
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    before = old.cached(THROUGH_CACHE)
    a.run("CREATE TABLE note (id int PRIMARY KEY); SELECT hotcache.watch('note')")
    a.run("BEGIN; INSERT INTO note VALUES (1); PREPARE TRANSACTION 'across'")
    assert a.value("SELECT txid_current()") < 2**32
    while a.value("SELECT txid_current()") < 2**32 + 30:
        a.run(WRITE)
        assert old.text(THROUGH_CACHE) == before
        old.run("TABLE hotcache.stats")
        assert_cached(b)
    assert b.bypassed("SELECT hotcache.total('note_pkey')") == "0"
    a.run("COMMIT PREPARED 'across'")
    assert b.cached("SELECT hotcache.total('note_pkey')") == "1"
    assert_right(old)
