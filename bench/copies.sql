-- Lines that write work on two identical copies of the start of the blog, in the schemas
-- "plain" and "cached", so that the blog itself stays as it was loaded.

CREATE OR REPLACE PROCEDURE copy_blog(target name, posts int, fillfactor int = 100)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($sql$
        DROP SCHEMA IF EXISTS %1$I CASCADE;
        CREATE SCHEMA %1$I;
        GRANT USAGE ON SCHEMA %1$I TO PUBLIC;
        CREATE SEQUENCE %1$I.new_ids START 2000000;

        CREATE TABLE %1$I.blogs (LIKE public.blogs) WITH (fillfactor = %3$s);
        INSERT INTO %1$I.blogs SELECT * FROM public.blogs WHERE id <= %2$s ORDER BY id;
        ALTER TABLE %1$I.blogs ADD PRIMARY KEY (id);
        CREATE INDEX blogs_newest ON %1$I.blogs (posted DESC, id DESC);
        CREATE INDEX blogs_by_author ON %1$I.blogs (author_id, posted DESC, id DESC);
        GRANT SELECT ON %1$I.blogs TO PUBLIC;
    $sql$, target, posts, fillfactor);
END $$;

CREATE OR REPLACE PROCEDURE copy_tags(target name) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($sql$
        CREATE TABLE %1$I.tag_blogs (LIKE public.tag_blogs);
        INSERT INTO %1$I.tag_blogs
        SELECT * FROM public.tag_blogs WHERE blog_id <= (SELECT max(id) FROM %1$I.blogs)
        ORDER BY blog_id, tag;
        ALTER TABLE %1$I.tag_blogs
            ADD PRIMARY KEY (blog_id, tag),
            ADD FOREIGN KEY (blog_id) REFERENCES %1$I.blogs ON DELETE CASCADE;
        CREATE INDEX tag_blogs_by_tag ON %1$I.tag_blogs (tag, posted DESC, blog_id DESC);
    $sql$, target);
END $$;

-- A row trigger that fires beside hotcache's and so sees its memory in mid-statement.
-- Changes are staged in TopTransactionContext, which holds little else.
CREATE TABLE IF NOT EXISTS memory_samples (staging bigint, trigger_queue bigint);

CREATE OR REPLACE FUNCTION sample_memory() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO public.memory_samples
    SELECT sum(total_bytes) FILTER (WHERE name = 'TopTransactionContext'),
           sum(total_bytes) FILTER (WHERE name = 'AfterTriggerEvents')
    FROM pg_backend_memory_contexts;
    RETURN NULL;
END $$;
