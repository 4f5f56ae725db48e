// How a Node program talks to the benchmark. The PG* variables name its database.

/** The most jobs that a worker fetches at once, and how many fetches a process has under way. */
export const BATCH = 500;
export const FETCHERS = 4;

const handled = [];

/** The empty handler. It only notes the job, so that the benchmark can check it ran once. */
export function handle(id) {
  handled.push(id);
}

function report() {
  if (handled.length > 0) console.log(handled.splice(0).join(" "));
}

/** Prints the handled ids as they come, and returns when standard input is closed. */
export async function reportUntilStopped() {
  const timer = setInterval(report, 20);
  await new Promise((resolve) => process.stdin.on("end", resolve).resume());
  clearInterval(timer);
  report();
}

/** Prints statements in the format of the files in ../sql. */
export function printStatements(statements) {
  for (const [name, text] of Object.entries(statements)) console.log(`-- name: ${name}\n${text}\n`);
}

/** Cuts a statement in two before the last `marker`. */
export function cutBefore(text, marker) {
  const place = text.lastIndexOf(marker);
  if (place < 0) throw new Error(`no "${marker}" in the library's statement:\n${text}`);
  return [text.slice(0, place), text.slice(place)];
}
