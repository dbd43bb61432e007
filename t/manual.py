"""Runs the SQL that the manual shows."""

import json
import re

from harness import ROOT, Cluster


def sql_blocks(page: str) -> list[str]:
    return re.findall(r"^```sql\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def run_readme_example(cluster: Cluster) -> None:
    """Run it in a new database, and check that its answers are right and come from the cache."""
    cluster.psql("CREATE DATABASE readme")
    printed = cluster.psql(sql_blocks("README.md")[0], database="readme")
    row, batch, page, updated = printed.split()
    assert (row, updated) == ("1|ada|Engines", "Looms")
    assert [post["title"] for post in json.loads(batch)] == ["Notes", "Engines"]
    assert json.loads(page) == {"total": 2, "page": 1, "per_page": 20, "rows": json.loads(batch)}

    with cluster.connect("readme") as session:
        assert session.text("SELECT hits > 0, bypasses FROM hotcache.tables") == "t|0"
        assert session.hit("SELECT title FROM hotcache.get(NULL::posts, 1)") == "Looms"
