"""Lists defined by a query, and values computed from a row."""

import time

import pytest

from fruit import SCHEMA  # noqa: F401
from harness import wait_until

LIKE = "SELECT id FROM fruit WHERE name LIKE $1 ORDER BY id DESC"


def page(query, arguments=""):
    return f"SELECT name FROM hotcache.query_page(NULL::fruit, $q${query}$q$ {arguments})"


def test_list_follows_its_table(a, b):
    read = page(LIKE, ", '{p%}'")
    assert b.cached(read) == "plum;pear"
    a.run("BEGIN; INSERT INTO fruit VALUES (4, 'peach')")
    assert a.text(read) == "peach;plum;pear"
    assert b.hit(read) == "plum;pear"
    a.run("COMMIT")
    assert b.cached(read) == "peach;plum;pear"


@pytest.mark.parametrize(
    "arguments, expected",
    [
        ("ARRAY['a%']", "apple"),
        ("ARRAY[$$x' OR 'a' = 'a$$]", ""),
        ("ARRAY['$1']", ""),
        ("ARRAY[NULL]", ""),
    ],
)
def test_argument_stays_a_value(b, arguments, expected):
    assert b.cached(page(LIKE, ", '{%}'")) == "plum;pear;apple"
    assert b.cached(page(LIKE, f", {arguments}")) == expected


def test_arguments_that_look_alike_stay_apart(b):
    query = "SELECT length(coalesce($1::text, 'xx')) + 1 WHERE $2::text IS NOT NULL"
    for arguments, expected in [
        ("ARRAY['', 'ab']", "apple"),
        ("ARRAY['a', 'b']", "pear"),
        ("ARRAY[NULL, 'ab']", "plum"),
    ]:
        assert b.cached(page(query, f", {arguments}")) == expected


def test_paging_and_total(b):
    query = "SELECT id FROM fruit WHERE id >= $1 ORDER BY name DESC"
    assert [b.cached(page(query, f", '{{1}}', {n}, 2")) for n in (1, 2, 3)] == [
        "plum;pear",
        "apple",
        "",
    ]
    as_json = (
        f"SELECT hotcache.query_page_json('fruit', '{query}', '{{2}}', 2, 1, columns => '{{name}}')"
    )
    assert b.cached(as_json) == '{"total":2,"page":2,"per_page":1,"rows":[{"name":"pear"}]}'


def test_long_list(a):
    a.run("INSERT INTO fruit SELECT i, i FROM generate_series(4, 50000) i")
    read = """SELECT j -> 'total', j -> 'rows' -> 0 -> 'id'
              FROM hotcache.query_page_json('fruit', 'SELECT id FROM fruit ORDER BY id',
                                            '{}', %s, 10) j"""
    assert a.cached(read, 1) == "50000|1"
    assert a.text(read, 4000) == "50000|39991"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT f.id FROM fruit f JOIN sale s ON s.id = f.id",
        "SELECT id FROM fruit WHERE id IN (SELECT id FROM sale)",
        "WITH s AS MATERIALIZED (TABLE sale) SELECT id FROM s",
        "SELECT id FROM on_sale",
        "SELECT id FROM fruit WHERE false UNION SELECT id FROM sale",
    ],
)
def test_list_follows_every_table_that_it_reads(a, b, query):
    a.run("CREATE TABLE sale (id int PRIMARY KEY); CREATE VIEW on_sale AS TABLE sale")
    a.run("INSERT INTO sale VALUES (1); SELECT hotcache.watch('sale')")
    assert b.cached(page(query)) == "apple"
    a.run("UPDATE sale SET id = 2")
    assert b.cached(page(query)) == "pear"
    a.run("TRUNCATE sale")
    assert b.cached(page(query)) == ""
    a.run("SELECT hotcache.unwatch('sale')")
    assert b.text(page(query)) == ""
    a.run("INSERT INTO sale VALUES (3)")
    assert b.text(page(query)) == "plum"


@pytest.mark.parametrize(
    "kind, body, query",
    [
        ("VIEW chosen AS SELECT", "{} AS id", "SELECT id FROM chosen"),
        ("FUNCTION chosen() RETURNS int IMMUTABLE RETURN", "{}", "SELECT chosen()"),
        (
            "FUNCTION chosen(int) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS",
            "'BEGIN RETURN $1 = {}; END'",
            "SELECT id FROM fruit WHERE chosen(id)",
        ),
    ],
)
def test_list_follows_the_definitions_that_it_uses(a, b, kind, body, query):
    for key, name in (1, "apple"), (2, "pear"):
        a.run(f"CREATE OR REPLACE {kind} {body.format(key)}")
        assert b.cached(page(query)) == a.hit(page(query)) == name


