"""Pages of 20 with their totals, beside an index scan and a count."""

from random import Random

from runner.model import Line, Request, Side

from .rows import plain_sql, shuffled

TAGS = 1000
BLOG_TABLES = ("blogs", "tag_blogs")

TAG_TOTAL = "SELECT count(*) FROM tag_blogs WHERE tag = $1"
TAG_LINKS = "FROM tag_blogs WHERE tag = $1 ORDER BY posted DESC, blog_id DESC LIMIT 20"
TAG_ROWS = (
    f"FROM (SELECT blog_id, posted {TAG_LINKS}) link JOIN blogs b ON b.id = link.blog_id"
    " ORDER BY link.posted DESC, link.blog_id DESC"
)
FRONT_TOTAL = "SELECT count(*) FROM blogs"
FRONT_ROWS = "FROM blogs b ORDER BY posted DESC, id DESC LIMIT 20"


def page_as_json(total: str, rows: str) -> str:
    return (
        f"SELECT json_build_object('total', ({total}), 'page', 1, 'per_page', 20,"
        f" 'rows', (SELECT json_agg(page) FROM (SELECT b.* {rows}) page))"
    )


def cached_page(list_and_filter: str) -> Side:
    return Side(
        [
            f"SELECT *, (SELECT hotcache.total({list_and_filter}))"
            f" FROM hotcache.page(NULL::blogs, {list_and_filter})"
        ]
    )


def every_tag(random: Random) -> list[Request]:
    return [Request([f"tag{number}"]) for number in shuffled(random, TAGS)]


def no_params(random: Random) -> list[Request]:
    return [Request()]


def by_tag(name: str, plain: str, cached: Side, target: float) -> Line:
    return Line(name, plain_sql(plain), cached, every_tag, target, watch=BLOG_TABLES)


TAG_LIST = "'tag_blogs_by_tag', $1::text"
TAG_JSON = page_as_json(TAG_TOTAL, TAG_ROWS)
CACHED_TAG_JSON = f"SELECT hotcache.page_json('blogs', {TAG_LIST})"

LINES = [
    by_tag("tag_page", f"SELECT b.*, ({TAG_TOTAL}) {TAG_ROWS}", cached_page(TAG_LIST), 7),
    by_tag("tag_page_json", TAG_JSON, Side([CACHED_TAG_JSON]), 15),
    Line(
        "front_page",
        # Pipelining saves nothing on a query of 30 ms, and would stretch its rounds.
        peers=plain_sql(f"SELECT b.*, ({FRONT_TOTAL}) {FRONT_ROWS}", depth=1),
        hotcache=cached_page("'blogs_newest'"),
        requests=no_params,
        target=1000,
    ),
]
