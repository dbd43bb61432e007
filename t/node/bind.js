// Arguments: how often to run each statement, and "named" to prepare it on the server.
// The input is a JSON array of statements with their parameters. Prints each result.

const { readFileSync } = require("fs");
const { Client } = require("pg");

const [repeats, mode] = process.argv.slice(2);
const classes = {
  Date: (text) => new Date(text),
  Buffer: (text) => Buffer.from(text, "hex"),
  BigInt,
};
const revive = (_, value) => (value?.class ? classes[value.class](value.text) : value);

async function main() {
  const client = new Client();
  await client.connect();
  for (const [i, [text, values]] of JSON.parse(readFileSync(0, "utf8"), revive).entries()) {
    const query = { text, values, rowMode: "array", name: mode === "named" ? `s${i}` : undefined };
    for (let run = 0; run < Number(repeats); run++) {
      console.log(await client.query(query).then(({ rows }) => `${rows[0]}`, String));
    }
  }
  await client.end();
}

main();
