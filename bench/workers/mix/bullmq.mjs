// The real mix for BullMQ.
import { Queue, WaitingError, Worker } from "bullmq";
import { attempt, play, script } from "./script.mjs";

const connection = { path: process.env.REDIS_SOCKET };
const defaultJobOptions = {
  attempts: 20,
  backoff: { type: "exponential", delay: 1000 },
  removeOnComplete: true,
};

async function handler(job) {
  const { outcome } = await attempt(job.data);
  if (outcome === "fail") throw new Error("as scripted");
  // On this error the worker leaves the job as it is: active, until its lock runs out.
  if (outcome === "die") throw new WaitingError();
}

const queues = {};
for (const name of script.queues) {
  queues[name] = new Queue(name, { connection, defaultJobOptions });
  if (name === script.limited) await queues[name].setGlobalConcurrency(script.limit);
  const worker = new Worker(name, handler, {
    connection,
    concurrency: script.slots,
    lockDuration: script.lease * 1000,
    skipLockRenewal: true,
    stalledInterval: script.sweep * 1000,
    maxStalledCount: 20,
  });
  worker.on("error", (error) => {
    // An ack that has outlived its lease is refused.
    if (!/Missing (lock|key)|Lock mismatch/.test(error.message)) console.error(error);
  });
  await worker.waitUntilReady();
}

await play({
  push: ({ queue, priority, key }, payload, runAt) =>
    queues[queue].add("job", payload, {
      priority,
      ...(runAt && { delay: Math.max(0, runAt - Date.now()) }),
      ...(key && { deduplication: { id: key } }),
    }),
  depth: () =>
    Promise.all(Object.values(queues).map((queue) => queue.getJobCounts("wait", "prioritized"))),
});
