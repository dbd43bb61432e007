"""A session's own memory stays bounded however much one statement reads."""

import pytest

from fruit import SCHEMA  # noqa: F401

READS = [
    "hotcache.get(NULL::fruit, i % 5)",
    "hotcache.get(NULL::fruit, (i % 5)::float8)",
    "hotcache.get_json('fruit', i)",
    "hotcache.get_many_json('fruit', ARRAY[1, i])",
    "hotcache.computed(NULL::fruit, i % 5, 'label')",
    "hotcache.page(NULL::fruit, 'fruit_pkey', i)",
    "hotcache.query_page(NULL::fruit, 'SELECT id FROM fruit WHERE id = $1', ARRAY[i::text])",
    "hotcache.query_page(NULL::fruit, 'SELECT ' || i)",
]


@pytest.mark.parametrize("enabled", ["on", "off"])
def test_many_reads_in_one_statement(a, enabled):
    a.run(f"SET hotcache.enabled = {enabled}")
    a.run("CREATE FUNCTION label(fruit) RETURNS text IMMUTABLE RETURN upper($1.name)")
    in_use = "SELECT sum(total_bytes) FROM pg_backend_memory_contexts"
    for read in READS:
        # The subquery runs while the outer query still holds all that the reads allocated.
        few, many = (
            a.value(
                f"""SELECT ({in_use} WHERE calls.n >= 0)
                    FROM (SELECT count(*) AS n FROM generate_series(1, {calls}) i, {read}) calls"""
            )
            for calls in (2000, 10000)
        )
        assert many - few < 2**20, read