def test_search_path_chooses_the_table(a, b):
    a.run("CREATE VIEW chosen AS SELECT 1; CREATE SCHEMA s; CREATE VIEW s.chosen AS SELECT 2")
    assert b.cached(page("TABLE chosen")) == "apple"
    b.run("SET search_path = s, public")
    assert b.cached(page("TABLE chosen")) == "pear"
    b.run("CREATE TEMP VIEW chosen AS SELECT 3")
    assert b.text(page("TABLE chosen")) == "plum"
    assert a.cached(page("TABLE chosen")) == "apple"


@pytest.mark.parametrize(
    "query, arguments",
    [
        ("SELECT 1 WHERE timestamptz '2030-01-01 00:00' = '2030-01-01 00:00Z'", "{}"),
        ("SELECT 1 WHERE $1::timestamptz = '2030-01-01 00:00Z'", "{2030-01-01 00:00}"),
        ("SELECT 1 WHERE current_setting('TimeZone') = 'UTC'", "{}"),
        ("SELECT 1 WHERE timestamptz '2030-01-01 00:00Z'::date = '2030-01-01'", "{}"),
    ],
)
def test_query_that_depends_on_a_setting(a, b, query, arguments):
    read = page(query, f", '{arguments}'")
    assert a.text(read) == b.text(read) == "apple"
    b.run("SET TimeZone = 'America/Lima'")
    assert b.text(read) == ""
    assert a.text(read) == "apple"


@pytest.mark.parametrize(
    "condition",
    [
        "random() >= 0",
        "now() IS NOT NULL",
        "current_user IS NOT NULL",
        "current_date > '2000-01-01'",
    ],
)
def test_query_that_is_not_immutable_runs_uncached(b, condition):
    assert b.text(page(f"SELECT id FROM fruit WHERE id = 1 AND {condition}")) == "apple"
    assert b.text("SELECT count(*) FROM hotcache.entries WHERE kind = 'query'") == "0"


def test_query_that_returns_an_anonymous_row(a, b):
    """Each session numbers such row types in its own way."""
    a.run(
        """CREATE TYPE place AS (shelf text, position int);
           CREATE TABLE jar (at place PRIMARY KEY, label text);
           INSERT INTO jar VALUES (('top', 1), 'jam'); SELECT hotcache.watch('jar')"""
    )
    read = "SELECT label FROM hotcache.query_page(NULL::jar, $$SELECT ROW('top'::text, 1)$$)"
    b.run("SELECT ROW(1.5, 'other'::text)")
    assert (a.text(read), b.text(read)) == ("jam", "jam")


def test_old_snapshot(a, b, c):
    read = page(LIKE, ", '{p%}'")
    b.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    a.run("DELETE FROM fruit WHERE id = 2")
    for _ in range(2):
        assert b.text(read) == "plum;pear"
        assert c.cached(read) == "plum"


def test_max_age_keeps_the_keys_but_not_the_rows(a, b):
    assert b.cached(page(LIKE, ", '{p%}', max_age => '1h'")) == "plum;pear"
    a.run("INSERT INTO fruit VALUES (4, 'peach'); UPDATE fruit SET name = 'fig' WHERE id = 2")
    assert b.hit(page(LIKE, ", '{p%}', max_age => '1h'")) == "plum;fig"
    a.run("DELETE FROM fruit WHERE id = 3")
    assert b.cached(page(LIKE, ", '{p%}', max_age => '1h'")) == "fig"
    assert b.cached(page(LIKE, ", '{p%}'")) == "peach"


def test_max_age_runs_out(a, b):
    read = page(LIKE, ", '{a%}', max_age => '200ms'")
    assert b.text(read) == "apple"
    a.run("INSERT INTO fruit VALUES (4, 'apricot')")
    wait_until(lambda: b.text(read) == "apricot;apple", "the list to age", timeout=5)


@pytest.mark.parametrize("holder", ["cursor", "imported snapshot"])
def test_max_age_counts_from_the_snapshot(a, b, c, holder):
    read = page(LIKE, ", '{a%}', max_age => '1s'")
    assert a.cached(page(LIKE, ", '{p%}'")) == "plum;pear"
    b.run(f"BEGIN; DECLARE late CURSOR FOR {read}")
    snapshot = b.value("SELECT pg_export_snapshot()")
    a.run("INSERT INTO fruit VALUES (4, 'apricot')")
    time.sleep(1.1)
    if holder == "cursor":
        assert b.text("FETCH ALL late") == "apple"
    else:
        c.run(f"BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{snapshot}'")
        assert c.text(read) == "apple"
    assert a.cached(read) == "apricot;apple"


SALES = """
    CREATE TABLE sale (id int PRIMARY KEY); INSERT INTO sale VALUES (1);
    CREATE FUNCTION same(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
    SELECT hotcache.watch('sale');
    GRANT SELECT ON fruit, sale TO PUBLIC;
"""


