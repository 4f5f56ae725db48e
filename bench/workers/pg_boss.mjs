// Usage: pg_boss.mjs install | work
import { PgBoss } from "pg-boss";
import * as plans from "./node_modules/pg-boss/dist/plans.js";
import {
  BATCH,
  FETCHERS,
  cutBefore,
  handle,
  printStatements,
  reportUntilStopped,
} from "./protocol.mjs";

const boss = new PgBoss({ supervise: false, schedule: false });
boss.on("error", console.error);

function statements() {
  const [schema, table, name] = ["pgboss", "{table}", "{queue_name}"];
  const insert = plans.insertJobs(schema, { table, name, returnId: false });
  const fetch = plans.fetchNextJob({ schema, table, name, policy: "standard", limit: "{batch}" });
  const complete = plans
    .completeJobs(schema, table)
    .replace("$1", "{queue}")
    .replace("$2", ":handles")
    .replace("$3", "NULL");
  const [insert_head, insert_tail] = insert.split("$1");
  const [fetch_head, fetch_update] = cutBefore(fetch.text, "UPDATE pgboss");
  return {
    insert_head,
    insert_tail,
    fetch_head,
    fetch_update,
    complete: cutBefore(complete, "SELECT COUNT")[0],
  };
}

await boss.start();
if (process.argv[2] === "install") {
  printStatements(statements());
  for (const name of ["bench", "other"]) {
    await boss.createQueue(name, { partition: true });
    printStatements({ [`table/${name}`]: (await boss.getQueue(name)).table });
  }
} else {
  const options = {
    batchSize: BATCH,
    localConcurrency: FETCHERS,
    burstWhenBatchFull: true,
    pollingIntervalSeconds: 0.5,
  };
  await boss.work("bench", options, async (jobs) => jobs.forEach((job) => handle(job.id)));
  await reportUntilStopped();
}
await boss.stop();
