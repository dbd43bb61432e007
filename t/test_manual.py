"""The SQL of the manual, and the extension's own descriptions. test_blog.py has docs/blog.md."""

from manual import run_readme_example, sql_blocks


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
