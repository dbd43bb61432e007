"""A primary, two standbys, Redis and two application servers, all on this machine."""

from __future__ import annotations

import json
import subprocess
import sys
from contextlib import ExitStack
from http.client import HTTPConnection, HTTPException
from typing import Any, Optional

from feed import Redis
from harness import ROOT, Cluster, free_port, wait_until

POSTS = """
    CREATE TABLE posts (id bigint PRIMARY KEY, title text);
    INSERT INTO posts SELECT i, 'Post ' || i FROM generate_series(1, 100) i;
    SELECT hotcache.watch('posts', replicate => true);
"""


class App:
    """A running examples/cluster/app.py."""

    def __init__(self, redis: Redis, primary: Cluster, standby: Cluster) -> None:
        self.port = free_port()
        self.arguments = [str(self.port), redis.url, primary.conninfo(), standby.conninfo()]
        self.start()

    def start(self) -> None:
        program = str(ROOT / "examples/cluster/app.py")
        self.process = subprocess.Popen([sys.executable, program, *self.arguments])

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def get(self, post: int) -> Optional[tuple[Any, Optional[str]]]:
        """The post's title and where it came from; None if there is no answer."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request("GET", f"/posts/{post}")
            answer = connection.getresponse()
            return json.load(answer)["title"], answer.getheader("X-Source")
        except (OSError, HTTPException, ValueError):
            return None
        finally:
            connection.close()

    def wait_until_it_keeps(self, post: int, title: str) -> None:
        wait_until(lambda: self.get(post) == (title, "memory"), f"an application to keep {title}")


class Deployment(ExitStack):
    """Leaving the context stops and removes everything."""

    def start(self, more_schema: str = "") -> Deployment:
        self.redis = self.enter_context(Redis())
        settings = {"hotcache.feed_url": self.redis.url, "wal_retrieve_retry_interval": "100ms"}
        self.primary = self.enter_context(Cluster(settings))
        self.primary.psql(POSTS + more_schema)
        self.standbys = [self.primary.standby() for _ in range(2)]
        self.apps = [App(self.redis, self.primary, standby) for standby in self.standbys]
        for app in self.apps:
            self.callback(app.stop)
        return self
