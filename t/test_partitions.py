"""Rows and lists of partitioned tables, as partitions are written, added and taken away."""

import json

import pytest
from posts import (
    COLUMNS,
    FROM_TABLE,
    FURNISH,
    READS,
    THROUGH_CACHE,
    WRITE,
    assert_bypassed,
    assert_cached,
    assert_follows_writes,
    assert_right,
    traffic,
)
from resp import Client, port_settings, prepare

# Three levels, each kind of bound, and a leaf with its columns in another order.
SCHEMA = f"""
    CREATE TABLE post ({COLUMNS}) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF post FOR VALUES FROM (0) TO (10);
    CREATE TABLE mid PARTITION OF post FOR VALUES FROM (10) TO (20) PARTITION BY LIST (id);
    CREATE TABLE mid_listed PARTITION OF mid FOR VALUES IN (11, 13);
    CREATE TABLE mid_rest PARTITION OF mid DEFAULT PARTITION BY HASH (id);
    CREATE TABLE mid_0 PARTITION OF mid_rest FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE mid_1 PARTITION OF mid_rest FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE TABLE high (body text, gone int, pos int, id int NOT NULL, topic text);
    ALTER TABLE high DROP gone;
    ALTER TABLE post ATTACH PARTITION high FOR VALUES FROM (20) TO (30);
    {FURNISH}
"""

OUTSIDER = """CREATE TABLE top (topic text, body text, id int PRIMARY KEY, pos int) {};"""
ATTACH = "ALTER TABLE post ATTACH PARTITION top FOR VALUES FROM (30) TO (40)"
FILL_TOP = "INSERT INTO top VALUES ('x', 'new', 31, 5), ('y', 'new', 32, 0);"
MOVE = "UPDATE post SET id = CASE id WHEN 1 THEN 29 ELSE 1 END WHERE id IN (1, 29)"


def write_to(partition):
    return WRITE.replace("UPDATE post", f"UPDATE {partition}")


@pytest.mark.parametrize("partition", ["post", "low", "mid", "mid_listed", "mid_rest", "high"])
def test_write_to_any_level(a, b, partition):
    assert_cached(b)
    a.run(write_to(partition))
    rows = "SELECT * FROM hotcache.get_many(NULL::post, ARRAY[1, 11, 12, 21])"
    assert b.hit(rows) == b.text("SELECT * FROM post WHERE id IN (1, 11, 12, 21) ORDER BY id")
    assert b.hit("SELECT hotcache.total('by_topic', 'y')") == b.text(
        "SELECT count(*) FROM post WHERE topic = 'y'"
    )
    assert_cached(b)


@pytest.mark.parametrize(
    "change",
    [
        "INSERT INTO high (id, topic, pos) VALUES (29, 'x', 3)",
        "DELETE FROM mid_listed",
        MOVE,
        "DELETE FROM post WHERE id = 12; UPDATE mid SET id = 12 WHERE id = 11",
        "TRUNCATE mid_listed",
        "TRUNCATE mid",
        "TRUNCATE post; INSERT INTO post VALUES (1, 'x', 3)",
        "DROP TABLE mid_listed",
        "DROP TABLE mid",
        "ALTER TABLE mid DETACH PARTITION mid_rest",
        "ALTER TABLE post DETACH PARTITION high CONCURRENTLY",
        "CREATE TABLE rest PARTITION OF post DEFAULT; INSERT INTO rest VALUES (99, 'x', 3)",
        "ALTER TABLE post ALTER pos TYPE bigint USING 6 - pos, ADD n int DEFAULT 4",
        "ALTER TABLE post DROP CONSTRAINT post_pkey, ADD PRIMARY KEY (id) INCLUDE (pos)",
        "ALTER TABLE high SET UNLOGGED",
        "VACUUM FULL high",
        "CLUSTER post USING by_topic",
        "REINDEX TABLE CONCURRENTLY post",
    ],
)
def test_change(a, b, change):
    assert_cached(b)
    a.run(change)
    assert_follows_writes(a, b)


@pytest.mark.parametrize("watched", ["", "SELECT hotcache.watch('top');"])
@pytest.mark.parametrize("levels", [1, 2])
def test_attach_and_detach(a, b, levels, watched):
    if levels == 1:
        a.run(OUTSIDER.format(""))
    else:
        a.run(OUTSIDER.format("PARTITION BY LIST (id)"))
        a.run("CREATE TABLE top_leaf PARTITION OF top DEFAULT")
    write = write_to("top" if levels == 1 else "top_leaf")
    a.run(watched + FILL_TOP)
    assert_cached(b)
    for change in 2 * [ATTACH, "ALTER TABLE post DETACH PARTITION top"]:
        b.run(change)
        assert_cached(b)
        a.run(write)
        assert_cached(b)
    if watched:
        assert b.cached("SELECT hotcache.get_json('top', 31)")


def test_partition_is_cached_under_its_own_name_too(a, b):
    read = """SELECT *, hotcache.total('high_pkey'), hotcache.total('mid_pkey'),
                     hotcache.get_json('mid', 11) -> 'body'
              FROM hotcache.get(NULL::high, 21)"""
    assert b.cached(read) == 'body 21|0|21|x|6|10|"body 11"'
    a.run("UPDATE post SET body = 'new'; DELETE FROM post WHERE id IN (12, 22)")
    assert b.hit(read) == 'new|0|21|x|5|9|"new"'
    a.run("ALTER TABLE post DETACH PARTITION high; UPDATE high SET body = 'alone'")
    assert b.text(read) == 'alone|0|21|x|5|9|"new"'


