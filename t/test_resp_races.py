"""The Redis port, which reads with no snapshot, next to commits that are applied late."""

import time

from resp import Client, port_settings, prepare

FAULTS = True
SETTINGS = port_settings()

TOTAL = ("HC.TOTAL", "blogs_newest")


def test_a_total_never_has_a_later_commit_without_an_earlier_one(cluster):
    prepare(cluster)
    inserter, deleter = cluster.connect(), cluster.connect()
    clients = [Client(cluster) for _ in range(200)]
    inserter.run("SET hotcache.apply_delay = 20000")

    for attempt in range(40):
        assert clients[0](*TOTAL) == 1000
        began = time.monotonic()
        insert = inserter.start("INSERT INTO blogs VALUES (0, '', 0, now()) RETURNING id")
        while not deleter.run("DELETE FROM blogs WHERE id = 0 RETURNING id"):
            pass

        # Keep the listener busy at the moment when the insert is applied, after the delete.
        time.sleep(max(0, began + 0.018 + attempt % 3 / 1000 - time.monotonic()))
        for client in clients:
            client.send(*TOTAL)
        assert {client.read() for client in clients} == {1000}
        insert.result()

    deleter.wait_until("SELECT hits > 1000 FROM hotcache.stats")
