// What every Node driver of the real mix does, whoever the contender is.
//
// The benchmark sends the script as a line of JSON. The driver answers "ready", and is sent the
// moment, on the monotonic clock, from which the script counts its seconds. Until its input is
// closed it then prints lines of EVENT JOB SECOND, where the event is one of:
//   pushed   a push was answered          started  an attempt reached its handler
//   done     the handler asks for an ack  stopped  the handler failed or died
//   polled   the depth was read
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

const input = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

export const script = JSON.parse((await input.next()).value);

const monotonic = () => Number(process.hrtime.bigint()) / 1e9;
let zero;
const now = () => monotonic() - zero;

export const sleep = (seconds) => setTimeout(seconds * 1000);

const events = [];
const note = (event, job) => events.push(`${event} ${job} ${now().toFixed(6)}\n`);
const flush = () => new Promise((done) => process.stdout.write(events.splice(0).join(""), done));

const attemptsMade = new Uint16Array(script.jobs.length);

/** Works on a job as the script says. Returns what must be done with it, and the backoff. */
export async function attempt({ number }) {
  note("started", number);
  const { attempts } = script.jobs[number];
  const made = attemptsMade[number]++;
  const [seconds, outcome] = attempts[Math.min(made, attempts.length - 1)];
  await sleep(seconds);
  note(outcome === "fail" || outcome === "die" ? "stopped" : "done", number);
  return { outcome, backoff: 2 ** made };
}

/** Calls `chore` again and again, with the script's interval in between. */
export async function everySweep(chore) {
  for (;;) {
    await sleep(script.sweep);
    await chore();
  }
}

/** The producers share one line, so a push is late only while all of them are busy. */
async function produce(push) {
  const pushes = script.jobs.flatMap((job) => job.pushes.map((at) => ({ at, job })));
  const line = pushes.sort((a, b) => a.at - b.at).values();
  const producer = async () => {
    for (const { at, job } of line) {
      while (now() < at) await sleep(at - now());
      const isDelayed = job.due > job.pushes[0];
      const runAt = isDelayed ? new Date(Math.ceil(Date.now() + (job.due - now()) * 1000)) : null;
      await push(job, { number: job.number, text: script.text }, runAt);
      note("pushed", job.number);
    }
  };
  await Promise.all(Array.from({ length: script.producers }, producer));
}

/** Plays the script, with `push(job, payload, runAt)` and `depth()`, and ends the process. */
export async function play({ push, depth }) {
  console.log("ready");
  zero = Number((await input.next()).value);
  produce(push);
  everySweep(() => depth().then(() => note("polled", 0)));
  setInterval(flush, 250);
  await input.next();
  while (events.length > 0) await flush();
  process.exit();
}
