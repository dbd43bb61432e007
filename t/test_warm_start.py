"""Saving the hottest keys, and reloading them after a restart."""

import re
import shutil

import pytest

from harness import wait_until

ON = {"hotcache.warm_start": "on"}

SCHEMA = """
    CREATE TABLE t (id int PRIMARY KEY, tag text, v text);
    CREATE INDEX by_tag ON t (tag, id DESC);
    INSERT INTO t SELECT i, 'tag' || i % 3, 'secret' || i FROM generate_series(1, 1000) i;
    SELECT hotcache.watch('t', replicate => true);
"""

# A reload of this list sleeps for as long as the table "brake" has a row.
SLOW_LIST = """
    CREATE TABLE brake ();
    CREATE FUNCTION slow(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
        $$ BEGIN PERFORM pg_sleep(600) FROM public.brake; RETURN id; END $$;
    CREATE TABLE s (id int PRIMARY KEY);
    CREATE INDEX slow_list ON s (id) WHERE id > slow(0);
    INSERT INTO s VALUES (1);
    SELECT hotcache.watch('s');
"""

SLEEPING_LOADER = """
    SELECT max(pid) FROM pg_stat_activity
    WHERE backend_type = 'hotcache loader' AND wait_event = 'PgSleep'
"""

ENTRIES = "SELECT relation, kind, key, heat FROM hotcache.entries ORDER BY 1, 2, 3"


def rows(first, last, table="t"):
    keys = f"ARRAY(SELECT generate_series({first}, {last}))"
    return f"SELECT count(*) FROM hotcache.get_many(NULL::{table}, {keys})"


def reloads(cluster):
    """The rows and lists loaded, and the keys saved, for each reload that has ended."""
    pattern = r"hotcache reloaded (\d+) rows and lists from (\d+) saved keys"
    return [(int(loaded), int(saved)) for loaded, saved in re.findall(pattern, cluster.log())]


def start_and_reload(cluster):
    before = len(reloads(cluster))
    cluster.start()
    return wait_until(lambda: reloads(cluster)[before:], "a reload")[0]


def restart_and_reload(cluster, settings=None):
    cluster.stop()
    cluster.configure(settings or {})
    return start_and_reload(cluster)


def key_file(cluster):
    return cluster.data / "hotcache.keys"


def crash_with_saved_keys(cluster, session, change):
    """Leaves a file that was saved before the change."""
    database = session.value("SELECT current_database()")
    restart_and_reload(cluster)
    cluster.connect(database).run(change)
    cluster.crash()


def put_on_the_brake(session):
    session.run(SLOW_LIST)
    for _ in range(10):
        session.run("SELECT hotcache.total('slow_list')")
    session.run("INSERT INTO brake DEFAULT VALUES")


@pytest.fixture
def server(new_cluster):
    server = new_cluster({"hotcache.warm_start": None})  # on by default
    server.connect().run(SCHEMA)
    return server


def test_rows_and_lists_come_back_with_their_heat(server):
    other = server.create_database("other")
    reads = [
        rows(1, 300),
        "SELECT v FROM hotcache.get(NULL::t, 5000)",
        "SELECT id FROM hotcache.page(NULL::t, 'by_tag', 'tag1', page => 9)",
        "SELECT hotcache.total('by_tag', 'tag2')",
        "SELECT hotcache.total('t_pkey')",
    ]
    server.connect(other).run(SCHEMA)
    before = {}
    for database in ("postgres", other):
        session = server.connect(database)
        answers = [session.cached(read) for read in reads + 5 * reads[2:3]][: len(reads)]
        before[database] = session.text(ENTRIES)

    for _ in range(2):
        assert restart_and_reload(server) == (646, 648)
        assert server.connect().text("SELECT hits, misses FROM hotcache.stats") == "0|0"
        assert {name: server.connect(name).text(ENTRIES) for name in before} == before
    session = server.connect(other)
    assert [session.hit(read) for read in reads] == answers
    assert session.text("SELECT * FROM hotcache.verify()") == ""
    assert b"secret" not in key_file(server).read_bytes()


def test_json_comes_back_as_rows_and_queries_do_not(server):
    session = server.connect()
    json = session.text("SELECT hotcache.get_json('t', 1)")
    session.run("SELECT hotcache.query_page(NULL::t, 'SELECT id FROM t WHERE id < 0')")
    assert restart_and_reload(server) == (1, 1)
    assert server.connect().hit("SELECT hotcache.get_json('t', 1)") == json


def test_timed_save_survives_a_crash_and_rows_are_current(server):
    session = server.connect()
    session.run(rows(1, 10))
    server.configure({"hotcache.save_interval": "1s"})
    server.reload()
    wait_until(key_file(server).exists, "a timed save")
    session.run("UPDATE t SET v = 'new' WHERE id = 1; DELETE FROM t WHERE id = 2")
    server.crash()
    assert start_and_reload(server) == (9, 10)
    assert server.connect().hit("SELECT v FROM hotcache.get_many(NULL::t, ARRAY[1, 2])") == "new"


