"""A statement that calls get(NULL::t, ..) outlives a change to t wherever a SELECT from t does."""

import psycopg
import pytest
from harness import Session, free_port, wait_until
from posts import READS, SCHEMA  # noqa: F401

GET = "hotcache.get(NULL::post, 1) p"
TABLE = "(SELECT * FROM post WHERE id = 1) p"

CHANGES = {
    "type": "ALTER TABLE post ALTER pos TYPE numeric USING pos + 0.5",
    "add": "ALTER TABLE post ADD extra int DEFAULT 7",
    "drop": "ALTER TABLE post DROP body",
    "rename": "ALTER TABLE post RENAME pos TO place",
    "replace": "ALTER TABLE post DROP pos, ADD pos text DEFAULT 'new'",
    "swap": """ALTER TABLE post RENAME TO old; CREATE TABLE post (pos text, id int PRIMARY KEY);
               INSERT INTO post VALUES ('new', 1); SELECT hotcache.watch('post')""",
}

# Set-up and use of each way to keep a statement. Their results' types do not change.
VALUE = "pos::text || ROW(p.*)::text FROM {source}"
PLPGSQL = "CREATE FUNCTION {name}(k int) RETURNS text LANGUAGE plpgsql AS $$ DECLARE v text; BEGIN "
CALL = "SELECT {name}(1)"
STATEMENTS = {
    "unprepared": ("", f"SELECT 'é'; SELECT {VALUE}"),
    "prepare": (f"PREPARE {{name}}(int) AS SELECT {VALUE} WHERE $1 = 1", "EXECUTE {name}(1)"),
    "cte": (f"PREPARE {{name}} AS WITH w AS (SELECT {VALUE}) TABLE w", "EXECUTE {name}"),
    "into": (PLPGSQL + f"SELECT INTO v {VALUE} WHERE id = k; RETURN v; END $$", CALL),
    "assign": (PLPGSQL + f"v := (SELECT {VALUE} WHERE id = k); RETURN v; END $$", CALL),
    "return": (PLPGSQL + f"RETURN {VALUE} WHERE id = k; END $$", CALL),
    "sql": (
        "CREATE FUNCTION {name}(k int) RETURNS SETOF text STABLE LANGUAGE sql "
        f"AS $$ SELECT {VALUE} WHERE id = k $$",
        "SELECT * FROM {name}(1)",
    ),
}


def outcome(function, *args):
    try:
        return function(*args)
    except psycopg.Error as error:
        return error.sqlstate


def keep(session, name, source):
    """Sets up each kind of statement, and returns how to run them."""
    uses = {}
    for kind, (set_up, use) in STATEMENTS.items():
        session.run(set_up.format(name=f"{name}_{kind}", source=source))
        uses[kind] = use.format(name=f"{name}_{kind}", source=source)
    return uses


@pytest.mark.parametrize("change", CHANGES)
def test_statement_after_a_change(a, b, change):
    ours, theirs = keep(b, "ours", GET), keep(b, "theirs", TABLE)
    for kind in STATEMENTS:
        assert b.cached(ours[kind]) == b.text(theirs[kind])
    a.run(CHANGES[change])
    for kind in STATEMENTS:
        expected = outcome(b.text, theirs[kind])
        assert outcome(b.cached, ours[kind]) == expected, kind
        assert (expected == "42703") == (change == "rename")


@pytest.mark.parametrize("history", ["never run", "planned", "invalidated"])
@pytest.mark.parametrize("change", ["type", "add", "drop", "replace", "swap"])
def test_statement_that_queues_behind_a_change(cluster, db, a, change, history):
    readers = {}
    for kind, (set_up, use) in STATEMENTS.items():
        session = cluster.connect(db)
        session.run(f"SELECT * FROM {GET}; {set_up.format(name=f'by_{kind}', source=GET)}")
        readers[session] = use.format(name=f"by_{kind}", source=GET)
        if history != "never run":
            session.run(readers[session])
    if history == "invalidated":
        a.run("ALTER TABLE post SET (fillfactor = 90)")

    a.run(f"BEGIN; {CHANGES[change]}")
    waiting = [session.start(use) for session, use in readers.items()]
    for session in readers:
        a.wait_until_blocked(session)
    a.run("COMMIT")

    expected = a.text(f"SELECT {VALUE.format(source=TABLE)}")
    assert [outcome(read.result) for read in waiting] == [expected] * len(readers)
    for session in readers:
        session.run("TABLE hotcache.stats")  # hands in its counts
    for session, use in readers.items():
        assert session.cached(use) == expected


