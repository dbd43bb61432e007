"""The fixtures that harness.py describes, and the --tap option, which reports to prove."""

import itertools
import sys
from contextlib import ExitStack, suppress

import psycopg
import pytest

pytest.register_assert_rewrite("harness")

from harness import Cluster  # noqa: E402

database_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def cluster(request):
    """The cluster that a file's tests share, set up by the file's SETTINGS and FAULTS."""
    settings = getattr(request.module, "SETTINGS", None)
    with Cluster(settings, faults=getattr(request.module, "FAULTS", False)) as shared:
        yield shared


@pytest.fixture
def new_cluster():
    """Takes the arguments of Cluster, and gives one that lasts for this test."""
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Cluster(*args, **options))


@pytest.fixture
def db(request, cluster):
    """The name of a new database in the shared cluster, with the extension and SCHEMA."""
    name = cluster.create_database(f"test{next(database_numbers)}")
    with cluster.connect(name) as session:
        session.run(getattr(request.module, "SCHEMA", ""))
    yield name
    cluster.close_sessions()
    # Files are much cheaper to remove before the kernel has written them out.
    with suppress(psycopg.OperationalError), cluster.connect() as session:
        session.run(f"DROP DATABASE IF EXISTS {name} (FORCE)")


@pytest.fixture
def a(cluster, db):
    return cluster.connect(db)


@pytest.fixture
def b(cluster, db):
    return cluster.connect(db)


@pytest.fixture
def c(cluster, db):
    return cluster.connect(db)


@pytest.fixture
def icu(a):
    """Skips the test on a server without ICU, and creates the collation "caseless"."""
    if not a.run("SELECT 1 FROM pg_collation WHERE collname = 'en-x-icu'"):
        pytest.skip("the server was built without ICU")
    a.run(
        """CREATE COLLATION caseless
           (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"""
    )


class TapReporter:
    """Prints a line for each test, and one for each failure to collect, set up or tear down."""

    def __init__(self):
        self.count = 0

    def report(self, report):
        self.count += 1
        status = "not ok" if report.failed else "ok"
        skip = f" # SKIP {report.longrepr}" if report.skipped else ""
        name = report.nodeid.replace("#", r"\#")
        print(f"{status} {self.count} - {name}{skip}", flush=True)
        if report.failed:
            for line in f"{report.longreprtext}\n{report.capstderr}".splitlines():
                print("#", line, file=sys.stderr)

    def pytest_collectreport(self, report):
        if not report.passed:
            self.report(report)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.report(report)

    def pytest_sessionfinish(self):
        print(f"1..{self.count}")


def pytest_addoption(parser):
    parser.addoption("--tap", action="store_true", help="report in the Test Anything Protocol")


@pytest.hookimpl(trylast=True)
def pytest_configure(config):
    if config.getoption("tap"):
        config.pluginmanager.unregister(name="terminalreporter")
        config.pluginmanager.register(TapReporter())
