\echo Use "CREATE EXTENSION hotcache" to load this file. \quit

GRANT USAGE ON SCHEMA hotcache TO PUBLIC;

CREATE TYPE nofilter AS ENUM ();
COMMENT ON TYPE nofilter IS 'marks a filter that was left out, as opposed to NULL';

-- Watching

CREATE FUNCTION sync() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_sync';
COMMENT ON FUNCTION sync IS 'trigger that keeps the cache in step with a table';

CREATE FUNCTION watch(tbl regclass, ttl interval = NULL, replicate bool = false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_watch';
COMMENT ON FUNCTION watch IS 'start caching a table, or change its options';

CREATE FUNCTION unwatch(tbl regclass) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_unwatch';
COMMENT ON FUNCTION unwatch IS 'stop caching a table';

-- Rows

CREATE FUNCTION get(rowtype anyelement, key anycompatible) RETURNS SETOF anyelement
    STABLE PARALLEL RESTRICTED ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_get';
COMMENT ON FUNCTION get IS 'the row with this primary key';

CREATE FUNCTION get_many(rowtype anyelement, keys anycompatiblearray) RETURNS SETOF anyelement
    STABLE PARALLEL RESTRICTED ROWS 100 LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_get_many';
COMMENT ON FUNCTION get_many IS 'the rows with these primary keys, in the order of the keys';

CREATE FUNCTION get_json(tbl regclass, key anycompatible, columns text[] = NULL) RETURNS json
    STABLE PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_get_json';
COMMENT ON FUNCTION get_json IS 'the row with this primary key as JSON, or NULL';

CREATE FUNCTION get_many_json(tbl regclass, keys anycompatiblearray, columns text[] = NULL)
    RETURNS json
    STABLE PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_get_many_json';
COMMENT ON FUNCTION get_many_json IS 'the rows with these primary keys as a JSON array';

CREATE FUNCTION computed(rowtype anyelement, key anycompatible, func regproc) RETURNS text
    STABLE PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_computed';
COMMENT ON FUNCTION computed IS 'an IMMUTABLE function of a row, kept until either changes';

-- Lists

CREATE FUNCTION page(rowtype anyelement, list regclass,
                     filter anycompatible = NULL::hotcache.nofilter,
                     page int = 1, per_page int = 20) RETURNS SETOF anyelement
    STABLE PARALLEL RESTRICTED ROWS 20 LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_page';
COMMENT ON FUNCTION page IS 'one page of rows in the order of an index';

CREATE FUNCTION page_json(tbl regclass, list regclass,
                          filter anycompatible = NULL::hotcache.nofilter,
                          page int = 1, per_page int = 20, columns text[] = NULL) RETURNS json
    STABLE PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_page_json';
COMMENT ON FUNCTION page_json IS 'one page of rows in the order of an index, with the total, as JSON';

CREATE FUNCTION ids(rowtype anyelement, list regclass,
                    filter anycompatible = NULL::hotcache.nofilter,
                    page int = 1, per_page int = 20) RETURNS SETOF text
    STABLE PARALLEL RESTRICTED ROWS 20 LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_ids';
COMMENT ON FUNCTION ids IS 'the primary keys of one page, in a form that get_many takes';

CREATE FUNCTION total(list regclass, filter anycompatible = NULL::hotcache.nofilter) RETURNS bigint
    STABLE PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_total';
COMMENT ON FUNCTION total IS 'the exact number of rows in a list';

CREATE FUNCTION query_page(rowtype anyelement, query text,
                           args anycompatiblearray = '{}'::text[],
                           page int = 1, per_page int = 20, max_age interval = NULL)
    RETURNS SETOF anyelement
    STABLE ROWS 20 LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_query_page';
COMMENT ON FUNCTION query_page IS 'one page of the rows whose primary keys a query returns';

CREATE FUNCTION query_page_json(tbl regclass, query text,
                                args anycompatiblearray = '{}'::text[],
                                page int = 1, per_page int = 20, max_age interval = NULL,
                                columns text[] = NULL) RETURNS json
    STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_query_page_json';
COMMENT ON FUNCTION query_page_json IS 'one page of a query list, with the total, as JSON';

-- Control

CREATE FUNCTION evict(tbl regclass, key anycompatible) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_evict';
COMMENT ON FUNCTION evict IS 'drop the entries of one row';

CREATE FUNCTION flush(tbl regclass = NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_flush';
COMMENT ON FUNCTION flush IS 'drop the entries of one table, or of every table in the cluster';

CREATE FUNCTION refresh() RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_refresh';
COMMENT ON FUNCTION refresh IS 'cool every entry once; returns how many were evicted';

CREATE FUNCTION reset_stats() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_reset_stats';
COMMENT ON FUNCTION reset_stats IS 'set every counter to zero';

-- Observation

CREATE FUNCTION tables(OUT relation regclass, OUT state text, OUT reason text,
                       OUT entries bigint, OUT bytes bigint,
                       OUT hits bigint, OUT misses bigint, OUT bypasses bigint,
                       OUT ttl interval, OUT replicate bool) RETURNS SETOF record
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_tables';
COMMENT ON FUNCTION tables IS 'the rows of the view hotcache.tables';
CREATE VIEW tables AS SELECT * FROM tables();
COMMENT ON VIEW tables IS 'each watched table, and whether it is being cached';

CREATE FUNCTION entries(OUT relation regclass, OUT kind text, OUT key text,
                        OUT heat int, OUT bytes int) RETURNS SETOF record
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_entries';
COMMENT ON FUNCTION entries IS 'the rows of the view hotcache.entries';
CREATE VIEW entries AS SELECT * FROM entries();
COMMENT ON VIEW entries IS 'each entry of the tables that the caller may read in full';

CREATE FUNCTION verify(tbl regclass = NULL, OUT relation regclass, OUT kind text, OUT key text)
    RETURNS SETOF record
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_verify';
COMMENT ON FUNCTION verify IS 'the entries that differ from their table: none, if all is well';

CREATE FUNCTION counters(OUT relation regclass, OUT kind text, OUT counter text,
                         OUT cause text, OUT value bigint) RETURNS SETOF record
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_counters';
COMMENT ON FUNCTION counters IS 'the rows of the view hotcache.counters';
CREATE VIEW counters AS SELECT * FROM counters();
COMMENT ON VIEW counters IS 'hits, misses, bypasses, invalidations and evictions by table, kind and cause';

CREATE FUNCTION stats(OUT hits bigint, OUT misses bigint, OUT bypasses bigint,
                      OUT evictions bigint, OUT entries bigint,
                      OUT bytes_used bigint, OUT bytes_total bigint,
                      OUT worker_pid int, OUT last_refresh timestamptz,
                      OUT invalidations bigint, OUT hits_if_doubled bigint,
                      OUT feed_pid int, OUT feed_messages bigint, OUT feed_lag interval,
                      OUT feed_errors bigint, OUT feed_error text) RETURNS record
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_stats';
COMMENT ON FUNCTION stats IS 'the counters of the view hotcache.stats';
CREATE VIEW stats AS SELECT * FROM stats();
COMMENT ON VIEW stats IS 'the whole cache in one row';

CREATE FUNCTION eviction(OUT policy text, OUT evicting_fills bigint, OUT longest_hold interval)
    RETURNS record
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_eviction';
COMMENT ON FUNCTION eviction IS 'the row of the view hotcache.eviction';
CREATE VIEW eviction AS SELECT * FROM eviction();
COMMENT ON VIEW eviction IS 'how the store is making room';

GRANT SELECT ON tables, entries, counters, stats, eviction TO PUBLIC;
