-- Tables of other shapes than the blog's, made from its first 50,000 posts.

CREATE TABLE unwatched_blogs AS SELECT * FROM blogs WHERE id <= 50000 ORDER BY id;
ALTER TABLE unwatched_blogs ADD PRIMARY KEY (id);

CREATE TABLE text_keys AS
SELECT 'posts/by-slug/' || id AS slug, title, content, author, posted FROM unwatched_blogs;
ALTER TABLE text_keys ADD PRIMARY KEY (slug);

CREATE TABLE uuid_keys AS
SELECT md5(id::text)::uuid AS id, title, content, author, posted FROM unwatched_blogs;
ALTER TABLE uuid_keys ADD PRIMARY KEY (id);

CREATE TYPE tenant_slug AS (tenant int, slug text);
CREATE TABLE composite_keys AS
SELECT (id % 100)::int AS tenant, 'post-' || id AS slug, title, content, author, posted
FROM unwatched_blogs;
ALTER TABLE composite_keys ADD PRIMARY KEY (tenant, slug);

CREATE TABLE tiny_rows AS SELECT id, left(content, 28) AS name FROM unwatched_blogs;
ALTER TABLE tiny_rows ADD PRIMARY KEY (id);

CREATE TABLE huge_rows AS
SELECT (id + 24) / 25 AS id, string_agg(body, '' ORDER BY id) AS body
FROM articles WHERE id <= 25 * 50 GROUP BY 1;
ALTER TABLE huge_rows ADD PRIMARY KEY (id);

SELECT format('CREATE TABLE hundred_columns AS SELECT id, %s FROM unwatched_blogs WHERE id <= 10000',
              string_agg(format('%s AS c%s',
                                (ARRAY['author_id + ' || n, 'author', 'id % 2 = 0', 'posted'])[n % 4 + 1],
                                n), ', '))
FROM generate_series(1, 99) AS n \gexec
ALTER TABLE hundred_columns ADD PRIMARY KEY (id);

CREATE TABLE jsonb_rows AS
SELECT id, jsonb_build_object('title', title, 'words', string_to_array(content, ' '),
                              'author', jsonb_build_object('id', author_id, 'name', author)) AS doc
FROM unwatched_blogs;
ALTER TABLE jsonb_rows ADD PRIMARY KEY (id);

CREATE TABLE numeric_rows AS
SELECT id::numeric, round(id * 1.37, 2) AS price, round(id / 7.0, 10) AS weight,
       round(id::numeric ^ 3 / 3, 4) AS turnover
FROM unwatched_blogs;
ALTER TABLE numeric_rows ADD PRIMARY KEY (id);

CREATE TABLE partitioned_blogs (LIKE unwatched_blogs INCLUDING ALL) PARTITION BY HASH (id);
SELECT format('CREATE TABLE partitioned_blogs_%1$s PARTITION OF partitioned_blogs
               FOR VALUES WITH (MODULUS 8, REMAINDER %1$s)', n)
FROM generate_series(0, 7) AS n \gexec
INSERT INTO partitioned_blogs SELECT * FROM unwatched_blogs;

CREATE FUNCTION render(post blogs) RETURNS text IMMUTABLE LANGUAGE sql
RETURN '<h1>' || post.title || '</h1><p>' || regexp_replace(post.content, '(\w+) ', '<em>\1</em> ', 'g');

VACUUM (ANALYZE);