def test_off_saves_and_loads_nothing(server):
    server.connect().run(rows(1, 10))
    server.restart({"hotcache.warm_start": "off"})
    saved = key_file(server).read_bytes()
    session = server.connect()
    session.wait_until("SELECT worker_pid FROM hotcache.stats")
    session.run(rows(11, 30))
    assert restart_and_reload(server, ON) == (10, 10)
    assert len(reloads(server)) == 1 and key_file(server).read_bytes() == saved


@pytest.mark.parametrize(
    "before, after", [({"maintenance_work_mem": "1MB"}, {}), ({}, {"hotcache.size": "4MB"})]
)
def test_the_hottest_win_when_not_all_fit(server, before, after):
    server.restart(before)
    session = server.connect()
    session.run("INSERT INTO t SELECT i, '', repeat('x', 60) FROM generate_series(1001, 90000) i")
    session.run(rows(1, 90000))
    for _ in range(3):
        session.run(rows(80001, 81000))
    loaded, saved = restart_and_reload(server, after)
    assert 10000 < loaded < 60000 and saved == (loaded if before else 90000)
    assert server.connect().hit(rows(80001, 81000)) == "1000"


def test_a_damaged_file_is_ignored(server):
    server.connect().run(rows(1, 500))
    server.stop()
    good = key_file(server).read_bytes()

    def flipped(offset):
        return good[:offset] + bytes([good[offset] ^ 0x40]) + good[offset:][1:]

    damaged = [b"", good[:32], good[:-1], good + b"\0", *map(flipped, (0, 24, 38, 100, 3000))]
    cases = [(content, "It is damaged") for content in damaged]
    cases += [(flipped(8), "another version"), (flipped(16), "another cluster")]
    for number, (content, reason) in enumerate(cases, 1):
        key_file(server).write_bytes(content)
        server.start()
        lines = r'ignoring file "hotcache.keys"\n.*DETAIL: (.*)'
        found = wait_until(lambda: re.findall(lines, server.log())[number - 1 :], "a log line")
        assert reason in found[0]
        assert server.connect().value("SELECT entries FROM hotcache.stats") == 0
        server.stop()
    assert not reloads(server)


def test_a_failed_save_keeps_the_old_file_and_the_worker(server):
    server.connect().run(rows(1, 10))
    restart_and_reload(server, {"hotcache.save_interval": "1s"})
    session = server.connect()
    worker = session.value("SELECT worker_pid FROM hotcache.stats")
    (server.data / "pgsql_tmp.hotcache.keys").mkdir()
    wait_until(lambda: "could not write file" in server.log(), "a failed save")
    session.run(rows(11, 20))
    assert session.value("SELECT worker_pid FROM hotcache.stats") == worker
    assert restart_and_reload(server) == (10, 10)


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t ALTER id TYPE text",
        "ALTER TABLE t ALTER id TYPE oid",  # no rewrite
        "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v, tag)",
        "DROP TABLE t;" + SCHEMA,
        "SELECT hotcache.unwatch('t')",
        "DROP EXTENSION hotcache CASCADE; CREATE EXTENSION hotcache",
    ],
)
def test_keys_of_a_changed_table_are_passed_over(server, change):
    session = server.connect()
    session.run(rows(1, 10))
    session.run("SELECT hotcache.total('by_tag', 'tag1')")
    crash_with_saved_keys(server, session, change)
    assert start_and_reload(server) == (0, 11)
    assert server.connect().value("SELECT entries FROM hotcache.stats") == 0
    assert "ERROR" not in server.log()


@pytest.mark.parametrize(
    "ours, theirs, read",
    [
        (
            "CREATE TABLE u (id int PRIMARY KEY)",
            "CREATE TABLE u (id name PRIMARY KEY)",
            "SELECT hotcache.get(NULL::u, 1)",
        ),
        (
            "CREATE TABLE u (id int PRIMARY KEY, k uuid); CREATE INDEX i ON u (id)",
            "CREATE TABLE u (id int PRIMARY KEY, k uuid); CREATE INDEX i ON u (k)",
            "SELECT hotcache.total('i', 1)",
        ),
    ],
)
def test_an_oid_that_was_used_again(server, ours, theirs, read):
    """Two copies of one cluster hand out the same OIDs, as one does that has lost some WAL."""
    session = server.connect()
    session.run(rows(1, 10))
    restart_and_reload(server)
    server.stop()
    copy = server.folder / "copy"
    server.run("cp", "-a", server.data, copy)
    oids = "SELECT string_agg(oid::text, ',' ORDER BY oid) FROM pg_class WHERE relname ~ '^[ui]$'"

    start_and_reload(server)
    session = server.connect()
    session.run(f"{ours}; SELECT hotcache.watch('u')")
    session.cached(read)
    first_oids = session.value(oids)
    server.stop()
    saved = key_file(server).read_bytes()

    shutil.rmtree(server.data)
    copy.rename(server.data)
    start_and_reload(server)
    session = server.connect()
    session.run(f"{theirs}; SELECT hotcache.watch('u')")
    assert session.value(oids) == first_oids
    server.stop()
    key_file(server).write_bytes(saved)
    assert start_and_reload(server) == (10, 11)
    assert server.connect().value("SELECT entries FROM hotcache.stats") == 10


