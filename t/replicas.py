"""A replicated table, writes to it, and reads that compare hotcache with SELECT."""

from harness import wait_until

SCHEMA = """
    CREATE TABLE t (id int PRIMARY KEY, bin int, v bigint);
    CREATE INDEX by_bin ON t (bin, v);
    CREATE SEQUENCE versions;
    INSERT INTO t SELECT i, i % 4, 0 FROM generate_series(1, 200) i;
    SELECT hotcache.watch('t', replicate => true);

    CREATE FUNCTION agree(cached text, plain text) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        ASSERT cached IS NOT DISTINCT FROM plain, format('hotcache %s, SELECT %s', cached, plain);
    END $$;
"""

ROW = "SELECT v FROM hotcache.get(NULL::t, 1)"
TOTAL = "SELECT hotcache.total('by_bin', 1)"

# Scripts for pgbench, which sets "rows" with --define.
PICK = "\\set id random(1, :rows)\n\\set bin random(0, 3)\n"
UPDATE = PICK + "UPDATE t SET v = nextval('versions') WHERE id = :id;"
UPSERT = """INSERT INTO t VALUES (:id, :bin, nextval('versions'))
            ON CONFLICT (id) DO UPDATE SET bin = excluded.bin, v = excluded.v;"""
WRITES = [
    UPDATE,
    PICK + UPSERT,
    PICK + "DELETE FROM t WHERE id = :id;",
    PICK + f"BEGIN;\n{UPSERT}\nROLLBACK;",
    PICK + f"BEGIN;\nSAVEPOINT s;\n{UPSERT}\n\\sleep 1 ms\nCOMMIT;",
]

SAME_ROW = """SELECT agree(hotcache.get_json('t', :id::int)::text,
                           (SELECT row_to_json(t)::text FROM t WHERE id = :id));"""
SAME_LISTS = """SELECT agree(ARRAY(SELECT hotcache.page(NULL::t, 'by_bin', :bin::int, 1, 3))::text,
                             ARRAY(SELECT t FROM t WHERE bin = :bin ORDER BY v, id LIMIT 3)::text),
                       agree(hotcache.total('by_bin', :bin::int)::text, count(*)::text),
                       agree(ARRAY(SELECT hotcache.query_page(NULL::t,
                                          'SELECT id FROM t ORDER BY v DESC, id LIMIT 2'))::text,
                             ARRAY(SELECT t FROM t ORDER BY v DESC, id LIMIT 2)::text)
                FROM t WHERE bin = :bin;"""
BOTH = f"{SAME_ROW}\n{SAME_LISTS}\n"
READS = [
    PICK + SAME_ROW,
    PICK + SAME_LISTS,
    PICK + f"BEGIN ISOLATION LEVEL REPEATABLE READ;\n{BOTH}\\sleep 500 us\n{BOTH}END;",
]


def load(cluster, scripts, *options, rows=12, database="postgres"):
    fixed = ["--random-seed=1", f"--define=rows={rows}", "--client=3"]
    return cluster.pgbench(database, scripts, *fixed, *options)


def finish(*loads):
    for running in loads:
        errors = running.communicate()[1]
        assert running.returncode == 0, errors


def settled(session, sql):
    """cached(), once whatever keeps the session from the cache has passed."""

    def hits():
        with session.counting() as counts:
            session.run(sql)
        return counts.hits and not counts.misses and not counts.bypasses

    wait_until(hits, f"a hit for {sql}")
    return session.hit(sql)
