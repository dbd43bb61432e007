"""Other keys, rows, batches and ways of calling than those of the blog's main lines."""

from dataclasses import replace
from hashlib import md5
from random import Random

from runner.model import Line, Request, Side, costs_at_most

from .lists import TAG_LINKS, TAG_LIST, TAG_TOTAL, by_tag, page_as_json
from .rows import BLOGS, GET, GET_JSON, GET_MANY, HOT_KEYS, Table, plain_sql, read, shuffled

NO_SLOWER = 1
JSON_GAIN = 4  # on long rows, and on batches of ten
MISS_COST = 1.4
BYPASS_COST = 1.6

SHORT_ROWS = {
    "text_key": Table(
        "text_keys", key_types={"slug": "text"}, key_of=lambda n: [f"posts/by-slug/{n}"]
    ),
    "uuid_key": Table(
        "uuid_keys", key_types={"id": "uuid"}, key_of=lambda n: [md5(b"%d" % n).hexdigest()]
    ),
    "composite_key": Table(
        "composite_keys",
        key_types={"tenant": "int", "slug": "text"},
        key_of=lambda n: [n % 100, f"post-{n}"],
        record_type="public.tenant_slug",
    ),
    "50_bytes": Table("tiny_rows"),
    "100_columns": Table("hundred_columns", rows=10_000),
    "jsonb": Table("jsonb_rows"),
    "numeric": Table("numeric_rows", key_types={"id": "numeric"}),
    "partitioned": Table("partitioned_blogs"),
}
LONG_ROWS = {"20_kb": Table("articles", rows=1000), "500_kb": Table("huge_rows", rows=50)}


def every_function(shape: str, table: Table, json_target: float) -> list[Line]:
    return [
        read(f"{shape}.get", table, NO_SLOWER),
        read(f"{shape}.get_json", table, json_target, json=True),
        read(f"{shape}.get_many", table, NO_SLOWER, batch=10),
        read(f"{shape}.get_many_json", table, JSON_GAIN, json=True, batch=10),
    ]


def batch_of(size: int, json_target: float, depth: int = 16) -> list[Line]:
    lines = [
        read(f"batch_{size}.get_many", BLOGS, NO_SLOWER, batch=size),
        read(f"batch_{size}.get_many_json", BLOGS, json_target, json=True, batch=size),
    ]
    return [replace(line, depth=depth) for line in lines]


def hitting(percent: int, json: bool, batch: int | None) -> Line:
    """Keys above the hot ones are evicted before each round and read once in it."""
    misses = HOT_KEYS * (100 - percent) // 100

    def requests(random: Random) -> list[Request]:
        numbers = shuffled(random, HOT_KEYS)
        return BLOGS.requests([n + HOT_KEYS if n <= misses else n for n in numbers], batch)

    function = "get" + ("_many" if batch else "") + ("_json" if json else "")
    target = costs_at_most(1 + (MISS_COST - 1) * misses / HOT_KEYS)
    line = read(f"hits_{percent}.{function}", BLOGS, target, json, batch)
    evict = f"SELECT hotcache.evict('blogs', {HOT_KEYS} + n) FROM generate_series(1, {misses}) n"
    return replace(
        line, hotcache=replace(line.hotcache, reset=[evict]), requests=requests, once=True
    )


def variant(kind: str, line: Line) -> Line:
    return replace(line, name=f"{kind}.{line.name}", target=NO_SLOWER)


def disabled(line: Line) -> Line:
    return replace(
        variant("disabled", line),
        hotcache=replace(line.hotcache, settings={"hotcache.enabled": "off"}),
        target=costs_at_most(BYPASS_COST),
    )


def untyped(line: Line) -> Line:
    """The key as most drivers bind it, which reaches hotcache as text."""
    statement = line.hotcache.statements[0].replace("::bigint", "")
    return replace(variant("untyped", line), hotcache=Side([statement]))


def some_authors(random: Random) -> list[Request]:
    return [Request([author]) for author in shuffled(random, 500)]


SEARCH = "FROM blogs b WHERE author_id = $1::int AND title LIKE '%a%'"
SEARCH_ORDER = "ORDER BY posted DESC, id DESC"
SEARCH_ROWS = f"{SEARCH} {SEARCH_ORDER} LIMIT 20"
SEARCH_ARGS = f"$q$SELECT id {SEARCH} {SEARCH_ORDER}$q$, ARRAY[$1::text]"
CACHED_TOTAL = f"SELECT hotcache.total({TAG_LIST})"

OTHER_FUNCTIONS = [
    Line(
        "query_page",
        plain_sql(f"SELECT * {SEARCH_ROWS}"),
        Side([f"SELECT * FROM hotcache.query_page(NULL::blogs, {SEARCH_ARGS})"]),
        some_authors,
        NO_SLOWER,
    ),
    Line(
        "query_page_json",
        plain_sql(page_as_json(f"SELECT count(*) {SEARCH}", SEARCH_ROWS)),
        Side([f"SELECT hotcache.query_page_json('blogs', {SEARCH_ARGS})"]),
        some_authors,
        JSON_GAIN,
    ),
    Line(
        "computed",
        plain_sql("SELECT render(b) FROM blogs b WHERE id = $1"),
        Side(["SELECT hotcache.computed(NULL::blogs, $1::bigint, 'render'::regproc)"]),
        lambda random: BLOGS.requests(shuffled(random, 10_000), None),
        NO_SLOWER,
    ),
    by_tag(
        "ids",
        f"SELECT blog_id {TAG_LINKS}",
        Side([f"SELECT * FROM hotcache.ids(NULL::blogs, {TAG_LIST})"]),
        NO_SLOWER,
    ),
    by_tag("total", TAG_TOTAL, Side([CACHED_TOTAL]), NO_SLOWER),
]

COMMON_READS = [GET, GET_JSON, GET_MANY]

LINES = [
    *(line for item in SHORT_ROWS.items() for line in every_function(*item, NO_SLOWER)),
    *(
        replace(line, depth=1)
        for item in LONG_ROWS.items()
        for line in every_function(*item, JSON_GAIN)
    ),
    *batch_of(1, NO_SLOWER),
    *batch_of(10, JSON_GAIN),
    *batch_of(10_000, JSON_GAIN, depth=1),
    *(untyped(line) for line in COMMON_READS[:2]),
    *(replace(variant("unprepared", line), prepared=False) for line in COMMON_READS),
    *(replace(variant("1_connection", line), depth=1) for line in COMMON_READS),
    *(replace(variant("64_connections", line), depth=1, connections=64) for line in COMMON_READS),
    *(
        hitting(percent, json, batch)
        for percent in (0, 50, 99)
        for batch in (None, 100)
        for json in (False, True)
    ),
    *(disabled(line) for line in COMMON_READS),
    replace(
        read("not_watched.get", Table("unwatched_blogs"), costs_at_most(BYPASS_COST)), watch=[]
    ),
    *OTHER_FUNCTIONS,
]
