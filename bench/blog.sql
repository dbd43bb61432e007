-- The blog that the benchmark and the demo read: a million posts (343 bytes each as JSON),
-- a thousand tags with two on every post, and 5,000 articles of 20 kB that get compressed.
-- For a smaller one: psql -v posts=100000 -f blog.sql
\if :{?posts}
\else
\set posts 1000000
\endif

CREATE TABLE blogs (
    id bigint PRIMARY KEY,
    title text NOT NULL,
    content text NOT NULL,
    author_id int NOT NULL,
    author text NOT NULL,
    posted timestamptz NOT NULL
);

CREATE TABLE tag_blogs (
    tag text NOT NULL,
    blog_id bigint NOT NULL,
    posted timestamptz NOT NULL
);

CREATE TABLE articles (
    id bigint PRIMARY KEY,
    title text NOT NULL,
    body text NOT NULL
);

INSERT INTO blogs
SELECT id,
       format('Post %s on %s', id, substr(digest, 13)),
       rpad('', 198, digest || ' '),
       id % 5000,
       format('author%s', id % 5000),
       to_timestamp(1577836800 + id * 90::bigint)
FROM generate_series(1, :posts) AS id, md5('post' || id) AS digest;

-- The second tag is 1 to 999 away from the first, by the same distance for a thousand posts
-- running, so a post's tags differ and every tag gets the same number of posts.
INSERT INTO tag_blogs
SELECT format('tag%s', (id + distance) % 1000 + 1), id, posted
FROM blogs, LATERAL (VALUES (0), ((id - 1) / 1000 * 7 % 999 + 1)) AS tags (distance);

INSERT INTO articles
SELECT id, format('Article %s', id),
       rpad('', 20000, string_agg(format(E'a "quoted" %s\n', substr(md5(id || '.' || line), 25)), ''))
FROM generate_series(1, least(:posts / 100, 5000)) AS id, generate_series(1, 300) AS line
GROUP BY id
ORDER BY id;

-- Building these after the load is several times faster than maintaining them during it.
CREATE INDEX blogs_newest ON blogs (posted DESC, id DESC);
CREATE INDEX blogs_by_author ON blogs (author_id, posted DESC, id DESC);
CREATE INDEX tag_blogs_by_tag ON tag_blogs (tag, posted DESC, blog_id DESC);
ALTER TABLE tag_blogs ADD PRIMARY KEY (blog_id, tag);
ALTER TABLE tag_blogs ADD FOREIGN KEY (blog_id) REFERENCES blogs ON DELETE CASCADE;

VACUUM (ANALYZE) blogs, tag_blogs, articles;
