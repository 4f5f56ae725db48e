// Pushes one payload in each way, and prints what each stored or the SQLSTATE that refused it.

import postgres from "postgres";

const sql = postgres();
const payload = JSON.parse(process.argv[2]);
const text = JSON.stringify(payload);
const ways = {
  "stringify": () => sql`SELECT queue_push(${text}) AS id`,
  "::jsonb": () => sql`SELECT queue_push(${text}::jsonb) AS id`,
  "::text::jsonb": () => sql`SELECT queue_push(${text}::text::jsonb) AS id`,
  "sql.json": () => sql`SELECT queue_push(${sql.json(payload)}) AS id`,
};

const stored = {};
for (const [name, push] of Object.entries(ways)) {
  try {
    const [{ id }] = await push();
    [{ payload: stored[name] }] = await sql`SELECT payload FROM queue_jobs WHERE id = ${id}`;
  } catch (error) {
    stored[name] = `error ${error.code}`;
  }
}
console.log(JSON.stringify(stored));
await sql.end();
