"""A row, a batch and a page with psycopg 3. PG* variables say where to connect."""

from typing import Any, Optional

import psycopg
from psycopg.rows import dict_row

Row = dict[str, Any]


def get_post(db: psycopg.Connection[Row], post_id: int) -> Optional[Row]:
    return db.execute("SELECT * FROM hotcache.get(NULL::posts, %s)", [post_id]).fetchone()


def get_posts(db: psycopg.Connection[Row], ids: list[int]) -> list[Row]:
    return db.execute("SELECT * FROM hotcache.get_many(NULL::posts, %s)", [ids]).fetchall()


def tag_page(db: psycopg.Connection[Row], tag: str, page: int) -> Row:
    query = "SELECT hotcache.page_json('posts', 'posts_by_tag', %s, %s, per_page => 3)"
    (row,) = db.execute(query, [tag, page])
    return row["page_json"]


def main() -> None:
    with psycopg.connect(autocommit=True, row_factory=dict_row) as db:
        post = get_post(db, 42)
        print(post["title"] if post else "no such post")
        print(*(post["id"] for post in get_posts(db, [7, 999, 3])))
        page = tag_page(db, "odd", 2)
        print(*(post["id"] for post in page["rows"]), "of", page["total"])


if __name__ == "__main__":
    main()
