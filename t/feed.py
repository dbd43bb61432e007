"""The far ends of the change feed: a Redis server with a subscriber, and a web service."""

from __future__ import annotations

import json
import queue
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Optional

import redis  # type: ignore[import]
from harness import free_port, scratch_folder, wait_until

CHANNEL = "hotcache:changes"


def make_certificate() -> tuple[Path, Path]:
    """A self-signed certificate for 127.0.0.1, and its key."""
    folder = scratch_folder()
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=feed -keyout key -out crt"
    alternative = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *alternative], cwd=folder, check=True, capture_output=True)
    (folder / "crt").chmod(0o644)
    return folder / "crt", folder / "key"


class Redis:
    """A running redis-server that keeps nothing on disk. The options are its command line's."""

    def __init__(self, *options: object, password: Optional[str] = None) -> None:
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis("127.0.0.1", self.port, password=password, decode_responses=True)
        self.options = [*options, *(["--requirepass", password] if password else [])]
        self.start()

    def __enter__(self) -> Redis:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        self.process = subprocess.Popen(
            [str(word) for word in [*command, *self.options]],
            stdout=subprocess.DEVNULL,
            cwd=scratch_folder(),
        )
        wait_until(self.answers, "Redis to start")

    def answers(self) -> bool:
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


class Inbox:
    """Messages in the order of their arrival."""

    def next(self, timeout: float = 20) -> dict[str, Any]:
        raise NotImplementedError

    def news(self) -> list[str]:
        """The keys of the next message, and then its flushes."""
        message = self.next()
        return message["keys"] + message["flush"]

    def until(self, awaited: str) -> set[str]:
        """All other keys and flushes, up to the end of the message that has this one."""
        heard: set[str] = set()
        while awaited not in heard:
            heard.update(self.news())
        return heard - {awaited}


class Subscriber(Inbox):
    def __init__(self, server: Redis) -> None:
        self.subscription = server.client.pubsub()
        self.subscription.subscribe(CHANNEL)
        assert self.subscription.get_message(timeout=20)

    def next(self, timeout: float = 20) -> dict[str, Any]:
        message = self.subscription.get_message(timeout=timeout)
        assert message, "no message came"
        return json.loads(message["data"])


class WebService(Inbox):
    """Answers each POST with `status`, once `open` is set. `requests` has them all."""

    def __init__(self, certificate: Optional[tuple[Path, Path]] = None) -> None:
        self.status = 204
        self.open = threading.Event()
        self.open.set()
        self.requests: list[tuple[str, Any, bytes]] = []
        self.accepted: queue.Queue[bytes] = queue.Queue()
        service = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status = service.status
                service.requests.append((self.path, self.headers, body))
                if status < 300:
                    service.accepted.put(body)
                service.open.wait()
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *arguments: Any) -> None:
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self) -> WebService:
        return self

    def __exit__(self, *exception: object) -> None:
        self.open.set()
        self.server.shutdown()
        self.server.server_close()

    def next(self, timeout: float = 20) -> dict[str, Any]:
        return json.loads(self.accepted.get(timeout=timeout))
