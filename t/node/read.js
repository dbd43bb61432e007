// Usage: node read.js redis|ioredis URL
// Reads through a client with default settings, and prints the replies as JSON.

async function withNodeRedis(url) {
  const client = await require("redis").createClient({ url }).connect();
  const replies = {
    get: await client.get("blogs:1"),
    mget: await client.mGet(["blogs:2", "blogs:0"]),
    multi: await client.multi().get("blogs:2").get("blogs:0").exec(),
    total: await client.sendCommand(["HC.TOTAL", "blogs_newest"]),
    set: await client.set("blogs:1", "x").catch((error) => error.message.split(" ")[0]),
  };
  await client.close();
  return replies;
}

async function withIoredis(url) {
  const client = new (require("ioredis"))(url);
  const replies = {
    get: await client.get("blogs:1"),
    mget: await client.mget("blogs:2", "blogs:0"),
    multi: (await client.multi().get("blogs:2").get("blogs:0").exec()).map(([, reply]) => reply),
    total: await client.call("HC.TOTAL", "blogs_newest"),
    set: await client.set("blogs:1", "x").catch((error) => error.message.split(" ")[0]),
  };
  await client.quit();
  return replies;
}

const [library, url] = process.argv.slice(2);
({ redis: withNodeRedis, ioredis: withIoredis })
  [library](url)
  .then((replies) => console.log(JSON.stringify(replies)));
