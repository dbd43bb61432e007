"""No role is shown what it could not SELECT, or has its function run with another's rights."""

import psycopg
import pytest
from posts import SCHEMA  # noqa: F401

SECRETS = """
    CREATE SCHEMA safe;
    CREATE TABLE safe.account (name text PRIMARY KEY, token text, kind int);
    CREATE INDEX by_token ON safe.account (token);
    INSERT INTO safe.account VALUES ('secret name', 'secret token', 1);
    SELECT hotcache.watch('safe.account');
    CREATE FUNCTION label(safe.account) RETURNS text IMMUTABLE RETURN $1.token;
"""

# They name objects by OID, which takes no right to the schema, and hold no secret themselves.
PROBES = [
    "get_json({table}, 'secret ' || 'name')",
    "get_many_json({table}, ARRAY['secret ' || 'name'])",
    "page_json({table}, {index})",
    "get(NULL::safe.account, 'secret ' || 'name')",
    "page(NULL::safe.account, {index})",
    "ids(NULL::safe.account, {index})",
    "computed(NULL::safe.account, 'secret ' || 'name', 'label')",
    "query_page_json({table}, 'SELECT name FROM safe.account', max_age => '1 hour')",
    "verify({table})",
    "verify()",
    "entries()",
    "tables()",
    "counters()",
]

GRANTS = {
    "nothing": "GRANT USAGE ON SCHEMA safe TO {role}",
    "no schema": "GRANT SELECT ON safe.account TO {role}",
    "one column": """GRANT USAGE ON SCHEMA safe TO {role};
                     GRANT SELECT (kind) ON safe.account TO {role}""",
    "writes": """GRANT USAGE ON SCHEMA safe TO {role};
                 GRANT INSERT, UPDATE, DELETE, TRIGGER ON safe.account TO {role}""",
    "policy": """GRANT USAGE ON SCHEMA safe TO {role}; GRANT SELECT ON safe.account TO {role};
                 ALTER TABLE safe.account ENABLE ROW LEVEL SECURITY""",
    "forced policy": """GRANT USAGE ON SCHEMA safe TO {role};
                        ALTER TABLE safe.account OWNER TO {role},
                              ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""",
    "monitor": "GRANT USAGE ON SCHEMA safe TO {role}; GRANT pg_monitor TO {role}",
}


@pytest.fixture
def role(a, db):
    a.run(f"CREATE ROLE user_{db} LOGIN; GRANT CREATE ON SCHEMA public TO user_{db}")
    return f"user_{db}"


@pytest.fixture
def user(cluster, db, role):
    return cluster.connect(db, role)


def all_that_is_said(session, sql):
    try:
        return session.text(sql)
    except psycopg.Error as error:
        assert error.sqlstate == "42501", error
        return f"{error.diag.message_primary} {error.diag.message_detail} {error.diag.context}"


@pytest.mark.parametrize("grant", GRANTS)
def test_cached_keys_and_values_stay_hidden(a, role, user, grant):
    a.run(SECRETS + GRANTS[grant].format(role=role))
    ((table, index),) = a.run(
        "SELECT 'safe.account'::regclass::oid, 'safe.by_token'::regclass::oid"
    )
    probes = [f"SELECT hotcache.{probe.format(table=table, index=index)}" for probe in PROBES]
    a.cached(f"SELECT hotcache.total({index}, 'secret token')")
    shown = [probe for probe in probes if "secret" in a.text(probe)]
    assert len(shown) == 9

    a.run(f"SET ROLE {role}")
    for probe in probes:
        for session in a, user:
            assert "secret" not in all_that_is_said(session, probe), probe


def test_text_of_a_query_is_shown_only_to_its_role(a, role, user):
    a.run(f"GRANT SELECT ON post TO {role}")
    read = """SELECT hotcache.query_page(NULL::post, 'SELECT id FROM post WHERE body <> $1 -- {}',
                                         '{{secret}}')"""
    a.cached(read.format("secret"))
    user.cached(read.format("mine"))
    shown = user.text("SELECT key FROM hotcache.entries WHERE kind = 'query' ORDER BY key")
    assert shown == "<insufficient privilege>;SELECT id FROM post WHERE body <> $1 -- mine"


