// Usage: node cache.js URL COMMAND...
// Reads a key through node-redis's local cache, runs a command that changes the row, and reads
// until the value follows. Prints the values and the cache's counters as JSON.

const { execFileSync } = require("node:child_process");
const { setTimeout: sleep } = require("node:timers/promises");
const { BasicClientSideCache, createClient } = require("redis");

async function main(url, program, ...args) {
  const cache = new BasicClientSideCache();
  const client = await createClient({ url, RESP: 3, clientSideCache: cache }).connect();
  const before = await client.get("blogs:500");
  await client.get("blogs:500");
  const { hitCount } = cache.stats();

  execFileSync(program, args);
  let after;
  while ((after = await client.get("blogs:500")) === before) await sleep(10);

  console.log(JSON.stringify({ before, after, hitCount, missCount: cache.stats().missCount }));
  await client.close();
}

main(...process.argv.slice(2));
