// Usage: queue_ext.mjs work
import pg from "pg";
import { BATCH, FETCHERS, handle, reportUntilStopped } from "./protocol.mjs";

const claim = {
  name: "claim",
  text: "SELECT id, receipt, payload FROM queue_claim($1, $2, queue => 'bench', wait => '0.5 s')",
};
const ack = { name: "ack", text: "SELECT queue_ack_many($1, if_stale => 'error')" };

const pool = new pg.Pool({ max: FETCHERS });
let stopped = false;

async function work(name) {
  while (!stopped) {
    const { rows } = await pool.query({ ...claim, values: [name, BATCH] });
    for (const job of rows) await handle(job.id);
    await pool.query({ ...ack, values: [rows.map((job) => job.receipt)] });
  }
}

const workers = Array.from({ length: FETCHERS }, (_, i) => work(`${process.pid}-${i}`));
await reportUntilStopped();
stopped = true;
await Promise.all(workers);
await pool.end();
