"""What watching adds to writes, and what loading the library adds to everything else."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from runner.model import Background, Line, Request, Requests, Side, costs_at_most

from .lists import no_params
from .rows import GET, HOT_KEYS, shuffled

SCHEMAS = ("plain", "cached")
WRITTEN_KEYS = 10_000

UPDATE = "UPDATE blogs SET title = $2 WHERE id = $1"
INSERT = (
    "INSERT INTO blogs SELECT id, $2, repeat('content ', 25), $1, 'author' || $1::int,"
    " to_timestamp(1577836800 + id * 90) FROM nextval('new_ids') id"
)
SOME_KEYS = f"ARRAY(SELECT generate_series(1, {WRITTEN_KEYS}))"
READ_SOME = f"SELECT * FROM hotcache.get_many(NULL::cached.blogs, {SOME_KEYS})"
ROWS_MATCH = (
    f"SELECT NOT EXISTS (SELECT * FROM cached.blogs WHERE id <= {WRITTEN_KEYS} EXCEPT {READ_SOME})"
)


def copies(posts: int, fillfactor: int = 100) -> list[str]:
    return [f"CALL copy_blog('{schema}', {posts}, {fillfactor})" for schema in SCHEMAS]


def in_schema(schema: str, *statements: str) -> Side:
    return Side(statements, settings={"search_path": schema})


def new_titles(random: Random) -> list[Request]:
    return [
        Request([key, f"Post {key} on {random.getrandbits(80):020x}"])
        for key in shuffled(random, WRITTEN_KEYS)
    ]


def new_posts(random: Random) -> list[Request]:
    """Spread over a hundred authors, the first of whom has a list in use."""
    return [Request([author, f"A new post by author {author}"]) for author in shuffled(random, 100)]


def write(name: str, statement: str, requests: Requests, most: float) -> Line:
    """Room is left on each page so that updates are HOT from the first round on."""
    return Line(
        name,
        peers={"unwatched": in_schema("plain", statement)},
        hotcache=in_schema("cached", statement),
        requests=requests,
        target=costs_at_most(most),
        depth=1,
        setup=copies(HOT_KEYS, fillfactor=80),
        watch=["cached.blogs"],
    )


def with_lists_in_use(line: Line) -> Line:
    """A reader keeps two lists alive.  It runs during the peer's rounds too, for fairness."""
    lists = [
        "hotcache.ids(NULL::blogs, 'blogs_newest')",
        "hotcache.ids(NULL::blogs, 'blogs_by_author', 1)",
    ]
    reader = Background(in_schema("cached", f"SELECT {', '.join(lists)}"), no_params, rate=200)
    return replace(
        line,
        peers={name: replace(side, background=reader) for name, side in line.peers.items()},
        hotcache=replace(line.hotcache, background=reader),
        warm=["SET LOCAL search_path = cached; " + reader.side.statements[0]],
        probe="SELECT hotcache.total('cached.blogs_newest') = count(*) FROM cached.blogs",
    )


def peak_memory(event: str, statement: str) -> list[str]:
    return [
        "SET LOCAL search_path = cached",
        f"CREATE TRIGGER sample_memory AFTER {event} ON blogs FOR EACH ROW"
        " WHEN (new.id % 1000 = 0) EXECUTE FUNCTION public.sample_memory()",
        statement,
        "SELECT round(max(staging) / 1048576.0, 1)::float8 AS peak_staging_mb,"
        " round(max(trigger_queue) / 1048576.0, 1)::float8 AS trigger_queue_mb"
        " FROM public.memory_samples",
    ]


def bulk(name: str, event: str, statement: str, posts: int, setup: Sequence[str] = ()) -> Line:
    """Each round begins with a new table of that many posts, the first of them cached."""

    def side(schema: str, *then: str) -> Side:
        reset = [f"CALL copy_blog('{schema}', {posts})", *then, "CHECKPOINT"]
        return replace(in_schema(schema, statement), reset=reset)

    return Line(
        name,
        peers={"unwatched": side("plain")},
        hotcache=side("cached", "SELECT hotcache.watch('cached.blogs')", READ_SOME),
        requests=no_params,
        target=costs_at_most(1.2),
        bulk=True,
        setup=[*copies(0), *setup],
        probe=ROWS_MATCH,
        gauge=peak_memory(event, statement),
    )


def unwatched(name: str, statement: str, requests: Requests, depth: int) -> Line:
    """The target leaves 2% for noise."""
    side = in_schema("plain", statement)
    return Line(
        name,
        peers={"not loaded": replace(side, server="bare")},
        hotcache=side,
        requests=requests,
        target=costs_at_most(1.02),
        depth=depth,
        setup=[f"CALL copy_blog('plain', {HOT_KEYS}, 80)"],
    )


# COPY reads a path relative to the data directory, but writes only to an absolute one.
DUMP_BLOG = """DO $$ BEGIN
    EXECUTE format('COPY public.blogs TO %L', current_setting('data_directory') || '/blogs.tsv');
END $$"""

LINES = [
    replace(write("update", UPDATE, new_titles, 1.1), warm=[READ_SOME], probe=ROWS_MATCH),
    with_lists_in_use(write("insert", INSERT, new_posts, 1.15)),
    unwatched("unwatched_select", "SELECT * FROM blogs WHERE id = $1", GET.requests, depth=16),
    unwatched("unwatched_update", UPDATE, new_titles, depth=1),
    bulk("bulk_copy", "INSERT", "COPY blogs FROM 'blogs.tsv'", posts=0, setup=[DUMP_BLOG]),
    bulk("bulk_update", "UPDATE", "UPDATE blogs SET title = upper(title)", posts=1_000_000),
]
