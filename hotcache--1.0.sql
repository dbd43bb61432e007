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

CREATE FUNCTION warm(tbl regclass) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_warm';
COMMENT ON FUNCTION warm(regclass) IS 'load as many rows as fit in spare memory; returns how many';

CREATE FUNCTION warm(tbl regclass, keys anycompatiblearray) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_warm';
COMMENT ON FUNCTION warm(regclass, anycompatiblearray) IS
    'load the rows with these primary keys into spare memory; returns how many';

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
COMMENT ON VIEW counters IS 'entries, bytes, reads and removals by table, kind and cause';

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

CREATE FUNCTION warming(OUT pid int, OUT relation regclass, OUT started timestamptz,
                        OUT keys_total bigint, OUT keys_done bigint, OUT loaded bigint)
    RETURNS SETOF record
    LANGUAGE c AS 'MODULE_PATHNAME', 'hotcache_warming';
COMMENT ON FUNCTION warming IS 'the rows of the view hotcache.warming';
CREATE VIEW warming AS SELECT * FROM warming();
COMMENT ON VIEW warming IS 'the progress of each running warm(), and of a warm start';

CREATE FUNCTION metrics() RETURNS text
BEGIN ATOMIC
    WITH labelled (relation, state, labels) AS (
        SELECT t.relation, t.state,
               (SELECT string_agg(format('%s="%s"', label, replace(replace(replace(
                           name, E'\\', E'\\\\'), '"', E'\\"'), E'\n', E'\\n')), ',')
                FROM (VALUES ('database', current_database()), ('schema', n.nspname),
                             ('table', c.relname)) l (label, name))
        FROM hotcache.tables t
        JOIN pg_class c ON c.oid = t.relation
        JOIN pg_namespace n ON n.oid = c.relnamespace
    ), samples (name, help, labels, value) AS (
        SELECT name, help, '', value FROM hotcache.stats s, LATERAL (VALUES
            ('hits_total', 'Reads served from the cache.', s.hits::numeric),
            ('misses_total', 'Reads that found no entry.', s.misses),
            ('bypasses_total', 'Reads that could not use the cache.', s.bypasses),
            ('invalidations_total', 'Entries ended by writes and DDL.', s.invalidations),
            ('evictions_total', 'Entries evicted.', s.evictions),
            ('hits_if_doubled_total', 'Estimated hits with twice the memory.', s.hits_if_doubled),
            ('entries', 'Entries in the cache.', s.entries),
            ('used_bytes', 'Memory that entries take.', s.bytes_used),
            ('size_bytes', 'The setting hotcache.size.', s.bytes_total),
            ('worker_up', 'Whether the background worker runs.', (s.worker_pid IS NOT NULL)::int),
            ('last_refresh_timestamp_seconds', 'Time of the last heat refresh.',
             extract(epoch FROM s.last_refresh)),
            ('feed_up', 'Whether the change feed''s worker runs.', (s.feed_pid IS NOT NULL)::int),
            ('feed_messages_total', 'Messages that the feed delivered.', s.feed_messages),
            ('feed_errors_total', 'Deliveries that failed.', s.feed_errors),
            ('feed_lag_seconds', 'How far the feed is behind.', extract(epoch FROM s.feed_lag))
            ) m (name, help, value)
        UNION ALL
        SELECT 'table_caching', 'Whether a watched table is being cached.',
               '{' || labels || '}', (state = 'caching')::int
        FROM labelled
        UNION ALL
        SELECT 'table_' || CASE counter WHEN 'entries' THEN 'entries' WHEN 'bytes' THEN 'used_bytes'
                                        ELSE counter || '_total' END,
               initcap(counter) || ' by table and kind, as in the view hotcache.counters.',
               format('{%s,kind="%s"%s}', labels, kind, ',cause="' || cause || '"'), value
        FROM hotcache.counters JOIN labelled USING (relation)
    ), families (name, lines) AS (
        SELECT name, format(E'# HELP hotcache_%1$s %2$s\n# TYPE hotcache_%1$s %3$s\n', name, help,
                            CASE WHEN right(name, 6) = '_total' THEN 'counter' ELSE 'gauge' END)
                     || string_agg(format(E'hotcache_%s%s %s\n', name, labels, value), ''
                                   ORDER BY labels)
        FROM samples WHERE value IS NOT NULL GROUP BY name, help
    )
    SELECT string_agg(lines, '' ORDER BY name) FROM families;
END;
COMMENT ON FUNCTION metrics IS 'the counters in the text format of Prometheus';

GRANT SELECT ON tables, entries, counters, stats, eviction, warming TO PUBLIC;