@pytest.mark.parametrize("prepare", [False, True])
def test_parameters_of_a_statement_that_queues(a, b, prepare):
    """The protocol's Parse message, which also deduces the types of parameters."""
    read = "SELECT * FROM hotcache.get(NULL::post, %s) WHERE topic = %s"
    b.run(read, "1", "x")
    a.run(f"BEGIN; {CHANGES['type']}, DROP body")
    b.connection.prepare_threshold = 0 if prepare else None
    waiting = b.start(read, "1", "x")
    a.wait_until_blocked(b)
    a.run("COMMIT")
    assert waiting.result() == b.cached(read, "1", "x") == "1|x|1.5"


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        "ALTER pos TYPE bigint USING -pos",
        "ALTER id TYPE bigint",
        "ADD extra int; UPDATE post SET extra = id, pos = 6 - pos",
    ],
)
def test_every_function_queues_behind_a_migration(cluster, db, a, change, prepared):
    readers = {}
    for name, (cached, _) in READS.items():
        session = cluster.connect(db)
        session.run(f"PREPARE read AS SELECT ({cached})::text; EXECUTE read")
        readers[name] = session
    a.run(f"BEGIN; ALTER TABLE post {change}")
    waiting = {}
    for name, session in readers.items():
        waiting[name] = session.start("EXECUTE read" if prepared else f"SELECT {READS[name][0]}")
        a.wait_until_blocked(session)
    a.run("COMMIT")
    for name, (_, plain) in READS.items():
        assert outcome(waiting[name].result) == a.text(f"SELECT {plain}"), name


def test_result_type_that_changes_is_refused_as_for_a_select(a, b):
    b.run(f"PREPARE ours AS SELECT * FROM {GET}; PREPARE theirs AS SELECT * FROM {TABLE}")
    a.run(CHANGES["type"])
    for name in "ours", "theirs":
        b.fails(f"EXECUTE {name}", "0A000", "must not change result type")


@pytest.mark.parametrize(
    "definition",
    [
        f"VIEW v AS SELECT topic FROM {GET}",
        f"FUNCTION v() RETURNS SETOF text STABLE BEGIN ATOMIC SELECT topic FROM {GET}; END",
    ],
)
def test_stored_query(a, b, definition):
    a.run(f"CREATE {definition}")
    b.run(f"PREPARE read AS SELECT * FROM {'v' if 'VIEW' in definition else 'v()'}")
    assert b.cached("EXECUTE read") == "x"
    for change in "ALTER TABLE post ADD extra int", CHANGES["drop"], CHANGES["rename"]:
        a.run(change)
        assert b.cached("EXECUTE read") == "x"
    a.run("ALTER TABLE post RENAME TO article; UPDATE article SET topic = 'z'")
    assert b.cached("EXECUTE read") == "z"
    a.fails("ALTER TABLE article DROP topic", "2BP01")


def test_view_follows_a_rebuilt_index_by_name(a, b):
    a.run("CREATE VIEW by_name AS SELECT hotcache.total('by_topic'::text::regclass)")
    a.run("CREATE VIEW by_oid AS SELECT hotcache.total('by_topic')")
    a.run("REINDEX INDEX CONCURRENTLY by_topic")
    a.run("VACUUM pg_class")
    assert b.cached("TABLE by_name") == "25"
    b.fails("TABLE by_oid", "42P01", "::text::regclass")


@pytest.fixture
def pooler(cluster, db):
    """PgBouncer in transaction mode, with two server connections that it uses in turn."""
    port = free_port()
    settings = f"""[databases]\n{db} = {cluster.conninfo(db)}\n[pgbouncer]
listen_port = {port}\nunix_socket_dir = {cluster.folder}\nauth_type = any
pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"""
    process = cluster.spawn("/usr/sbin/pgbouncer", "-q", cluster.write("pgbouncer.ini", settings))
    try:
        wait_until((cluster.folder / f".s.PGSQL.{port}").exists, "PgBouncer")
        clients = [Session(f"host={cluster.folder} port={port} dbname={db}") for _ in range(2)]
        yield clients
        for client in clients:
            client.connection.close()
    finally:
        process.terminate()
        process.wait()


def test_through_pgbouncer(a, pooler):
    """Plans stay behind in server connections, which pass from client to client."""
    function = STATEMENTS["into"][0].format(name="kept", source=GET)
    a.run(function)
    for client in pooler:
        client.run(f"BEGIN; SELECT kept(1); PREPARE read AS SELECT {VALUE.format(source=GET)}")
    for client in pooler:
        client.run("COMMIT")

    backends = set()
    for change in "add", "type", "drop", "replace":
        pooler[0].run(CHANGES[change])
        expected = a.text(f"SELECT {VALUE.format(source=TABLE)}")
        for client in pooler * 2:
            client.run("BEGIN")
            backends.add(client.value("SELECT pg_backend_pid()"))
            assert client.text("EXECUTE read") == client.text("SELECT kept(1)") == expected
            with client.counting() as counts:
                assert client.text("EXECUTE read") == expected
            assert counts.hits > 0
            client.run("COMMIT")
    assert len(backends) == 2
