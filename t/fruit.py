"""The small watched table on which the tests of single rows run."""

SCHEMA = """
    CREATE TABLE fruit (id int PRIMARY KEY, name text);
    INSERT INTO fruit VALUES (1, 'apple'), (2, 'pear'), (3, 'plum');
    SELECT hotcache.watch('fruit');
"""


def names(*keys: int) -> str:
    """A query with one column for each key: the fruit's name, read through get()."""
    return "SELECT " + ", ".join(f"(SELECT name FROM hotcache.get(NULL::fruit, {k}))" for k in keys)
