# Reads and writes that wait for a lock. read_twice() returns a page, and whether a repeat
# came wholly from the cache.

setup
{
	CREATE TABLE counter (id int PRIMARY KEY, n int);
	CREATE INDEX by_n ON counter (n);
	INSERT INTO counter VALUES (1, 0), (2, 5);
	SELECT FROM hotcache.watch('counter');
	CREATE FUNCTION read_twice(OUT rows text, OUT cached bool) LANGUAGE plpgsql AS $$
	DECLARE
		before record;
	BEGIN
		rows := ARRAY(SELECT hotcache.page(NULL::counter, 'by_n'));
		SELECT * INTO before FROM hotcache.tables;
		PERFORM hotcache.page(NULL::counter, 'by_n');
		SELECT hits > before.hits AND (misses, bypasses) = (before.misses, before.bypasses)
		INTO cached FROM hotcache.tables;
	END $$;
}

teardown
{
	DROP TABLE counter;
	DROP FUNCTION read_twice;
}

session first
setup				{ BEGIN; }
step add			{ UPDATE counter SET n = n + 3 WHERE id = 1; }
step remove			{ DELETE FROM counter WHERE id = 1; }
step empty			{ TRUNCATE counter; INSERT INTO counter VALUES (3, 3); }
step rewrite		{ ALTER TABLE counter ALTER n TYPE int USING -n; }
step disable		{ ALTER TABLE counter DISABLE TRIGGER ALL; UPDATE counter SET n = 9; }
step commit			{ COMMIT; }
step rollback		{ ROLLBACK; }

session second
step upsert			{ INSERT INTO counter VALUES (1, 7) ON CONFLICT (id) DO UPDATE SET n = counter.n + 3; }

session reader
step read			{ SELECT * FROM read_twice(); }
step get			{ SELECT * FROM hotcache.get_many(NULL::counter, ARRAY[1, 2, 3]); }

# The second writer of a row waits, and the cache ends up with what the table has.
permutation read add upsert read commit read
permutation read add upsert rollback read
permutation read remove upsert read commit read

# A read waits for the lock as SELECT would, and then sees what the holder left.
permutation read empty get commit read
permutation read empty get rollback read
permutation read rewrite get commit read

# Disabling a trigger blocks no reader.
permutation read disable read commit read
permutation read disable rollback read
