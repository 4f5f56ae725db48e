// The real mix for pg-boss. It fetches, since under `work` one slow job holds up its whole batch.
import { PgBoss } from "pg-boss";
import { pull } from "./puller.mjs";
import { play, script } from "./script.mjs";

// Supervision is what takes back the jobs whose leases have ended.
const boss = new PgBoss({
  schedule: false,
  idleTimeoutMillis: 0,
  max: 2 * script.queues.length + script.producers,
  superviseIntervalSeconds: script.sweep,
  monitorIntervalSeconds: script.sweep,
});
boss.on("error", console.error);
await boss.start();

for (const queue of script.queues) {
  await boss.createQueue(queue, {
    partition: true,
    policy: queue === script.deduped ? "exclusive" : "standard",
    expireInSeconds: script.lease,
    retryLimit: 20,
    retryDelay: 1,
    retryBackoff: true,
  });
}

// The limited queue is one group with several turns.
const turns = { [script.limited]: script.limit, [script.grouped]: 1 };

pull({
  claim: async (queue, batchSize) => {
    const limit = queue in turns && { groupConcurrency: turns[queue] };
    const jobs = await boss.fetch(queue, { batchSize, ...limit });
    return jobs.map(({ id, retryCount, data }) => ({ handle: { id, retryCount }, payload: data }));
  },
  ack: (queue, jobs) => boss.complete(queue, jobs.map((job) => job.handle)),
  fail: (queue, job) => boss.fail(queue, job.handle),
});

await play({
  push: ({ queue, priority, group, key }, payload, runAt) => {
    const id = queue === script.limited ? queue : group;
    return boss.send(queue, payload, {
      priority: -priority,
      ...(runAt && { startAfter: runAt }),
      ...(id && { group: { id } }),
      ...(key && { singletonKey: key }),
    });
  },
  depth: () => boss.getQueues(script.queues),
});
