"""Dumps, upgrades, and databases and extensions that come and go."""

import pytest
from posts import (
    FROM_TABLE,
    SCHEMA,
    THROUGH_CACHE,
    WRITE,
    assert_cached,
    assert_follows_writes,
    assert_right,
)

EXTRAS = """
    SELECT hotcache.watch('post', ttl => '1 hour');
    CREATE TABLE log (id int PRIMARY KEY, line text) PARTITION BY HASH (id);
    CREATE TABLE log_0 PARTITION OF log FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE log_1 PARTITION OF log FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO log SELECT n, 'old' FROM generate_series(1, 4) n;
    SELECT hotcache.watch('log');
    CREATE VIEW first AS SELECT id FROM hotcache.get(NULL::post, 1);
"""
LINES = "SELECT DISTINCT line FROM hotcache.get_many(NULL::log, ARRAY[1, 2, 3, 4])"
WATCHES = "SELECT relation, state, ttl FROM hotcache.tables ORDER BY relation::text"


def assert_whole(session):
    """All of EXTRAS has arrived, and the triggers fire for the replica role too."""
    assert session.text(WATCHES) == (
        "log|caching|NULL;log_0|caching|NULL;log_1|caching|NULL;post|caching|01:00:00"
    )
    assert session.cached("TABLE first") == "1"
    assert session.cached(LINES) == "old"
    session.run("SET session_replication_role = replica; UPDATE log SET line = 'new'")
    assert session.hit(LINES) == "new"
    assert_follows_writes(session, session)


@pytest.mark.parametrize(
    "options", [["--jobs=3"], ["--single-transaction"], ["--clean", "--if-exists"]]
)
def test_dump_and_restore(cluster, db, a, options):
    a.run(EXTRAS)
    before = a.cached(THROUGH_CACHE)
    cluster.run("pg_dump", "--format=directory", "--jobs=2", "--no-sync", f"--file={db}", db)
    a.run(WRITE)
    assert_cached(a)

    target = db if "--clean" in options else f"{db}_restored"
    if target == db:
        a.run("DROP TABLE log")  # --clean cannot drop the primary key of a partition
    else:
        a.run(f"CREATE DATABASE {target}")
    cluster.run("pg_restore", "--exit-on-error", f"--dbname={target}", *options, db)
    restored = a if target == db else cluster.connect(target)
    assert restored.cached(THROUGH_CACHE) == before
    assert_whole(restored)


@pytest.mark.parametrize("options", [[], ["--jobs=2"], ["--single-transaction"]])
def test_restore_of_data_with_triggers_disabled(cluster, db, a, options):
    a.run(EXTRAS)
    before = a.text(FROM_TABLE)
    cluster.run("pg_dump", "--format=custom", "--no-sync", f"--file={db}", db)
    a.run("TRUNCATE post, log")
    assert_cached(a)
    assert a.cached(LINES) == ""
    cluster.run("pg_restore", "--data-only", "--disable-triggers", f"--dbname={db}", *options, db)
    assert a.cached(THROUGH_CACHE) == before
    assert_whole(a)


def test_pg_upgrade(new_cluster):
    old, new = new_cluster(), new_cluster()
    with old.connect() as session:
        session.run(SCHEMA + EXTRAS)
        before = session.cached(THROUGH_CACHE)
    with new.connect() as session:
        session.run("DROP EXTENSION hotcache; DROP SCHEMA hotcache")
    old.stop()
    new.stop()
    folders = "-b", old.bindir, "-B", new.bindir, "-d", old.data, "-D", new.data
    new.run("pg_upgrade", "--no-sync", "-p", old.port, "-P", new.port, *folders)
    new.start()
    session = new.connect()
    assert session.cached(THROUGH_CACHE) == before
    assert_whole(session)


@pytest.mark.parametrize("strategy", ["wal_log", "file_copy"])
def test_database_oid_is_used_again(cluster, db, strategy):
    """Each copy has the same OIDs and file nodes as the last, but other rows."""
    admin = cluster.connect()
    admin.run("SELECT hotcache.flush()")
    for writes in 1, 0, 2:
        admin.run(f"CREATE DATABASE copy TEMPLATE {db} OID 77777 STRATEGY {strategy}")
        with cluster.connect("copy") as session:
            assert_cached(session)
            for _ in range(writes):
                assert_follows_writes(session, session)
        assert admin.value("SELECT bytes_used FROM hotcache.stats") > 0
        admin.run("DROP DATABASE copy")
        assert admin.text("SELECT entries, bytes_used FROM hotcache.stats") == "0|0"


def test_drop_database_by_force_leaves_the_others_cached(cluster, db):
    admin = cluster.connect()
    admin.run(f"CREATE DATABASE doomed TEMPLATE {db}")
    doomed, survivor = cluster.connect("doomed"), cluster.connect(db)
    assert_cached(doomed)
    doomed.run(f"TABLE hotcache.stats; BEGIN; {WRITE}")
    before = survivor.cached(THROUGH_CACHE)
    admin.run("DROP DATABASE doomed (FORCE)")
    assert survivor.hit(THROUGH_CACHE) == before


def test_renamed_database_is_cached(cluster, db):
    with cluster.connect(db) as session:
        assert_cached(session)
    cluster.connect().run(f"ALTER DATABASE {db} RENAME TO renamed")
    assert_follows_writes(cluster.connect("renamed"), cluster.connect("renamed"))


@pytest.mark.parametrize("begin, commit", [("", ""), ("BEGIN", "COMMIT")])
def test_extension_is_dropped_and_created_again(a, b, begin, commit):
    b.run(f"PREPARE read AS {THROUGH_CACHE}")
    b.cached("EXECUTE read")
    a.fails("DROP EXTENSION hotcache", "2BP01", "hotcache_post")
    for step in begin, "DROP EXTENSION hotcache CASCADE", WRITE, "CREATE EXTENSION hotcache":
        a.run(step)
    assert_right(a)
    assert a.text("SELECT count(*) FROM hotcache.entries") == "0"
    a.run("SELECT hotcache.watch('post')")
    a.run(commit)
    assert b.cached("EXECUTE read") == b.text(FROM_TABLE)
    assert_follows_writes(a, b)
