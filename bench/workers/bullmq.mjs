// Usage: bullmq.mjs load COUNT PAYLOAD | work
import { Queue, Worker } from "bullmq";
import { BATCH, handle, reportUntilStopped } from "./protocol.mjs";

const connection = { path: process.env.REDIS_SOCKET };
const [action, count, payload] = process.argv.slice(2);

if (action === "load") {
  const queue = new Queue("bench", { connection });
  const job = { name: "bench", data: JSON.parse(payload) };
  for (let left = Number(count); left > 0; left -= BATCH) {
    await queue.addBulk(Array(Math.min(left, BATCH)).fill(job));
  }
  await queue.close();
} else {
  const options = { connection, concurrency: BATCH, removeOnComplete: { count: 0 } };
  const worker = new Worker("bench", async (job) => handle(job.id), options);
  worker.on("error", console.error);
  await reportUntilStopped();
  await worker.close();
}
