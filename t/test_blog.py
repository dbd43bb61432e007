"""The blog of the manual, of the demo and of the benchmarks."""

import re
import subprocess

from harness import ROOT

SETTINGS = {"fsync": "on"}


def test_manual_shows_what_its_sql_prints(cluster, db, a):
    manual = (ROOT / "docs/blog.md").read_text()
    examples = re.findall(r"```sql\n(.*?)```\n(?:```text\n(.*?)```)?", manual, re.S)
    assert len(examples) > 1
    for sql, shown in examples:
        printed = cluster.run("psql", "-Xq", "-vON_ERROR_STOP=1", "-Pfooter=off", db, stdin=sql)
        if shown:
            assert re.sub(r" +\n", "\n", printed).rstrip() == shown.rstrip()
    assert a.text("SELECT sum(hits) > 0, sum(bypasses) FROM hotcache.tables") == "t|0"


def test_demo():
    output = subprocess.check_output([ROOT / "scripts/demo"], text=True)
    served = re.findall(r"42 \| (\w+).*\n +\(hits: (\d), misses: (\d)\)", output)
    hit, miss = ("1", "0"), ("0", "1")
    assert served == [("Post", *miss), ("Post", *hit), ("Committed", *hit), ("Committed", *hit)]
    assert "100001\n    (hits: 1, misses: 0)" in output
    assert len(re.findall(r"\d us .*\dx$", output, re.M)) == 4


def test_total_stays_exact_and_cached_under_1000_commits_a_second(cluster, db, a):
    cluster.psql((ROOT / "bench/blog.sql").read_text(), "-vposts=1000", database=db)
    a.run("CREATE SEQUENCE post START 1001; SELECT hotcache.watch('blogs')")
    insert = "INSERT INTO blogs VALUES (nextval('post'), 'New', 'Words', 1, 'author1', now())"
    # A wrong total divides by zero, which stops pgbench with an error.
    compare = "SELECT 1 / (hotcache.total('blogs_newest') = count(*))::int FROM blogs"

    writers = cluster.pgbench(db, [insert], "--client=8", "--rate=1000", "--time=600")
    try:
        a.wait_until("SELECT count(*) > 1100 FROM blogs")
        with a.counting() as counts:
            readers = cluster.pgbench(db, [compare], "--client=2", "--transactions=5000")
            errors = readers.communicate()[1]
        assert writers.poll() is None
    finally:
        writers.terminate()
        writers.communicate()
    assert readers.returncode == 0, errors
    assert counts.hit_ratio >= 0.999, counts
