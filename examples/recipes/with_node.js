// A row, a batch and a page with node-postgres. PG* variables say where to connect.

const { Pool } = require("pg");

/** @typedef {{id: string, title: string, body: string}} Post A bigint arrives as a string. */

const pool = new Pool();

/**
 * With a name, the statement is prepared once on each connection.
 * @param {number} id
 * @returns {Promise<Post | undefined>}
 */
async function getPost(id) {
  const text = "SELECT * FROM hotcache.get(NULL::posts, $1)";
  return (await pool.query({ name: "get-post", text, values: [id] })).rows[0];
}

/**
 * @param {number[]} ids
 * @returns {Promise<Post[]>}
 */
async function getPosts(ids) {
  return (await pool.query("SELECT * FROM hotcache.get_many(NULL::posts, $1)", [ids])).rows;
}

/**
 * @param {string} tag
 * @param {number} page
 * @returns {Promise<{total: number, rows: {id: number, title: string, body: string}[]}>}
 */
async function tagPage(tag, page) {
  const text = "SELECT hotcache.page_json('posts', 'posts_by_tag', $1, $2, per_page => 3)";
  return (await pool.query(text, [tag, page])).rows[0].page_json;
}

async function main() {
  console.log((await getPost(42))?.title ?? "no such post");
  console.log(...(await getPosts([7, 999, 3])).map((post) => post.id));
  const page = await tagPage("odd", 2);
  console.log(...page.rows.map((post) => post.id), "of", page.total);
}

main().finally(() => pool.end());
