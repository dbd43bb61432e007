-- The tables of the example blog and of the recipes, with 50 posts.

CREATE EXTENSION IF NOT EXISTS hotcache;

CREATE TABLE posts (
    id    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    title text NOT NULL,
    body  text NOT NULL
);
CREATE INDEX posts_newest ON posts (id DESC);

CREATE TABLE post_tags (
    post_id bigint REFERENCES posts ON DELETE CASCADE,
    tag     text,
    PRIMARY KEY (post_id, tag)
);
CREATE INDEX posts_by_tag ON post_tags (tag, post_id DESC);

INSERT INTO posts (title, body) SELECT 'Post ' || i, 'Some words.' FROM generate_series(1, 50) i;
INSERT INTO post_tags SELECT id, CASE id % 2 WHEN 0 THEN 'even' ELSE 'odd' END FROM posts;

SELECT hotcache.watch('posts'), hotcache.watch('post_tags');
