"""An application server whose own cache follows the change feed.

Usage: app.py PORT REDIS_URL PRIMARY STANDBY, where the last two are connection strings.
GET /posts/42 answers with the row as JSON, and with the header X-Source: memory, standby
or primary.
"""

import json
import re
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any, Optional

import psycopg
import redis  # type: ignore[import]

READ = "SELECT coalesce(hotcache.get_json('posts', %s::bigint)::text, 'null')"


class Database:
    """A connection that is made again after it is lost."""

    def __init__(self, conninfo: str) -> None:
        self.conninfo = conninfo
        self.connection: Optional[psycopg.Connection[Any]] = None

    def value(self, sql: str, *params: object) -> Any:
        if self.connection is None or self.connection.closed:
            self.connection = psycopg.connect(self.conninfo, autocommit=True)
        return self.connection.execute(sql, params).fetchall()[0][0]


class Posts:
    def __init__(self, primary: Database, standby: Database) -> None:
        self.primary, self.standby = primary, standby
        self.lock = threading.Lock()
        self.rows: dict[str, str] = {}
        self.subscribed = False
        self.drops = 0  # how often rows were dropped
        self.position = (-1, "")  # the primary's WAL position, as of that many drops

    def drop(self, keys: Optional[list[str]], subscribed: bool = True) -> None:
        """None stands for all."""
        with self.lock:
            self.drops += 1
            self.subscribed = subscribed
            for key in list(self.rows) if keys is None else keys:
                self.rows.pop(key, None)

    def follow(self, url: str) -> None:
        """Redis keeps nothing for a subscriber that is away, so neither do we."""
        while True:
            with suppress(redis.RedisError), redis.from_url(url).pubsub() as subscription:
                subscription.subscribe("hotcache:changes")
                for event in subscription.listen():
                    news = json.loads(event["data"]) if event["type"] == "message" else None
                    self.drop(news["keys"] if news and not news["flush"] else None)
            self.drop(None, subscribed=False)
            time.sleep(0.1)

    def fetch(self, post: int, drops: int) -> tuple[str, str]:
        """A standby may not have replayed a commit that we have already heard of."""
        with suppress(psycopg.OperationalError):
            if self.position[0] != drops:
                self.position = drops, self.primary.value("SELECT pg_current_wal_flush_lsn()::text")
            if self.standby.value("SELECT pg_last_wal_replay_lsn() >= %s", self.position[1]):
                return self.standby.value(READ, post), "standby"
        return self.primary.value(READ, post), "primary"

    def get(self, post: int) -> tuple[str, str]:
        key = f"public.posts:{post}"
        with self.lock:
            if key in self.rows:
                return self.rows[key], "memory"
            drops = self.drops
        row, source = self.fetch(post, drops)
        with self.lock:
            # A message that came during the read may have been about this row.
            if self.subscribed and self.drops == drops:
                self.rows[key] = row
        return row, source


def serve(port: int, posts: Posts) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if not (path := re.fullmatch(r"/posts/([0-9]{1,18})", self.path)):
                return self.send_error(404)
            try:
                row, source = posts.get(int(path[1]))
            except psycopg.OperationalError:
                return self.send_error(503)
            self.send_response(404 if row == "null" else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("X-Source", source)
            self.end_headers()
            self.wfile.write(row.encode())

        def log_message(self, *arguments: Any) -> None:
            pass

    HTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    cache = Posts(Database(sys.argv[3]), Database(sys.argv[4]))
    threading.Thread(target=cache.follow, args=[sys.argv[2]], daemon=True).start()
    serve(int(sys.argv[1]), cache)
