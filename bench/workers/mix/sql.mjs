// The real mix for a contender that is only SQL. Its statements are in ../../sql/mix.
import pg from "pg";
import { pull } from "./puller.mjs";
import { everySweep, play, script } from "./script.mjs";

const [LOCK_TIMEOUT, STATEMENT_TIMEOUT] = ["55P03", "57014"];

const newPool = (options) => new pg.Pool({ idleTimeoutMillis: 0, ...options });
const producers = newPool({ max: script.producers + 1 });
const workers = newPool({ max: 2 * script.queues.length + 8, statement_timeout: 5000 });

/** A prepared statement that takes its `:parameters` from an object. */
function statement(name) {
  const names = [];
  const text = script.sql[name].replace(/(?<!:):([a-z_]+)/g, (_, key) => `$${names.push(key)}`);
  return async (db, from) => {
    for (;;) {
      try {
        return (await db.query({ name, text, values: names.map((key) => from[key]) })).rows;
      } catch (error) {
        if (error.code !== STATEMENT_TIMEOUT) throw error;
      }
    }
  };
}

const sql = Object.fromEntries(Object.keys(script.sql).map((name) => [name, statement(name)]));

/** Has an ack time out on the lock that another transaction holds on its job. */
async function blockAck(queue, { handle }) {
  const [holder, acker] = [await workers.connect(), await workers.connect()];
  await holder.query("BEGIN");
  await sql.lock(holder, { queue, handle });
  await acker.query("BEGIN; SET LOCAL lock_timeout = '20ms'");
  await sql.ack(acker, { queue, handles: [handle] }).catch((error) => {
    if (error.code !== LOCK_TIMEOUT) throw error;
  });
  for (const client of [acker, holder]) {
    await client.query("ROLLBACK");
    client.release();
  }
}

pull({
  claim: (queue, count) =>
    (queue === script.grouped ? sql.claim_grouped : sql.claim)(workers, { queue, count }),
  waits: script.sql.claim.includes("wait =>"),
  ack: (queue, jobs) => sql.ack(workers, { queue, handles: jobs.map((job) => job.handle) }),
  fail: (queue, { handle }, backoff) => sql.fail(workers, { queue, handle, backoff }),
  blockAck,
});
if (script.sql.sweep) everySweep(() => sql.sweep(workers));

await play({
  push: (job, payload, run_at) => sql.push(producers, { ...job, payload, run_at }),
  depth: () => sql.depth(producers),
});