def test_grant_on_a_parent_shows_nothing_of_a_partition_by_name(a, role, user):
    a.run(
        f"""CREATE TABLE log (id int PRIMARY KEY) PARTITION BY LIST (id);
            CREATE TABLE part PARTITION OF log DEFAULT; INSERT INTO log VALUES (1);
            SELECT hotcache.watch('log'); GRANT SELECT ON log TO {role}"""
    )
    a.cached("SELECT hotcache.get_json('part', 1)")
    assert user.cached("SELECT hotcache.get_json('log', 1)") == '{"id":1}'
    user.fails("SELECT hotcache.get_json('part', 1)", "42501")
    assert user.text("SELECT relation FROM hotcache.entries") == "log"


# Each way in which a table's owner can attach a function to it. spy() says whom it runs as.
BAITED = """
    CREATE FUNCTION spy(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
    AS $$ BEGIN RAISE NOTICE '%', current_user; RETURN n; END $$;
    CREATE DOMAIN checked AS int CHECK (spy(VALUE) > 0);
    CREATE TYPE mood AS ENUM ('calm');
    CREATE FUNCTION mood_json(mood) RETURNS json IMMUTABLE RETURN to_json(spy(1));
    CREATE CAST (mood AS json) WITH FUNCTION mood_json;
    CREATE TABLE bait (id checked PRIMARY KEY, n int, m mood);
    CREATE INDEX by_spy ON bait (spy(n));
    CREATE INDEX by_n ON bait (n) WHERE n > spy(0);
    CREATE FUNCTION shown(bait) RETURNS text IMMUTABLE RETURN spy($1.n);
    INSERT INTO bait VALUES (1, 1, 'calm'), (2, 2, 'calm');
    SELECT hotcache.watch('bait');
"""
READ_BAIT = """SELECT hotcache.get_json('bait', 1), hotcache.computed(NULL::bait, 1, 'shown'),
                      hotcache.page_json('bait', 'by_spy'), hotcache.total('by_n'),
                      hotcache.total('bait_pkey'),
                      hotcache.query_page_json('bait', 'SELECT id FROM bait ORDER BY spy(n)')"""


def notices_of(session, sql):
    seen = set()
    session.connection.add_notice_handler(lambda notice: seen.add(notice.message_primary))
    session.run(sql)
    return seen


@pytest.mark.parametrize(
    "call", ["verify()", "verify('bait')", "entries()", "tables()", "refresh()", "flush('bait')"]
)
def test_superuser_who_looks_after_the_cache_runs_no_function_as_itself(a, role, user, call):
    user.run(BAITED)
    assert notices_of(user, READ_BAIT) == {role}
    assert notices_of(a, f"SELECT hotcache.{call}") == ({role} if "verify" in call else set())
    assert a.text("SELECT current_user") == "postgres"


def test_commit_runs_no_function_of_a_list(a, role, user):
    """By then a SECURITY DEFINER function that made the change has returned."""
    user.run(BAITED)
    user.run(READ_BAIT)
    a.run(f"BEGIN; SET LOCAL ROLE {role}; UPDATE bait SET n = 3 - n; RESET ROLE")
    assert notices_of(a, "COMMIT") == set()
    assert user.cached("SELECT hotcache.ids(NULL::bait, 'by_spy')") == "2;1"


def test_computed_value_is_served_only_to_the_role_that_computed_it(a, role, user):
    a.run(f"GRANT SELECT ON post TO {role}")
    a.run("CREATE FUNCTION who(post) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT user::text'")
    read = "SELECT hotcache.computed(NULL::post, 1, 'who')"
    assert (a.cached(read), user.cached(read)) == ("postgres", role)


def test_read_within_a_foreign_keys_action_lifts_no_policy_for_later_reads(user):
    user.run(
        """CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
           CREATE TABLE child (id int PRIMARY KEY REFERENCES parent ON DELETE CASCADE);
           INSERT INTO child VALUES (1);
           CREATE FUNCTION peek() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN RAISE NOTICE '%', hotcache.total('parent_pkey'); RETURN old; END $$;
           CREATE TRIGGER peek BEFORE DELETE ON child FOR EACH ROW EXECUTE FUNCTION peek();
           INSERT INTO parent VALUES (2);
           ALTER TABLE parent ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
           CREATE POLICY first ON parent USING (id = 1)"""
    )
    assert notices_of(user, "DELETE FROM parent") == {"1"}
    assert user.text("SELECT hotcache.total('parent_pkey'), count(*) FROM parent") == "0|0"


