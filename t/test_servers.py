"""Servers with several databases, without the library preloaded, and in recovery."""

from fruit import SCHEMA, names

LISTS = """SELECT hotcache.total('fruit_pkey'),
                  hotcache.page_json('fruit', 'fruit_pkey', per_page => 1) -> 'rows',
                  hotcache.query_page_json('fruit', 'SELECT id FROM fruit') -> 'total'"""


def test_databases_with_the_same_table_oid_stay_apart(cluster):
    with cluster.connect(cluster.create_database("original")) as session:
        session.run(SCHEMA)
    cluster.connect().run("CREATE DATABASE twin TEMPLATE original")
    original, twin = cluster.connect("original"), cluster.connect("twin")
    assert original.cached(names(1, 2)) == "apple|pear"
    twin.run("UPDATE fruit SET name = 'fig'")
    assert twin.cached(names(1)) == "fig"
    assert twin.text("SELECT key FROM hotcache.entries") == "1"
    twin.run("SELECT hotcache.flush('fruit')")
    assert original.hit(names(1, 2)) == "apple|pear"


def test_without_preload_everything_works_uncached(new_cluster):
    cluster = new_cluster({"shared_preload_libraries": None})
    session = cluster.connect()
    session.run(SCHEMA)
    assert session.text(names(1)) == "apple"
    session.run("UPDATE fruit SET name = 'fig'; DELETE FROM fruit WHERE id = 2")
    assert session.bypassed(names(1, 2)) == "fig|NULL"
    assert session.bypassed(LISTS) == '2|[{"id":1,"name":"fig"}]|2'
    ((state, reason),) = session.run("SELECT state, reason FROM hotcache.tables")
    assert state == "bypassed" and "shared_preload_libraries" in reason
    session.run("SELECT hotcache.evict('fruit', 1), hotcache.flush(), hotcache.refresh()")
    assert session.text("TABLE hotcache.entries") == ""

    cluster.restart({"shared_preload_libraries": "hotcache"})
    assert cluster.connect().cached(names(1, 2)) == "fig|NULL"


def test_standby_reads_the_table(new_cluster):
    primary = new_cluster()
    writer = primary.connect()
    writer.run(SCHEMA)
    standby = primary.standby()
    reader = standby.connect()
    assert reader.bypassed(names(1)) == "apple"
    writer.run("UPDATE fruit SET name = 'fig'; DELETE FROM fruit WHERE id = 2")
    primary.wait_for_replay(standby)
    assert reader.bypassed(names(1, 2)) == "fig|NULL"
    assert reader.bypassed(LISTS) == '2|[{"id":1,"name":"fig"}]|2'
    standby.promote()
    assert reader.cached(names(1, 2)) == "fig|NULL"
