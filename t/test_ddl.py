"""Answers stay right through schema changes and maintenance, and caching resumes by itself."""

import pytest
from posts import (
    COLUMNS,
    SCHEMA,
    STATE,
    THROUGH_CACHE,
    WRITE,
    assert_bypassed,
    assert_cached,
    assert_follows_writes,
    assert_right,
    traffic,
)

SETTINGS = {"allow_in_place_tablespaces": "on"}

# Each list is applied in order to one table.
ALTERATIONS = {
    "columns": [
        "ADD plain int",
        "ADD constant text DEFAULT 'c'",
        "ADD volatile float8 DEFAULT random()",
        "ADD serial int GENERATED ALWAYS AS IDENTITY",
        "ADD twice int GENERATED ALWAYS AS (pos * 2) STORED",
        "ALTER twice DROP EXPRESSION",
        "ALTER serial DROP IDENTITY",
        "RENAME plain TO renamed",
        "DROP constant",
        "ALTER body SET DEFAULT 'd'",
        "ALTER body SET NOT NULL",
        "ALTER body DROP NOT NULL",
        "ALTER body SET STATISTICS 5",
        "ALTER body SET (n_distinct = 3)",
        "ALTER body SET STORAGE EXTERNAL",
        "ALTER body SET COMPRESSION pglz",
    ],
    "types": [
        "ALTER body TYPE varchar",
        "ALTER body TYPE text USING upper(body)",
        "ALTER pos TYPE numeric USING 6 - pos",
        'ALTER topic TYPE text COLLATE "POSIX"',
        "ALTER topic TYPE char(1)",
        "ALTER id TYPE bigint USING 26 - id",
        "ALTER id TYPE numeric",
    ],
    "constraints": [
        "ADD CONSTRAINT positive CHECK (id > 0) NOT VALID",
        "VALIDATE CONSTRAINT positive",
        "RENAME CONSTRAINT positive TO above_zero",
        "DROP CONSTRAINT above_zero",
        "DROP CONSTRAINT post_pkey, ADD PRIMARY KEY (id) INCLUDE (body)",
        "ADD parent int DEFAULT 1 CONSTRAINT tree REFERENCES post",
        "ALTER CONSTRAINT tree DEFERRABLE",
        "ADD UNIQUE (body)",
        "ADD EXCLUDE (id WITH =)",
    ],
    "storage": [
        "SET (fillfactor = 50)",
        "RESET (fillfactor)",
        "SET UNLOGGED",
        "SET LOGGED",
        "SET TABLESPACE space",
        "CLUSTER ON by_topic",
        "SET WITHOUT CLUSTER",
        "SET ACCESS METHOD heap",
        "REPLICA IDENTITY FULL",
    ],
    "standing": [
        "OWNER TO pg_monitor",
        "ENABLE ROW LEVEL SECURITY",
        "FORCE ROW LEVEL SECURITY",
        "DISABLE ROW LEVEL SECURITY",
        "INHERIT base",
        "NO INHERIT base",
        "OF shape",
        "NOT OF",
        "ENABLE TRIGGER ALL",
        "ENABLE TRIGGER USER",
        "SET SCHEMA other",
        "RENAME TO article; ALTER TABLE article RENAME TO post",
    ],
}

MAINTENANCE = [
    "CLUSTER post USING by_topic",
    "VACUUM FULL post",
    "VACUUM FULL pg_class, pg_trigger",
    "REINDEX TABLE post",
    "REINDEX INDEX by_topic",
    "REINDEX TABLE CONCURRENTLY post",
    "REINDEX INDEX CONCURRENTLY by_topic",
    "VACUUM (FREEZE, ANALYZE) post",
    "DROP INDEX by_topic; CREATE INDEX by_topic ON post (topic, pos) WITH (fillfactor = 50)",
    "CREATE TEMP TABLE t ON COMMIT DROP AS TABLE post; TRUNCATE post; INSERT INTO post TABLE t",
]


@pytest.mark.parametrize("kind", ALTERATIONS)
def test_alter_table(a, b, kind):
    if kind == "storage":
        a.run("CREATE TABLESPACE space LOCATION ''")
    a.run("CREATE SCHEMA other; CREATE TABLE base (id int)")
    a.run("CREATE TYPE shape AS (id int, topic text, pos int, body text)")
    for session in a, b:
        session.run("SET search_path = public, other")
    assert_cached(b)
    for alteration in ALTERATIONS[kind]:
        print(alteration)
        a.run(f"ALTER TABLE post {alteration}")
        assert_follows_writes(a, b)


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK", "ROLLBACK TO s; COMMIT"])
def test_alterations_among_writes_in_one_transaction(a, b, ending):
    assert_cached(b)
    a.run(f"BEGIN; {WRITE}; SAVEPOINT s")
    for alteration in ALTERATIONS["types"] + ALTERATIONS["columns"]:
        a.run(f"ALTER TABLE post {alteration}")
        assert_right(a)
        a.run(WRITE)
    a.run(ending)
    assert_follows_writes(a, b)


def test_maintenance(a, b):
    assert_cached(b)
    for command in MAINTENANCE:
        print(command)
        a.run(command)
        assert_follows_writes(a, b)


def test_maintenance_under_traffic(cluster, db, a, b):
    rewrites = ["ALTER pos TYPE bigint", "ADD n int DEFAULT random()", "DROP n, ALTER pos TYPE int"]
    with traffic(cluster, db):
        for command in 5 * (MAINTENANCE + [f"ALTER TABLE post {r}" for r in rewrites]):
            if "pg_class" not in command:
                a.run(f"LOCK post; {command}" if ";" in command else command)
                a.run("SELECT pg_sleep(0.01)")
    assert_follows_writes(a, b)


