"""A blog's JSON API, with every read cached and no line that invalidates anything.

    GET  /posts?page=2&tag=odd   a page and its total, by SQL
    GET  /posts?ids=7,3          a batch, by SQL
    GET  /posts/42               one post, from the Redis port
    POST /posts                  adds {"title": .., "body": .., "tags": [..]}
    PUT  /posts/42               replaces its title and body

It has no logins, so it listens on loopback only. docs/drivers.md says how to run it.
"""

import argparse
import json
import os
import re
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any, Optional
from urllib.parse import parse_qsl, urlsplit

import psycopg
import redis

MAX_BODY = 1_000_000


class Blog:
    """Each method returns JSON, as hotcache keeps it, or None if there is no such post."""

    def __init__(self, database: psycopg.Connection[Any], cache: "redis.Redis[str]") -> None:
        self.database = database
        self.cache = cache

    def value(self, query: str, *params: object) -> Any:
        row = self.database.execute(query, params).fetchone()
        return row[0] if row else None

    def page(self, number: str, tag: Optional[str]) -> str:
        if tag is None:
            call = "page_json('posts', 'posts_newest', page => %s, columns => '{id,title}')"
            return self.value(f"SELECT hotcache.{call}::text", number)
        call = "page_json('posts', 'posts_by_tag', %s, page => %s, columns => '{id,title}')"
        return self.value(f"SELECT hotcache.{call}::text", tag, number)

    def batch(self, ids: list[str]) -> str:
        return self.value("SELECT hotcache.get_many_json('posts', %s)::text", ids)

    def post(self, post_id: int) -> Optional[str]:
        return self.cache.get(f"posts:{post_id}")

    def add(self, title: str, body: str, tags: list[str]) -> Optional[str]:
        with self.database.transaction():
            insert = "INSERT INTO posts (title, body) VALUES (%s, %s) RETURNING id"
            post_id = self.value(insert, title, body)
            tag = "INSERT INTO post_tags SELECT DISTINCT %s, unnest(%s::text[])"
            self.database.execute(tag, [post_id, tags])
        return self.post(post_id)

    def edit(self, post_id: int, title: str, body: str) -> Optional[str]:
        update = "UPDATE posts SET title = %s, body = %s WHERE id = %s"
        self.database.execute(update, [title, body, post_id])
        return self.post(post_id)


class Handler(BaseHTTPRequestHandler):
    blog: Blog
    timeout = 10

    def read_post(self) -> tuple[str, str, list[str]]:
        length = int(self.headers.get("Content-Length", 0))
        if not 0 < length <= MAX_BODY:
            raise ValueError(f"the request's body must have 1 to {MAX_BODY} bytes")
        match json.loads(self.rfile.read(length)):
            case {"title": str(title), "body": str(body), **rest}:
                tags = rest.get("tags", [])
                if isinstance(tags, list) and all(isinstance(tag, str) for tag in tags):
                    return title, body, tags
        raise ValueError("a post has a title, a body and optionally a list of tags")

    def route(self) -> Optional[str]:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if url.path == "/posts" and self.command == "POST":
            return self.blog.add(*self.read_post())
        if url.path == "/posts" and self.command == "GET":
            if "ids" in query:
                return self.blog.batch(query["ids"].split(","))
            return self.blog.page(query.get("page", "1"), query.get("tag"))
        if found := re.fullmatch(r"/posts/([0-9]{1,18})", url.path):
            if self.command == "GET":
                return self.blog.post(int(found[1]))
            if self.command == "PUT":
                title, body, _ = self.read_post()
                return self.blog.edit(int(found[1]), title, body)
        return None

    def answer(self) -> None:
        try:
            status, reply = HTTPStatus.OK, self.route()
        except (ValueError, psycopg.DataError) as error:
            status, reply = HTTPStatus.BAD_REQUEST, json.dumps({"error": str(error)})
        if reply is None:
            status, reply = HTTPStatus.NOT_FOUND, json.dumps({"error": "not found"})
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(f"{reply}\n".encode())

    do_GET = do_POST = do_PUT = answer


def main() -> None:
    parser = argparse.ArgumentParser(epilog="PG* variables and REDIS_URL say where to connect.")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free port")
    port = parser.parse_args().port
    if "REDIS_URL" not in os.environ:
        parser.error("set REDIS_URL, such as redis://blog:secret@localhost:6380")

    cache = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
    Handler.blog = Blog(psycopg.connect(autocommit=True), cache)
    with HTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/posts", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
