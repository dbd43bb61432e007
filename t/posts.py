"""A watched table, and every function that reads it beside the SELECT that it must equal."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from typing import Iterator, Sequence

from harness import Cluster, Session

COLUMNS = "id int PRIMARY KEY, topic text, pos int, body text"

# For a table named post that has those columns.
FURNISH = """
    CREATE INDEX by_topic ON post (topic, pos);
    INSERT INTO post (id, topic, pos, body)
    SELECT n, CASE n % 2 WHEN 1 THEN 'x' ELSE 'y' END, n % 7, 'body ' || n
    FROM generate_series(1, 25) n;
    CREATE FUNCTION headline(p post) RETURNS text IMMUTABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN p::text; END';
    SELECT hotcache.watch('post');
"""

SCHEMA = f"CREATE TABLE post ({COLUMNS}); {FURNISH}"

KEYS = "ARRAY[1, 2, 3, 11, 12, 21, 29, 31, 99]"
BY_KEYS = f"FROM post p WHERE id = ANY ({KEYS}) ORDER BY id"
BY_TOPIC = "FROM post p WHERE topic = 'x' ORDER BY pos, id"
BY_QUERY = "FROM post p WHERE pos > 2 ORDER BY id DESC"


def rows_of(call: str) -> str:
    return f"ARRAY(SELECT r FROM hotcache.{call} r)"


def json_rows(clauses: str) -> str:
    return f"to_jsonb(ARRAY(SELECT p {clauses}))"


# Each is a pair of expressions with the same text.
READS = {
    "get": (rows_of("get(NULL::post, 1)"), "ARRAY(SELECT p FROM post p WHERE id = 1)"),
    "get_many": (rows_of(f"get_many(NULL::post, {KEYS})"), f"ARRAY(SELECT p {BY_KEYS})"),
    "get_json": (
        "hotcache.get_json('post', 11)",
        "(SELECT row_to_json(p) FROM post p WHERE id = 11)",
    ),
    "get_many_json": (f"hotcache.get_many_json('post', {KEYS})::jsonb", json_rows(BY_KEYS)),
    "computed": (
        "hotcache.computed(NULL::post, 21, 'headline')",
        "(SELECT headline(p) FROM post p WHERE id = 21)",
    ),
    "page": (rows_of("page(NULL::post, 'by_topic', 'x')"), f"ARRAY(SELECT p {BY_TOPIC} LIMIT 20)"),
    "page_json": (
        "(hotcache.page_json('post', 'by_topic', 'x', 2, 3) -> 'rows')::jsonb",
        json_rows(f"{BY_TOPIC} LIMIT 3 OFFSET 3"),
    ),
    "ids": (
        rows_of("ids(NULL::post, 'by_topic')"),
        "ARRAY(SELECT id FROM post ORDER BY topic, pos, id LIMIT 20)",
    ),
    "total": ("hotcache.total('by_topic', 'y')", "(SELECT count(*) FROM post WHERE topic = 'y')"),
    "query_page": (
        rows_of(f"query_page(NULL::post, 'SELECT id {BY_QUERY}')"),
        f"ARRAY(SELECT p {BY_QUERY} LIMIT 20)",
    ),
    "query_page_json": (
        f"(hotcache.query_page_json('post', 'SELECT id {BY_QUERY}') -> 'rows')::jsonb",
        json_rows(f"{BY_QUERY} LIMIT 20"),
    ),
}

THROUGH_CACHE = "SELECT " + ", ".join(cached for cached, _ in READS.values())
FROM_TABLE = "SELECT " + ", ".join(plain for _, plain in READS.values())

# Changes what every one of the reads gives.
WRITE = """UPDATE post SET pos = (pos + 3) % 7, body = md5(body),
                           topic = CASE topic WHEN 'x' THEN 'y' ELSE 'x' END"""

STATE = "SELECT state, reason FROM hotcache.tables WHERE relation = 'post'::regclass"


def assert_right(session: Session) -> None:
    assert session.text(THROUGH_CACHE) == session.text(FROM_TABLE)


def assert_cached(session: Session) -> None:
    assert session.cached(THROUGH_CACHE) == session.text(FROM_TABLE)


def assert_bypassed(session: Session, reason: str) -> None:
    assert session.bypassed(THROUGH_CACHE) == session.text(FROM_TABLE)
    ((state, given),) = session.run(STATE)
    assert state == "bypassed" and reason in given, given


def assert_follows_writes(writer: Session, reader: Session) -> None:
    """The table is cached, before a write and after it."""
    assert_cached(reader)
    writer.run(WRITE)
    assert_cached(reader)
    assert reader.text(STATE) == "caching|NULL"
    assert reader.text("SELECT * FROM hotcache.verify()") == ""


def read_until(stop: Event, session: Session) -> None:
    """Alone, a read must take its own locks. Beside its SELECT, it shares a snapshot with it."""
    for name, (cached, plain) in READS.items():
        session.run(f"PREPARE {name}_alone AS SELECT ({cached})::text")
    while not stop.is_set():
        for name, (cached, plain) in READS.items():
            session.run(f"SELECT {cached}")
            session.run(f"EXECUTE {name}_alone")
            ((ours, theirs),) = session.run(f"SELECT ({cached})::text, ({plain})::text")
            assert ours == theirs, name


def write_until(stop: Event, session: Session, write: str) -> None:
    while not stop.is_set():
        session.run(write)
        time.sleep(0.005)


@contextmanager
def traffic(cluster: Cluster, db: str, writes: Sequence[str] = (WRITE,)) -> Iterator[None]:
    """Two readers, and a session for each write, none of which may meet an error."""
    stop = Event()
    sessions = [cluster.connect(db) for _ in range(2 + len(writes))]
    with ThreadPoolExecutor(len(sessions)) as pool:
        loops = [pool.submit(read_until, stop, session) for session in sessions[:2]]
        loops += [pool.submit(write_until, stop, *pair) for pair in zip(sessions[2:], writes)]
        try:
            yield
        finally:
            stop.set()
    for loop, session in zip(loops, sessions):
        loop.result()
        session.close()