@pytest.mark.parametrize("change", [write_to("mid_listed"), "TRUNCATE mid_listed", MOVE])
def test_transaction_sees_its_own_change_to_a_partition(a, b, change):
    before = b.cached(THROUGH_CACHE)
    a.run(f"BEGIN; {change}")
    assert a.text(THROUGH_CACHE) == a.text(FROM_TABLE) != before
    a.run("ROLLBACK")
    assert b.hit(THROUGH_CACHE) == before


@pytest.mark.parametrize(
    "change", [ATTACH, "ALTER TABLE post DETACH PARTITION mid", "TRUNCATE low", MOVE]
)
def test_snapshot_from_before_a_change(a, b, c, change):
    assert_cached(c)
    b.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    a.run(OUTSIDER.format("") + FILL_TOP + change)
    assert_right(b)
    assert_cached(c)
    assert_right(b)


def test_detach_concurrently_that_is_interrupted(cluster, db, a, b, c):
    old = cluster.connect(db)
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    before = old.cached(THROUGH_CACHE)
    detaching = a.start("ALTER TABLE post DETACH PARTITION high CONCURRENTLY")
    c.wait_until_blocked(a)
    assert_bypassed(b, "FINALIZE")
    assert old.text(THROUGH_CACHE) == old.text(FROM_TABLE) == before != b.text(THROUGH_CACHE)

    a.connection.cancel()
    assert detaching.exception().sqlstate == "57014"
    old.run("COMMIT")
    assert_bypassed(b, "FINALIZE")
    a.run("ALTER TABLE post DETACH PARTITION high FINALIZE")
    assert_follows_writes(a, b)


def test_trigger_disabled_in_one_partition(a, b):
    assert_cached(b)
    a.run(f"ALTER TABLE mid_listed DISABLE TRIGGER ALL; {WRITE}")
    assert_bypassed(b, 'in partition "mid_listed"')
    a.run("ALTER TABLE mid_listed ENABLE TRIGGER ALL")
    assert_follows_writes(a, b)
    a.run(f"ALTER TABLE post DISABLE TRIGGER ALL; {WRITE}; ALTER TABLE post ENABLE TRIGGER ALL")
    a.run("SET session_replication_role = replica")
    assert_follows_writes(a, b)


def test_prepared_write_to_a_partition(a, b):
    assert_cached(b)
    a.run(f"BEGIN; {write_to('mid_listed')}; PREPARE TRANSACTION 'partition'")
    assert_bypassed(b, "prepared transaction")
    a.run("COMMIT PREPARED 'partition'")
    assert_cached(b)


@pytest.mark.parametrize(
    "read",
    [
        "SELECT body FROM hotcache.get(NULL::post, 1)",
        "SELECT body FROM hotcache.page(NULL::post, 'post_pkey', per_page => 1)",
        "SELECT body FROM hotcache.query_page(NULL::post, 'SELECT min(id) FROM post')",
    ],
)
def test_miss_that_queues_behind_the_reloading_of_a_partition(a, b, read):
    a.run("BEGIN; TRUNCATE low; INSERT INTO low VALUES (1, 'x', 1, 'reloaded')")
    waiting = b.start(read)
    a.wait_until_blocked(b)
    a.run("COMMIT")
    assert waiting.result() == b.cached(read) == "reloaded"


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("name", [name for name in READS if "many" in name or "page" in name])
def test_read_that_queues_for_one_partition_sees_one_state_of_all(a, b, name, warm):
    """Its snapshot would find a reloaded partition empty, so it needs a new one throughout."""
    cached, plain = (f"SELECT {expression}" for expression in READS[name])
    if warm:
        b.cached(cached)
        a.run("SELECT hotcache.evict('post', id) FROM post WHERE id / 10 <> 1")
    a.run(f"BEGIN; {WRITE}; CREATE TEMP TABLE saved AS TABLE post")
    a.run("TRUNCATE low, high; INSERT INTO post SELECT * FROM saved WHERE id / 10 <> 1")
    waiting = b.start(cached)
    a.wait_until_blocked(b)
    a.run("COMMIT")
    assert waiting.result() == a.text(plain)


def test_mget_that_queues_for_one_partition_sees_one_state_of_all(new_cluster):
    cluster = prepare(new_cluster(port_settings()), f"{SCHEMA}; GRANT SELECT ON post TO app")
    a, client = cluster.connect(), Client(cluster)
    client("GET", "post:11")
    a.run(f"BEGIN; {WRITE}; TRUNCATE low; INSERT INTO low VALUES (1, 'x', 1, 'reloaded')")
    client.send("MGET", "post:11", "post:1")
    a.wait_until("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted")
    a.run("COMMIT")
    rows = a.run("SELECT row_to_json(p) FROM post p WHERE id IN (1, 11) ORDER BY id DESC")
    assert [(json.loads(value),) for value in client.read()] == rows


def test_partitions_come_and_go_under_traffic(cluster, db, a, b):
    a.run(OUTSIDER.format("") + FILL_TOP)

    # The server locks a partition's parent after the partition, which could deadlock with DETACH.
    direct = [f"LOCK ONLY post IN ACCESS SHARE MODE; {write_to(name)}" for name in ("mid", "top")]
    with a.counting() as counts, traffic(cluster, db, [*direct, MOVE]):
        for _ in range(15):
            for change in ATTACH, "ALTER TABLE post DETACH PARTITION top":
                a.run(f"LOCK post; {change}")
                a.run("SELECT pg_sleep(0.03)")
    assert counts.hits > 0
    assert_follows_writes(a, b)
