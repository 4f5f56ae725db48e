// The worker for a contender that is asked for jobs: one loop for each queue, with many slots.
import { attempt, script, sleep } from "./script.mjs";

/**
 * `claim(queue, count)` gives jobs that have a `payload`. Unless it `waits` for one, it is polled.
 * The others are `ack(queue, jobs)`, `fail(queue, job, backoff)` and `blockAck(queue, job)`.
 */
export function pull(contender) {
  for (const queue of script.queues) pullQueue(contender, queue);
}

async function pullQueue({ claim, waits, ack, fail, blockAck }, queue) {
  const ackSoon = inBatches((jobs) => ack(queue, jobs));
  // Here a job that ends may let another start, so a poller need not sit out its interval.
  const takesTurns = queue === script.limited || queue === script.grouped;
  let free = script.slots;
  let slotFreed;

  async function work(job) {
    const { outcome, backoff } = await attempt(job.payload);
    if (outcome === "blocked_ack") await blockAck(queue, job);
    if (outcome === "fail") await fail(queue, job, backoff);
    else if (outcome !== "die") await ackSoon(job);
    free++;
    slotFreed.resolve();
  }

  for (;;) {
    slotFreed = Promise.withResolvers();
    if (free === 0) await slotFreed.promise;
    const wanted = free;
    const jobs = await claim(queue, wanted);
    free -= jobs.length;
    jobs.forEach(work);
    if (!waits && jobs.length < wanted) {
      await Promise.race([sleep(script.poll), ...(takesTurns ? [slotFreed.promise] : [])]);
    }
  }
}

/** Sends an item at once if nothing is on its way, and else with all that come meanwhile. */
function inBatches(send) {
  let last = Promise.resolve();
  let batch = null;
  return (item) => {
    if (!batch) {
      const items = (batch = []);
      last = last.then(() => {
        batch = null;
        return send(items);
      });
    }
    batch.push(item);
    return last;
  };
}
