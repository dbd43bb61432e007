"""A scratch server with an empty store."""

from harness import Cluster
from runner.postgres import SETTINGS


def new_server(kilobytes: int, **settings: object) -> Cluster:
    return Cluster(
        {
            **SETTINGS,
            "listen_addresses": "",
            "shared_buffers": "128MB",
            "max_connections": 100,
            "statement_timeout": 0,
            "hotcache.size": f"{kilobytes}kB",
            "hotcache.refresh_interval": 0,
            **settings,
        }
    )
