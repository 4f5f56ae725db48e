// Usage: graphile_worker.mjs install | work
import { Logger, run, runMigrations } from "graphile-worker";
import { batchCompleteJobs } from "./node_modules/graphile-worker/dist/sql/completeJobs.js";
import { batchGetJobs } from "./node_modules/graphile-worker/dist/sql/getJobs.js";
import { BATCH, cutBefore, handle, printStatements, reportUntilStopped } from "./protocol.mjs";

const logger = new Logger(() => (level, message) => {
  if (level === "error") console.error(message);
});

// The configuration behind the figures on graphile-worker's own performance page.
const preset = {
  worker: {
    concurrentJobs: 24,
    maxPoolSize: 25,
    localQueue: { size: BATCH },
    completeJobBatchDelay: 0,
    failJobBatchDelay: 0,
  },
};

/** The last statement that `call` sends, when given a client that only listens. */
async function overhear(call) {
  let heard;
  const query = async ({ text }) => {
    heard = text;
    return { rows: text.startsWith("select id, identifier") ? [{ id: 1 }] : [] };
  };
  const withClient = (use) => use({ query });
  withClient.withRetries = withClient;
  const schema = "graphile_worker";
  const options = { escapedWorkerSchema: schema, workerSchema: schema, resolvedPreset: preset };
  await call(options, withClient);
  return heard;
}

/** The library has one form of each statement for a single job and another for a batch. */
async function statementsFor(size, suffix) {
  const fetch = await overhear((...to) => batchGetJobs(...to, { bench() {} }, "", null, size));
  const complete = await overhear((...to) => batchCompleteJobs(...to, "", Array(size).fill({})));
  const bound = fetch
    .replace(`limit ${size}`, "limit {batch}")
    .replaceAll("$1", "'worker'")
    .replace("$2", "ARRAY[{task_id}]");
  const [head, update] = cutBefore(bound, "update graphile_worker._private_jobs");
  return {
    [`fetch_head${suffix}`]: head,
    [`fetch_update${suffix}`]: cutBefore(update, "returning")[0],
    [`complete${suffix}`]: complete.replace("$1", ":handles"),
  };
}

if (process.argv[2] === "install") {
  await runMigrations({ logger });
  printStatements({ ...(await statementsFor(1, "/one")), ...(await statementsFor(2, "")) });
} else {
  const taskList = { bench: (_payload, helpers) => handle(helpers.job.id) };
  const runner = await run({ logger, preset, taskList, crontab: "" });
  await reportUntilStopped();
  await runner.stop();
}