def test_hit_checks_privileges_on_every_table_and_function(a, b, db):
    a.run(SALES + f"CREATE ROLE clerk_{db}")
    b.run(f"SET ROLE clerk_{db}")
    read = page("SELECT same(id) FROM sale", ", max_age => '1h'")
    for privilege in "SELECT ON sale", "EXECUTE ON FUNCTION same":
        assert b.cached(read) == "apple"
        a.run(f"REVOKE {privilege} FROM PUBLIC")
        b.fails(read, "42501")
        a.run(f"GRANT {privilege} TO PUBLIC")
    a.run("ALTER TABLE sale ENABLE ROW LEVEL SECURITY")
    assert a.cached(read) == "apple"
    assert b.text(read) == ""


@pytest.mark.parametrize(
    "condition, privilege",
    [
        ("id IN (SELECT id FROM sale)", "SELECT ON sale"),
        ("same(id) = 1", "EXECUTE ON FUNCTION same"),
    ],
)
def test_hit_checks_privileges_that_other_arguments_do_not_need(a, b, db, condition, privilege):
    a.run(SALES + f"CREATE ROLE clerk_{db}")
    b.run(f"SET ROLE clerk_{db}")
    query = f"SELECT id FROM fruit WHERE $1 OR {condition} ORDER BY id"
    needs, folds_away = (page(query, f", '{{{value}}}'") for value in "ft")
    assert b.cached(needs) == "apple"
    a.run(f"REVOKE {privilege} FROM PUBLIC")
    assert b.cached(folds_away) == "apple;pear;plum"
    b.fails(needs, "42501")


def define_label(session, expression, name="label"):
    session.run(
        f"""CREATE OR REPLACE FUNCTION {name}(f fruit) RETURNS text IMMUTABLE LANGUAGE plpgsql AS
            $$ BEGIN RAISE NOTICE 'called'; RETURN {expression}; END $$"""
    )


def label(key, name="label"):
    return f"SELECT hotcache.computed(NULL::fruit, {key}, '{name}')"


def test_computed_runs_once_until_the_row_or_the_function_changes(a, b):
    calls = []
    b.connection.add_notice_handler(calls.append)
    define_label(a, "upper(f.name)")
    assert b.cached(label(1)) == "APPLE"
    a.run("UPDATE fruit SET name = 'lime' WHERE id = 2")
    assert b.hit(label(1)) == "APPLE" and len(calls) == 1
    a.run("UPDATE fruit SET name = 'fig' WHERE id = 1")
    assert b.cached(label(1)) == "FIG" and len(calls) == 2
    define_label(a, "initcap(f.name)")
    assert b.cached(label(1)) == "Fig" and len(calls) == 3
    a.run("DELETE FROM fruit WHERE id = 1")
    assert b.cached(label(1)) == "NULL" and len(calls) == 3


def test_computed_keeps_functions_and_nulls_apart(a):
    for name, expression in ("none", "NULL"), ("blank", "''"), ("label", "f.name"):
        define_label(a, expression, f"f_{name}")
    assert [a.cached(label(1, f"f_{n}")) for n in ("none", "blank", "label")] == [
        "NULL",
        "",
        "apple",
    ]
    a.run("UPDATE fruit SET name = 'fig'")
    assert [a.cached(label(1, f"f_{n}")) for n in ("none", "blank", "label")] == ["NULL", "", "fig"]


def test_computed_by_an_uncommitted_function_is_not_shared(a, b):
    define_label(a, "upper(f.name)")
    a.run("BEGIN")
    for expression, expected in ("'draft'", "draft"), ("'redraft'", "redraft"):
        define_label(a, expression)
        assert a.text(label(1)) == expected
    assert b.cached(label(1)) == "APPLE"
    a.run("ROLLBACK")
    assert a.cached(label(1)) == "APPLE"


def test_computed_under_an_old_snapshot(a, b, c):
    define_label(a, "upper(f.name)")
    b.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    a.run("UPDATE fruit SET name = 'fig'")
    for _ in range(2):
        assert b.text(label(1)) == "APPLE"
        assert c.cached(label(1)) == "FIG"


def test_computed_checks_the_execute_privilege(a, b, db):
    define_label(a, "upper(f.name)")
    a.run(f"CREATE ROLE clerk_{db}; GRANT SELECT ON fruit TO PUBLIC")
    b.run(f"SET ROLE clerk_{db}")
    assert b.cached(label(1)) == "APPLE"
    a.run("REVOKE EXECUTE ON FUNCTION label FROM PUBLIC")
    b.fails(label(1), "42501")


@pytest.mark.parametrize(
    "expression, setting",
    [("pi()::text", "extra_float_digits = -9"), ("'a'::bytea::text", "bytea_output = escape")],
)
def test_output_functions_that_are_marked_immutable_but_follow_a_setting(a, b, expression, setting):
    define_label(a, expression)
    usual = a.text(f"SELECT {expression}")
    read = page(f"SELECT 1 WHERE {expression} = '{usual}'")
    assert [a.cached(read), a.cached(label(1))] == ["apple", usual]
    b.run(f"SET {setting}")
    assert b.cached(read) == ""
    assert b.cached(label(1)) == b.text(f"SELECT {expression}")
