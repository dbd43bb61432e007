"""Shows one commit reaching every server of a small deployment. scripts/cluster runs this."""

import argparse
import signal
import sys
from contextlib import suppress

from deployment import Deployment
from feed import Subscriber

READ = "SELECT title FROM hotcache.get(NULL::posts, 42)"


def show_everywhere(deployment: Deployment, title: str) -> None:
    with deployment.primary.connect() as session:
        print(f"  primary        {session.cached(READ):10} from its cache")
    for number, standby in enumerate(deployment.standbys, 1):
        deployment.primary.wait_for_replay(standby)
        with standby.connect() as session:
            print(f"  standby {number}      {session.cached(READ):10} from its cache")
    for number, app in enumerate(deployment.apps, 1):
        app.wait_until_it_keeps(42, title)
        kept, source = app.get(42) or sys.exit("scripts/cluster: an application has stopped")
        print(f"  application {number}  {kept:10} from its {source}")


def show_commit(deployment: Deployment) -> None:
    update = "UPDATE posts SET title = 'Edited' WHERE id = 42"
    subscriber = Subscriber(deployment.redis)
    print(f"\nOn the primary: {update}")
    deployment.primary.psql(update)
    while not (message := subscriber.next())["keys"]:
        pass
    print(f"Through Redis:  {message}")


def wait_for_interrupt(deployment: Deployment) -> None:
    print("\nThe servers run until you press Ctrl-C.")
    for server in deployment.primary, *deployment.standbys:
        print(f"  psql '{server.conninfo()}'")
    print(f"  redis-cli -p {deployment.redis.port} subscribe hotcache:changes")
    for app in deployment.apps:
        print(f"  curl -i http://127.0.0.1:{app.port}/posts/42")
    with suppress(KeyboardInterrupt):
        signal.pause()


def main() -> None:
    parser = argparse.ArgumentParser("scripts/cluster", description=__doc__)
    parser.add_argument("-k", "--keep", action="store_true", help="run until Ctrl-C")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    print("Starting a primary, two standbys, Redis and two application servers.")
    with Deployment() as deployment:
        deployment.start()
        print("\nPost 42:")
        show_everywhere(deployment, "Post 42")
        show_commit(deployment)
        print("\nPost 42:")
        show_everywhere(deployment, "Edited")
        if options.keep:
            wait_for_interrupt(deployment)


if __name__ == "__main__":
    main()
