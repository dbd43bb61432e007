-- The row functions give the same results from a cold cache, a warm one, and none.
CREATE TABLE city (id int PRIMARY KEY, name text, founded int);
INSERT INTO city VALUES (1, 'Lima', 1535), (2, 'São "Paulo"', NULL), (3, 'Oslo', 1040);
SELECT hotcache.watch('city');

CREATE VIEW reads AS
SELECT 'get' AS call, ARRAY(SELECT hotcache.get(NULL::city, 1))::text AS result
UNION ALL SELECT 'absent', ARRAY(SELECT hotcache.get(NULL::city, 9))::text
UNION ALL SELECT 'null key', ARRAY(SELECT hotcache.get(NULL::city, NULL::int))::text
UNION ALL SELECT 'batch', ARRAY(SELECT id FROM hotcache.get_many(NULL::city, ARRAY[3, 9, NULL, 1, 3]))::text
UNION ALL SELECT 'text batch', ARRAY(SELECT id FROM hotcache.get_many(NULL::city, '{3,2}'))::text
UNION ALL SELECT 'square batch', ARRAY(SELECT id FROM hotcache.get_many(NULL::city, ARRAY[[3, 2], [1, 9]]))::text
UNION ALL SELECT 'null batch', ARRAY(SELECT hotcache.get_many(NULL::city, NULL::int[]))::text
UNION ALL SELECT 'json', hotcache.get_json('city', 2)::text
UNION ALL SELECT 'absent json', hotcache.get_json('city', 9)::text
UNION ALL SELECT 'json batch', hotcache.get_many_json('city', ARRAY[3, 9, 1], '{name}')::text
UNION ALL SELECT 'empty json batch', hotcache.get_many_json('city', '{}'::int[])::text;

CREATE TEMP TABLE cold AS TABLE reads;
TABLE cold;
SELECT FROM hotcache.reset_stats();
TABLE reads EXCEPT TABLE cold;
SELECT hits > 0 AS hit, misses, bypasses FROM hotcache.tables;
SET hotcache.enabled = off;
TABLE reads EXCEPT TABLE cold;
SELECT misses, bypasses > 0 AS bypassed FROM hotcache.tables;
RESET hotcache.enabled;

-- A driver's untyped parameter arrives as text.
PREPARE by_key AS SELECT name FROM hotcache.get(NULL::city, $1);
EXECUTE by_key('3');
EXECUTE by_key('three');

-- Names stay names.
CREATE SCHEMA "odd schema";
CREATE TABLE "odd schema"."a""b; --" ("the key" text PRIMARY KEY, "select" int);
INSERT INTO "odd schema"."a""b; --" VALUES ('it''s', 1);
SELECT hotcache.get_json('"odd schema"."a""b; --"', 'it''s');
SELECT hotcache.watch('"odd schema"."a""b; --"');
SELECT hotcache.get_json('"odd schema"."a""b; --"', 'it''s');
SELECT hotcache.page_json('"odd schema"."a""b; --"', '"odd schema"."a""b; --_pkey"', 'it''s');
DROP SCHEMA "odd schema" CASCADE;

-- Watching again changes the options.
SELECT hotcache.watch('city', ttl => '1 hour');
SELECT relation, state, ttl, replicate FROM hotcache.tables;
SELECT hotcache.watch('city');
SELECT relation, state, ttl, replicate FROM hotcache.tables;
SELECT count(*) AS triggers FROM pg_trigger WHERE tgrelid = 'city'::regclass;

DROP TABLE city CASCADE;
