-- Bad input gets an error that names its cause.
CREATE TABLE book (id int PRIMARY KEY, shelf text, pos int);
CREATE INDEX by_shelf ON book (shelf, pos);
CREATE INDEX hashed ON book USING hash (shelf);
CREATE TABLE pair (x int, y int, PRIMARY KEY (x, y));
CREATE TABLE sequel (earlier int REFERENCES book, later int REFERENCES book, PRIMARY KEY (earlier, later));
CREATE TABLE keyless (id int);
CREATE VIEW a_view AS TABLE book;
INSERT INTO book VALUES (1, 'top', 1);
SELECT hotcache.watch('book'), hotcache.watch('pair');

-- Watching
SELECT hotcache.watch('keyless');
SELECT hotcache.watch('a_view');
SELECT hotcache.watch('pg_class');
SELECT hotcache.watch(NULL);
SELECT hotcache.watch('book', ttl => '-1s');
SELECT hotcache.sync();

-- Tables and keys
SELECT hotcache.get(NULL::int, 1);
SELECT hotcache.get(NULL::keyless, 1);
SELECT hotcache.get(NULL::a_view, 1);
SELECT hotcache.get_json(0, 1);
SELECT hotcache.get_json('by_shelf', 1);
SELECT hotcache.get(NULL::book, 'one');
SELECT hotcache.get(NULL::book, '99999999999');
SELECT hotcache.get(NULL::book, current_date);
SELECT hotcache.get(NULL::book, ROW(1, 2));
SELECT hotcache.get(NULL::pair, 1);
SELECT hotcache.get(NULL::pair, ROW(1));
SELECT hotcache.get(NULL::pair, ROW(1, 2, 3));
SELECT hotcache.get(NULL::pair, '(1,2');
SELECT hotcache.get(NULL::pair, ROW(1, true));
SELECT hotcache.get_many(NULL::book, array_fill(1, '{1000001}'));

-- Columns
SELECT hotcache.get_json('book', 1, '{title}');
SELECT hotcache.get_json('book', 1, '{ctid}');
SELECT hotcache.get_json('book', 1, '{NULL}');

-- Lists
SELECT hotcache.page(NULL::book, 'by_shelf', page => 0);
SELECT hotcache.page(NULL::book, 'by_shelf', page => NULL);
SELECT hotcache.page(NULL::book, 'by_shelf', per_page => 0);
SELECT hotcache.page(NULL::book, 'by_shelf', per_page => 1000001);
SELECT hotcache.page(NULL::book, 'by_shelf', ROW('top', 1, 1));
SELECT hotcache.page(NULL::book, 'by_shelf', ROW('top', 'first'));
SELECT hotcache.page(NULL::book, 'by_shelf', 1);
SELECT hotcache.page(NULL::book, 'hashed');
SELECT hotcache.page(NULL::book, 'book');
SELECT hotcache.page(NULL::book, 'pair_pkey');
SELECT hotcache.page(NULL::book, 'sequel_pkey');
SELECT hotcache.total(NULL);

-- These are no errors: a NULL filter matches nothing, and a page may lie past the end.
SELECT hotcache.total('by_shelf', NULL::text), hotcache.total('by_shelf', ROW('top', NULL));
SELECT hotcache.page_json('book', 'by_shelf', page => 2147483647, per_page => 1000000);

-- Query lists
SELECT hotcache.query_page(NULL::book, '');
SELECT hotcache.query_page(NULL::book, NULL);
SELECT hotcache.query_page(NULL::book, 'SELECT 1; SELECT 2');
SELECT hotcache.query_page(NULL::book, 'DELETE FROM book RETURNING id');
SELECT hotcache.query_page(NULL::book, 'WITH d AS (DELETE FROM book RETURNING id) TABLE d');
SELECT hotcache.query_page(NULL::book, 'SELECT id INTO copied FROM book');
SELECT hotcache.query_page(NULL::book, 'SELECT id FROM book FOR UPDATE');
SELECT hotcache.query_page(NULL::book, 'SHOW port');
SELECT hotcache.query_page(NULL::book, 'SELECT id, pos FROM book');
SELECT hotcache.query_page(NULL::book, 'SELECT true');
SELECT hotcache.query_page(NULL::book, 'SELECT id FROM book WHERE pos = $2', '{1}');
SELECT hotcache.query_page(NULL::book, 'SELECT id FROM book WHERE pos = $1', '{first}');
SELECT hotcache.query_page(NULL::book, 'SELECT 1', page => 0);
SELECT hotcache.query_page(NULL::book, 'SELECT 1', max_age => '-1s');
CREATE FUNCTION burn() RETURNS int LANGUAGE sql AS 'DELETE FROM book RETURNING id';
SELECT hotcache.query_page(NULL::book, 'SELECT burn()');
SELECT count(*) FROM book;

-- Computed values
CREATE FUNCTION unsteady(book) RETURNS text STABLE RETURN 'x';
CREATE FUNCTION of_pair(pair) RETURNS text IMMUTABLE RETURN 'x';
CREATE FUNCTION many(book) RETURNS SETOF text IMMUTABLE LANGUAGE sql AS 'SELECT $1.shelf';
SELECT hotcache.computed(NULL::book, 1, 'unsteady');
SELECT hotcache.computed(NULL::book, 1, 'of_pair');
SELECT hotcache.computed(NULL::book, 1, 'many');
SELECT hotcache.computed(NULL::book, 1, 'pi');

SET client_min_messages = warning;
DROP FUNCTION burn;
DROP TABLE book, pair, sequel, keyless CASCADE;
