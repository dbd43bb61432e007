"""Eight writers on a handful of rows, while readers compare hotcache with SELECT.

Each comparison is one statement, so both sides have the same snapshot.
"""

import pytest

FAULTS = True
SETTINGS = {"deadlock_timeout": "20ms"}

SCHEMA = """
    CREATE TABLE item (id int PRIMARY KEY, bin int, pos int, version bigserial);
    CREATE INDEX by_bin ON item (bin, pos DESC);
    SELECT hotcache.watch('item');

    CREATE FUNCTION same(cached text, plain text) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        IF cached IS DISTINCT FROM plain THEN
            RAISE 'difference: hotcache gave %, SELECT gave %', cached, plain;
        END IF;
    END $$;
"""

CHOICES = r"""
    \set id random(1, 8)
    \set other random(1, 8)
    \set bin random(1, 3)
    \set pos random(1, 4)
    \set page random(1, 2)
"""

UPSERT = """INSERT INTO item VALUES (:id, :bin, :pos) ON CONFLICT (id)
            DO UPDATE SET bin = :bin, pos = :pos, version = excluded.version;"""
DELETE = "DELETE FROM item WHERE id = :other;"
WRITES = [
    UPSERT,
    UPSERT,
    DELETE,
    "UPDATE item SET version = DEFAULT WHERE id = :id;",
    f"BEGIN;\n{UPSERT}\n{DELETE}\nCOMMIT;",
    f"BEGIN;\n{UPSERT}\n{DELETE}\nROLLBACK;",
    f"BEGIN;\n{UPSERT}\nSAVEPOINT s;\n{DELETE}\nROLLBACK TO s;\nCOMMIT;",
]

ROW_READS = [
    """SELECT same((SELECT r::text FROM hotcache.get(NULL::item, :id::int) r),
                   (SELECT item::text FROM item WHERE id = :id));""",
    """SELECT same(hotcache.get_json('item', :id::int)::text,
                   (SELECT row_to_json(item)::text FROM item WHERE id = :id));""",
    """SELECT same(ARRAY(SELECT hotcache.get_many(NULL::item, ARRAY[1, 2, 3, 4, 5, 6, 7, 8]))::text,
                   ARRAY(SELECT item FROM item ORDER BY id)::text);""",
]

LIST_READS = [
    """SELECT same(ARRAY(SELECT hotcache.page(NULL::item, 'by_bin', :bin::int, :page, 2))::text,
                   ARRAY(SELECT item FROM item WHERE bin = :bin
                         ORDER BY pos DESC, id LIMIT 2 OFFSET (:page - 1) * 2)::text);""",
    """SELECT same(ARRAY(SELECT hotcache.ids(NULL::item, 'by_bin'))::text,
                   ARRAY(SELECT id FROM item ORDER BY bin, pos DESC, id)::text);""",
    """SELECT same(hotcache.total('by_bin', :bin::int)::text, count(*)::text)
       FROM item WHERE bin = :bin;""",
]

QUERY_READS = [
    """SELECT same(ARRAY(SELECT hotcache.query_page(NULL::item,
                             'SELECT id FROM item WHERE pos > 2 ORDER BY version'))::text,
                   ARRAY(SELECT item FROM item WHERE pos > 2 ORDER BY version)::text);""",
    """SELECT same(hotcache.computed(NULL::item, :id::int, 'stamp'),
                   (SELECT stamp(item) FROM item WHERE id = :id));""",
]
SCHEMA += "CREATE FUNCTION stamp(item) RETURNS text IMMUTABLE RETURN $1.version::text;"

READS = {"rows": ROW_READS, "lists": LIST_READS, "queries": QUERY_READS}


def at_both_isolation_levels(reads):
    """Under REPEATABLE READ the snapshot ages, so that commits land between the reads."""
    body = "\n".join(reads)
    return [*reads, f"BEGIN ISOLATION LEVEL REPEATABLE READ;\n{body}\n\\sleep 200 us\n{body}\nEND;"]


def stress(cluster, db, reads, seconds, rate, settings):
    """Run the writers beside the readers, and return what the readers complained of."""
    cluster.configure({"hotcache.apply_delay": 0, "hotcache.fault": "none", **settings})
    cluster.reload()
    options = [f"--time={seconds}", "--random-seed=1", "--protocol=prepared"]
    pace = [f"--rate={rate}"] if rate else []
    writers = cluster.pgbench(db, [CHOICES + w for w in WRITES], "--client=8", *options, *pace)
    scripts = [CHOICES + read for read in at_both_isolation_levels(reads)]
    readers = cluster.pgbench(db, scripts, "--client=3", *options)
    complaints = readers.communicate()[1]
    if readers.returncode != 0:
        writers.terminate()
    errors = writers.communicate()[1]
    assert readers.returncode != 0 or writers.returncode == 0, errors
    return complaints if readers.returncode != 0 else ""


@pytest.mark.parametrize("delay", [0, 500])
@pytest.mark.parametrize("kind", READS)
def test_no_difference_with_most_reads_hitting(cluster, db, a, kind, delay):
    with a.counting() as counts:
        assert stress(cluster, db, READS[kind], 2, 300, {"hotcache.apply_delay": delay}) == ""
    assert a.value("SELECT last_value FROM item_version_seq") > 50
    assert counts.hit_ratio > 0.5, counts


@pytest.mark.parametrize("delay", [0, 500])
def test_no_difference_with_writers_at_full_speed(cluster, db, a, delay):
    reads = ROW_READS + LIST_READS + QUERY_READS
    with a.counting() as counts:
        assert stress(cluster, db, reads, 3, None, {"hotcache.apply_delay": delay}) == ""
    assert counts.hits > 0


@pytest.mark.parametrize("kind", ["rows", "lists"])
def test_readers_see_a_difference_without_the_fence(cluster, db, kind):
    settings = {"hotcache.apply_delay": 500, "hotcache.fault": "fence"}
    assert "difference: hotcache gave" in stress(cluster, db, READS[kind], 30, 300, settings)