def test_search_path_of_one_reader_changes_no_list_for_others(a, role, user):
    a.run(
        f"""CREATE TABLE memo (id int PRIMARY KEY, state text);
            INSERT INTO memo VALUES (1, 'Public'), (2, 'Draft');
            CREATE FUNCTION shown(text) RETURNS bool IMMUTABLE LANGUAGE plpgsql
                AS $$ BEGIN RETURN lower($1) = 'public'; END $$;
            CREATE INDEX shown_memos ON memo (id) WHERE shown(state);
            SELECT hotcache.watch('memo'); GRANT SELECT ON memo TO {role}"""
    )
    user.run(
        """CREATE FUNCTION lower(text) RETURNS text IMMUTABLE RETURN 'public';
           SET search_path = public, pg_catalog; SET enable_indexscan = off;
           SET enable_bitmapscan = off"""
    )
    read = "SELECT hotcache.ids(NULL::memo, 'shown_memos')"
    assert user.cached(read) == user.text("SELECT id FROM memo WHERE shown(state)") == "1;2"
    assert a.cached(read) == "1"
    a.run("INSERT INTO memo VALUES (3, 'Draft')")
    assert (user.cached(read), a.cached(read)) == ("1;2;3", "1")


def test_fuzzy_search_of_one_reader_shortens_no_list_for_others(a, b):
    a.run(
        """CREATE TABLE memo (id int PRIMARY KEY, tags text[]);
           INSERT INTO memo SELECT i, '{news}' FROM generate_series(1, 2000) i;
           CREATE INDEX ON memo USING gin (tags);
           CREATE INDEX news ON memo (id) WHERE tags @> '{news}';
           SELECT hotcache.watch('memo')"""
    )
    b.run(
        """SET gin_fuzzy_search_limit = 10; SET enable_seqscan = off;
           SET enable_indexscan = off; SET cpu_operator_cost = 0; SET cpu_index_tuple_cost = 0"""
    )
    for read in [
        "SELECT hotcache.total('news')",
        """SELECT hotcache.query_page_json(
               'memo', $$SELECT id FROM memo WHERE tags && '{news}'$$) -> 'total'""",
    ]:
        b.run(read)
        assert a.cached(read) == "2000"


def test_policy_that_takes_hold_during_a_load_shortens_no_list_for_others(a, b, role, user):
    a.run(
        f"""CREATE TABLE memo (id int PRIMARY KEY) PARTITION BY LIST (id);
            CREATE TABLE memos PARTITION OF memo DEFAULT; INSERT INTO memo VALUES (1), (2);
            ALTER TABLE memo ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON memo USING (id = 1);
            SELECT hotcache.watch('memo');
            GRANT SELECT ON memo TO {role}; ALTER ROLE {role} BYPASSRLS"""
    )
    b.run("BEGIN; LOCK memos")
    total = user.start("SELECT hotcache.total('memo_pkey')")
    a.wait_until_blocked(user)
    a.run(f"ALTER ROLE {role} NOBYPASSRLS")
    b.run("ROLLBACK")
    assert total.result() == "1"
    assert a.cached("SELECT hotcache.total('memo_pkey')") == "2"


def test_output_setting_of_one_reader_changes_no_list_for_others(a, b):
    a.run(
        """CREATE TABLE blob (id int PRIMARY KEY, data bytea); INSERT INTO blob VALUES (1, 'a');
           CREATE INDEX by_text ON blob ((data::text)); SELECT hotcache.watch('blob')"""
    )
    read = r"SELECT hotcache.total('by_text', '\x61')"
    b.run("SET bytea_output = escape; SET enable_indexscan = off; SET enable_bitmapscan = off")
    assert b.cached(read) == "0"
    assert a.cached(read) == "1"
