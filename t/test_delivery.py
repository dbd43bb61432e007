"""Long results arrive whole, whatever else the session sends around them."""

SCHEMA = """
    CREATE TABLE essay (id int PRIMARY KEY, body text);
    INSERT INTO essay
    SELECT n, repeat(md5(n::text), n) FROM unnest('{300,900,9000,40000}'::int[]) n;
    SELECT hotcache.watch('essay');
"""

SIZES = [300, 900, 9000, 40000]


def test_results_of_growing_length(a):
    for key in SIZES + SIZES[::-1]:
        expected = a.text(f"SELECT row_to_json(essay) FROM essay WHERE id = {key}")
        assert a.cached(f"SELECT hotcache.get_json('essay', {key})") == expected
        assert a.hit(f"SELECT hotcache.get_many_json('essay', ARRAY[{key}])") == f"[{expected}]"


def test_result_that_is_never_sent(a):
    long_value = "hotcache.get_json('essay', 900)::text"
    assert a.cached(f"SELECT length({long_value})") == str(32 * 900 + 20)
    a.fails(f"SELECT {long_value}::int", "22P02")
    a.run("DO $$ BEGIN RAISE NOTICE '%', hotcache.get_json('essay', 9000); END $$")
    assert len(a.hit(f"SELECT {long_value} FROM generate_series(1, 3)")) == 3 * (32 * 900 + 21) - 1
