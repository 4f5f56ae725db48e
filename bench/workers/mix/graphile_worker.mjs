// The real mix for graphile-worker. A task stands for a queue, and a named queue for a group.
import { Logger, makeWorkerUtils, run } from "graphile-worker";
import { attempt, play, script } from "./script.mjs";

const logger = new Logger(() => (level, message) => {
  if (level === "error" && !message.includes("as scripted")) console.error(message);
});

// One pool serves every task. Fetches and acks are batched, as its performance page advises.
const worker = {
  concurrentJobs: 2 * script.slots,
  maxPoolSize: 25,
  pollInterval: script.poll * 1000,
  localQueue: { size: 2 * script.slots + 1 },
  completeJobBatchDelay: 0,
  failJobBatchDelay: 0,
};

async function task(payload) {
  const { outcome } = await attempt(payload);
  if (outcome === "fail") throw new Error("as scripted");
}

const taskList = Object.fromEntries(script.queues.map((queue) => [queue, task]));
await run({ logger, preset: { worker }, taskList, crontab: "" });
const producers = await makeWorkerUtils({ logger, maxPoolSize: script.producers + 1 });

const DEPTH = `SELECT count(*) FROM graphile_worker.jobs
               WHERE locked_at IS NULL AND run_at <= now() GROUP BY task_identifier`;

await play({
  push: ({ queue, priority, group, key }, payload, runAt) =>
    producers.addJob(queue, payload, {
      priority,
      runAt,
      queueName: group,
      ...(key && { jobKey: key, jobKeyMode: "unsafe_dedupe" }),
    }),
  depth: () => producers.withPgClient((client) => client.query(DEPTH)),
});
