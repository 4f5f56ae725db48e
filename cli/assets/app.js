// What the pages do by themselves: they keep up to date, and send forms without losing them.
// Every page also works without this.

const SHORTEST_PAUSE_MS = 2000;
/** A page that is slow to make is asked for less often, so that watching costs the database little. */
const PAUSE_FACTOR = 10;
const PATIENCE_MS = 15000;
const UNREACHABLE = "The dashboard cannot be reached.";

/**
 * @param {string} id
 * @param {Document} page
 * @returns {HTMLElement}
 */
function byId(id, page = document) {
  const element = page.getElementById(id);
  if (!element) throw new Error(`there is no #${id}`);
  return element;
}

/**
 * @param {string} address
 * @param {RequestInit} options
 * @returns {Promise<{page: Document, response: Response}>}
 */
async function load(address, options) {
  // fetch() refuses an address with a password, and the browser remembers that anyway.
  const url = new URL(address, location.href);
  url.username = url.password = "";
  const response = await fetch(url, options);
  return { page: new DOMParser().parseFromString(await response.text(), "text/html"), response };
}

/**
 * The words of a page that reports a problem.
 * @param {Document} page
 * @returns {{title: string, message: string}}
 */
function problemIn(page) {
  const title = page.getElementById("problem-title")?.textContent ?? "That did not work";
  return { title, message: (page.getElementById("problem") ?? page.body).textContent?.trim() ?? "" };
}

// Keeping up to date.

/** @param {string | null} why Null if the page is up to date again. */
function markStale(why) {
  const notice = byId("stale");
  const text = why ? `${why}\nThe page below is as it last was.` : "";
  if (notice.textContent !== text) notice.textContent = text;
  notice.hidden = !why;
}

async function update() {
  const { page, response } = await load(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const [shown, fresh] = [document.body.dataset.screen, page.body.dataset.screen];
  if (fresh !== shown && shown === "problem" && response.ok) return location.reload();
  if (fresh !== shown) {
    const { title, message } = problemIn(page);
    return markStale(`${title}. ${message}`);
  }
  markStale(null);
  for (const id of ["screens", "who", "main"]) morph(byId(id), byId(id, page));
  showSelection();
}

async function keepUpToDate() {
  const button = byId("live");
  const isOn = () => button.getAttribute("aria-pressed") === "true";
  button.hidden = false;
  button.addEventListener("click", () => {
    button.textContent = isOn() ? "Paused" : "Live";
    button.setAttribute("aria-pressed", String(!isOn()));
  });
  let took = 0;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, Math.max(SHORTEST_PAUSE_MS, PAUSE_FACTOR * took)));
    // An update could change the text that someone is about to copy.
    if (!isOn() || document.hidden || getSelection()?.isCollapsed === false) continue;
    const began = performance.now();
    await update().catch(() => markStale(UNREACHABLE));
    took = Math.min(performance.now() - began, 1000);
  }
}

// Forms.

/** @param {SubmitEvent} event */
async function send(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  const refusal = form.querySelector(".refusal");
  if (!(refusal instanceof HTMLElement)) return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  form.setAttribute("data-edited", "");
  try {
    const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
    const { page, response } = await load(form.getAttribute("action") ?? "", { method: "POST", body });
    if (response.redirected) return location.assign(response.url);
    if (response.ok) return byId("main").replaceWith(byId("main", page));
    refusal.textContent = problemIn(page).message;
  } catch {
    refusal.textContent = `${UNREACHABLE} Look whether the change was made before you try it again.`;
  }
  refusal.hidden = false;
  form.removeAttribute("aria-busy");
}

/** @returns {HTMLInputElement[]} */
function jobBoxes() {
  return [...document.querySelectorAll("#selection input[name=id]")].filter((it) => it instanceof HTMLInputElement);
}

function showSelection() {
  const [label, all] = [document.getElementById("selected"), document.querySelector("[data-all]")];
  if (!label || !(all instanceof HTMLInputElement)) return;
  const count = jobBoxes().filter((box) => box.checked).length;
  label.textContent = count ? `${count} selected` : "None selected";
  label.title = count ? "The list stays as it is while jobs are selected" : "";
  all.checked = count > 0 && count === jobBoxes().length;
  all.indeterminate = count > 0 && !all.checked;
  for (const button of document.querySelectorAll("button[form=selection]")) {
    button.toggleAttribute("disabled", count === 0);
  }
}

/** @param {Event} event */
function noteInput({ target }) {
  if (!(target instanceof Element)) return;
  if (target instanceof HTMLInputElement && target.type === "checkbox") {
    if (target.hasAttribute("data-all")) for (const box of jobBoxes()) box.checked = target.checked;
    showSelection();
  } else {
    target.closest("form")?.setAttribute("data-edited", "");
  }
}

// The rest.

/** @param {PointerEvent} event */
function showTip({ target, clientX, clientY }) {
  const [tip, text] = [byId("tip"), target instanceof Element ? target.getAttribute("data-tip") : null];
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = `${Math.max(4, Math.min(clientX + 14, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${Math.max(4, clientY - tip.offsetHeight - 12)}px`;
}

/** @param {KeyboardEvent} event */
function jumpToSearch(event) {
  const search = document.querySelector("input[type=search]");
  const isTyping = document.activeElement?.matches("input:not([type=checkbox]), select, textarea");
  if (event.key === "/" && search instanceof HTMLElement && !isTyping) {
    event.preventDefault();
    search.focus();
  }
}

/** A reload or a bookmark must not report the change again. */
function forgetNotice() {
  const url = new URL(location.href);
  if (!url.searchParams.has("done")) return;
  for (const name of ["done", "n"]) url.searchParams.delete(name);
  history.replaceState(null, "", `${url.pathname}${url.search}${url.hash}`);
}

document.addEventListener("submit", send);
document.addEventListener("input", noteInput);
document.addEventListener("keydown", jumpToSearch);
document.addEventListener("pointermove", showTip);
document.addEventListener("pointerdown", showTip);
addEventListener("pageshow", () => {
  showSelection();
  for (const form of document.querySelectorAll("[aria-busy]")) form.removeAttribute("aria-busy");
});
forgetNotice();
if (document.body.dataset.live === "true") keepUpToDate();

// A count or a change of very many jobs goes on from page to page.
const goOn = document.querySelector("[data-go-on]");
if (goOn instanceof HTMLAnchorElement) location.replace(goOn.href);
else if (goOn instanceof HTMLButtonElement) goOn.click();
