"""A blog's traffic, reads and writes together, on a copy with 50,000 posts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from runner.model import Line, Request

from .lists import CACHED_TAG_JSON, FRONT_ROWS, FRONT_TOTAL, TAG_JSON, TAGS, page_as_json
from .rows import BLOGS, HOT_KEYS, PEER_SETTINGS
from .writes import INSERT, SCHEMAS, UPDATE, copies, in_schema

REQUESTS = 2000


class Action(NamedTuple):
    share: float  # of the reads, or of the writes
    params: Callable[[Random], Sequence[object]]
    plain: str
    cached: str


def any_post(random: Random) -> int:
    return random.randint(1, 2000)


def any_tag(random: Random) -> str:
    return f"tag{random.randint(1, TAGS)}"


PUBLISH = (
    f"WITH post AS ({INSERT} RETURNING id, posted)"
    " INSERT INTO tag_blogs SELECT $3, id, posted FROM post"
)
READS = [
    Action(0.7, lambda random: [any_post(random)], *BLOGS.read_one(json=True)),
    Action(0.25, lambda random: [any_tag(random)], TAG_JSON, CACHED_TAG_JSON),
    Action(
        0.05,
        lambda random: [],
        page_as_json(FRONT_TOTAL, FRONT_ROWS),
        "SELECT hotcache.page_json('blogs', 'blogs_newest')",
    ),
]
WRITES = [
    Action(0.8, lambda random: [any_post(random), f"Edit {random.random()}"], UPDATE, UPDATE),
    Action(0.2, lambda random: [any_post(random), "News", any_tag(random)], PUBLISH, PUBLISH),
]
ACTIONS = READS + WRITES


def blog_load(write_percent: int) -> Line:
    weights = [action.share * (100 - write_percent) for action in READS]
    weights += [action.share * write_percent for action in WRITES]

    def requests(random: Random) -> list[Request]:
        chosen = random.choices(range(len(ACTIONS)), weights, k=REQUESTS)
        return [Request(ACTIONS[number].params(random), number) for number in chosen]

    plain = in_schema("plain", *(action.plain for action in ACTIONS))
    return Line(
        f"mixed.{write_percent}_percent_writes",
        peers={"sql": replace(plain, settings={**plain.settings, **PEER_SETTINGS})},
        hotcache=in_schema("cached", *(action.cached for action in ACTIONS)),
        requests=requests,
        target=1,
        depth=1,
        once=True,  # so that both copies take the same writes
        setup=[
            *copies(HOT_KEYS),
            *(f"CALL copy_tags('{schema}')" for schema in SCHEMAS),
            *(f"VACUUM (ANALYZE) {schema}.blogs, {schema}.tag_blogs" for schema in SCHEMAS),
        ],
        watch=["cached.blogs", "cached.tag_blogs"],
        # The rehearsal shares its transactions with writes, so it fills little.
        warm=[
            f"SELECT hotcache.get_json('cached.blogs', n) FROM generate_series(1, {HOT_KEYS}) n",
            "SELECT hotcache.page_json('cached.blogs', 'cached.tag_blogs_by_tag', 'tag' || n)"
            f" FROM generate_series(1, {TAGS}) n",
        ],
    )


LINES = [blog_load(1), blog_load(10)]