def test_cold_page_does_not_deadlock_with_reindex(a, b):
    """REINDEX TABLE locks one index after the other, and a page uses two."""
    read = "SELECT id FROM hotcache.page(NULL::post, 'by_topic', 'x', per_page => 2)"
    b.run(f"SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan; {read}")
    a.run("SELECT hotcache.flush('post')")
    a.run("BEGIN; ALTER INDEX post_pkey SET TABLESPACE pg_default")  # only takes the lock
    waiting = b.start(read)
    a.wait_until_blocked(b)
    a.run("REINDEX INDEX by_topic; COMMIT")
    assert waiting.result() == "7;21"


@pytest.mark.parametrize(
    "command",
    [
        "VACUUM (FREEZE, ANALYZE) post",
        "CREATE INDEX CONCURRENTLY ON post (body)",
        "CREATE INDEX ON post (body)",
        "ALTER TABLE post SET (fillfactor = 50)",
        "GRANT SELECT ON post TO PUBLIC",
        "SELECT hotcache.watch('post')",
    ],
)
def test_command_that_keeps_the_entries(a, b, command):
    before = b.cached(THROUGH_CACHE)
    a.run(command)
    assert b.hit(THROUGH_CACHE) == before


def test_ddl_on_one_table_leaves_the_others_cached(a, b):
    a.run("CREATE TABLE note (id int PRIMARY KEY, body text); SELECT hotcache.watch('note')")
    before = b.cached(THROUGH_CACHE)
    for command in (
        "ALTER TABLE note ADD n int, ALTER body TYPE varchar(9)",
        "ALTER TABLE note DISABLE TRIGGER ALL",
        "ALTER TABLE note RENAME TO memo",
        "ALTER TABLE memo OWNER TO pg_monitor",
        "CREATE SCHEMA other; ALTER TABLE memo SET SCHEMA other",
        "TRUNCATE other.memo",
        "VACUUM FULL other.memo",
        "REINDEX TABLE CONCURRENTLY other.memo",
        "DROP TABLE other.memo",
        "CREATE TEMP TABLE scratch (n int)",
    ):
        print(command)
        a.run(command)
        assert b.hit(THROUGH_CACHE) == before


@pytest.mark.parametrize(
    "obstacle, reason, remedy",
    [
        (
            "ALTER TABLE post DISABLE TRIGGER ALL",
            "enable it",
            "ALTER TABLE post ENABLE TRIGGER ALL",
        ),
        (
            "ALTER TABLE post ENABLE REPLICA TRIGGER hotcache_post",
            "hotcache.watch()",
            "SELECT hotcache.watch('post')",
        ),
        ("CREATE TABLE reply () INHERITS (post)", "inherit", "DROP TABLE reply"),
        (
            "CREATE TABLE reply (LIKE post); ALTER TABLE reply INHERIT post",
            "inherit",
            "ALTER TABLE reply NO INHERIT post",
        ),
        (
            "ALTER TABLE post DROP CONSTRAINT post_pkey, ADD PRIMARY KEY (id) DEFERRABLE",
            "NOT DEFERRABLE",
            "ALTER TABLE post DROP CONSTRAINT post_pkey, ADD PRIMARY KEY (id)",
        ),
    ],
)
def test_obstacle_is_named_and_caching_resumes_without_it(a, b, obstacle, reason, remedy):
    assert_cached(b)
    a.run(obstacle)
    a.run(WRITE)
    assert_bypassed(b, reason)
    a.run(remedy)
    assert_follows_writes(a, b)


def test_table_without_its_primary_key(a, b):
    assert_cached(b)
    a.run(f"ALTER TABLE post DROP CONSTRAINT post_pkey; {WRITE}")
    assert b.text(STATE) == "bypassed|the table has no primary key; add one"
    b.fails("SELECT hotcache.get_json('post', 1)", "55000")
    a.run("ALTER TABLE post ADD PRIMARY KEY (id)")
    assert_follows_writes(a, b)


def test_views_do_not_queue_behind_a_lock(a, b):
    assert_cached(b)
    a.run("BEGIN; LOCK post")
    assert "locked" in b.text(STATE)
    assert b.text("TABLE hotcache.entries") == b.text("SELECT * FROM hotcache.verify()") == ""


def test_writes_between_disabling_and_enabling_in_one_transaction(a, b):
    assert_cached(b)
    a.run(f"BEGIN; ALTER TABLE post DISABLE TRIGGER ALL; {WRITE}")
    assert_right(a)
    assert_cached(b)
    a.run("ALTER TABLE post ENABLE TRIGGER ALL; COMMIT")
    assert_follows_writes(a, b)


def test_dropped_table_gives_its_memory_back(a, b):
    a.run("SELECT hotcache.flush()")
    assert_cached(b)
    a.run("DROP TABLE post CASCADE")
    assert b.text("SELECT entries, bytes_used FROM hotcache.stats") == "0|0"
    a.run(SCHEMA.replace(COLUMNS, "body text, pos int, topic text, id bigint PRIMARY KEY"))
    assert_follows_writes(a, b)


def test_pg_repack(cluster, db, a, b):
    if not a.run("SELECT 1 FROM pg_available_extensions WHERE name = 'pg_repack' LIMIT 1"):
        pytest.skip("pg_repack is not installed for this server")
    a.run("CREATE EXTENSION pg_repack")
    with traffic(cluster, db):
        for options in ["--no-order"], ["--order-by=pos"], ["--only-indexes"]:
            files = a.text("SELECT pg_relation_filenode('by_topic')")
            cluster.run("pg_repack", "--no-kill-backend", "--table=post", *options, db)
            assert a.text("SELECT pg_relation_filenode('by_topic')") != files
    assert_follows_writes(a, b)
