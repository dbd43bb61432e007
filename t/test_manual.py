"""The SQL of the manual, and the extension's own descriptions. test_blog.py has docs/blog.md."""

import pytest

from manual import run_readme_example, sql_blocks
from resp import Client, port_settings, wait_for_port


def test_readme(cluster):
    run_readme_example(cluster)


def test_turning_on_and_removing(cluster):
    create, drop = sql_blocks("docs/install.md")
    cluster.psql("CREATE DATABASE fresh")
    assert cluster.psql(create, database="fresh") == "32 MB\n"
    with cluster.connect("fresh") as session:
        session.run("CREATE TABLE t (id int PRIMARY KEY); SELECT hotcache.watch('t')")
        session.run(drop)
        assert session.text("INSERT INTO t VALUES (1) RETURNING id") == "1"
        assert session.value("SELECT count(*) FROM pg_trigger") == 0


@pytest.mark.parametrize("page", ["guarantee", "operating", "reference", "servers"])
def test_page_runs_on_the_blog(cluster, db, a, page):
    a.run(sql_blocks("docs/blog.md")[0])
    blocks = sql_blocks(f"docs/{page}.md")
    assert blocks
    cluster.psql("".join(blocks), database=db)
    assert a.text("SELECT DISTINCT state FROM hotcache.tables") == "caching"
    assert a.cached("SELECT title FROM hotcache.get(NULL::blogs, 42)") == "Post 42"


def test_redis_login(new_cluster):
    cluster = new_cluster(port_settings(roles="app"))
    cluster.psql("CREATE TABLE blogs (id int PRIMARY KEY); INSERT INTO blogs VALUES (42)")
    cluster.psql(sql_blocks("docs/redis.md")[0])
    wait_for_port(cluster)
    assert Client(cluster)("GET", "blogs:42") == '{"id":42}'


def test_every_function_view_and_type_has_a_comment(a):
    members = a.run(
        """
        SELECT pg_describe_object(classid, objid, 0),
               obj_description(objid, classid::regclass::name)
        FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
        WHERE deptype = 'e' AND extname = 'hotcache'
          AND NOT EXISTS (SELECT FROM pg_type
                          WHERE oid = objid AND (typelem <> 0 OR typrelid <> 0))
        """
    )
    assert len(members) > 20
    assert [name for name, comment in members if not comment] == []
