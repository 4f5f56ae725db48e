// Usage: queue_ext.mjs work
import pg from "pg";
import { BATCH, FETCHERS, handle, reportUntilStopped } from "./protocol.mjs";

const next = {
  name: "next",
  text: `SELECT id, receipt, payload
         FROM queue_next($1, $2, queue => 'bench', ack => $3, wait => '0.5 s', if_stale => 'error')`,
};

const pool = new pg.Pool({ max: FETCHERS });
let stopped = false;

async function work(name) {
  let done = [];
  while (!stopped) {
    const { rows } = await pool.query({ ...next, values: [name, BATCH, done] });
    for (const job of rows) await handle(job.id);
    done = rows.map((job) => job.receipt);
  }
}

const workers = Array.from({ length: FETCHERS }, (_, i) => work(`${process.pid}-${i}`));
await reportUntilStopped();
stopped = true;
await Promise.all(workers);
await pool.end();