def test_users_code_runs_as_the_owner_and_restricted(server):
    session = server.connect()
    session.run(
        """
        CREATE ROLE author; GRANT CREATE ON SCHEMA public TO author;
        ALTER DATABASE postgres SET default_transaction_isolation = serializable;
        SET ROLE author;
        CREATE FUNCTION noisy(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            IF current_setting('transaction_read_only')::bool THEN
                RAISE LOG 'running as %', current_user;
                PERFORM set_config('role', 'none', false);
            END IF;
            RETURN id;
        END $$;
        CREATE TABLE u (id int PRIMARY KEY);
        CREATE INDEX noisy_list ON u (id) WHERE id > noisy(0);
        INSERT INTO u VALUES (1);
        SELECT hotcache.watch('u');
        """
    )
    session.run("RESET ROLE")
    for _ in range(5):
        session.run("SELECT hotcache.total('noisy_list')")
    session.run(f"{rows(1, 1, 'u')}; {rows(1, 10)}")
    assert restart_and_reload(server) == (11, 12)
    assert set(re.findall(r"LOG:  running as (\w+)", server.log())) == {"author"}
    assert 'cannot set parameter "role" within security-' in server.log()


def test_an_unfinished_reload_keeps_the_file(server):
    session = server.connect()
    session.run(rows(1, 100))
    put_on_the_brake(session)
    server.restart({"hotcache.save_interval": "1s"})
    saved = key_file(server).read_bytes()
    session = server.connect()
    session.wait_until(SLEEPING_LOADER)
    progress = "SELECT relation, keys_total, keys_done, loaded FROM hotcache.warming"
    wait_until(lambda: session.text(progress) == "NULL|101|1|0", "progress")
    session.run("SELECT pg_sleep(1.5); DELETE FROM brake")
    session.run("CREATE ROLE somebody; SET ROLE somebody")
    assert session.text(progress) == ""
    server.stop()
    assert key_file(server).read_bytes() == saved
    assert start_and_reload(server) == (101, 101)
    assert server.connect().text(progress) == ""


@pytest.mark.parametrize("victim, loaded", [("loader", 100), ("worker", 101)])
def test_a_reload_outlives_its_processes(server, victim, loaded):
    session = server.connect()
    session.run(rows(1, 100))
    put_on_the_brake(session)
    server.restart()
    session = server.connect()
    session.wait_until(SLEEPING_LOADER)
    session.run("DELETE FROM brake")
    session.run(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = %s",
        f"hotcache {victim}",
    )
    assert wait_until(lambda: reloads(server), "the reload") == [(loaded, 101)]
    assert session.hit(rows(1, 100)) == "100"


def test_drop_database_is_not_blocked(server):
    server.connect().run(rows(1, 100))
    session = server.connect(server.create_database("doomed"))
    put_on_the_brake(session)
    session.run(rows(1, 1, "s"))
    server.restart()
    session = server.connect()
    session.wait_until(SLEEPING_LOADER)
    session.run("DROP DATABASE doomed")
    assert wait_until(lambda: reloads(server), "the reload") == [(100, 102)]


def test_the_reload_waits_for_prepared_transactions(server):
    session = server.connect()
    session.run(rows(1, 10))
    session.run("BEGIN; CREATE TABLE u (); PREPARE TRANSACTION 'p'")
    server.restart()
    session = server.connect()
    session.wait_until("SELECT count(*) FROM hotcache.warming")
    session.run("SELECT pg_sleep(0.3)")
    assert not reloads(server)
    session.run("COMMIT PREPARED 'p'")
    assert wait_until(lambda: reloads(server), "the reload") == [(10, 10)]


def test_the_reload_waits_for_a_free_worker(server):
    server.connect().run(rows(1, 10))
    server.restart({"max_worker_processes": 1, "max_logical_replication_workers": 0})
    wait_until(lambda: "Increase max_worker_processes" in server.log(), "a log line")
    assert restart_and_reload(server, {"max_worker_processes": 8}) == (10, 10)


def test_a_standby_starts_warm_and_is_warm_after_promotion(server):
    server.connect().run(rows(1, 10))
    restart_and_reload(server)
    standby = server.standby()
    assert wait_until(lambda: reloads(standby), "the reload") == [(10, 10)]
    assert standby.connect().hit(rows(1, 10)) == "10"
    standby.promote()
    assert wait_until(lambda: reloads(standby)[1:], "the second reload") == [(10, 10)]
    assert standby.connect().hit(rows(1, 10)) == "10"


def test_binary_upgrade_mode_leaves_the_file_alone(server):
    server.connect().run(rows(1, 10))
    server.stop()
    saved = key_file(server).read_bytes()
    server.run("pg_ctl", "start", "-o", "-b", "-l", server.folder / "server.log")
    server.connect().run(rows(11, 30))
    server.stop()
    assert key_file(server).read_bytes() == saved and not reloads(server)
