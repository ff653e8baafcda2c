// Keeps every page current in one way: when the ledger has changed, it gets the page anew and patches it in.
// Everything else works without scripts.

import { restoreDraft } from "./drafts.js";
import { patch } from "./patch.js";
import { holdRows, listedPlans, showSelection } from "./queue.js";

const PAUSE = 1500;
// After getting a page, it rests this many times as long as that took. The proxy has agents to serve.
const REST = 4;
const LONGEST_REST = 10000;
const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
const title = document.title;
const main = () => document.querySelector("main");
// Times are told by the server's clock, which is the one that expires plans.
const skew = main().dataset.now * 1000 - Date.now();
let leaving = false;
let shownVersion;
let restsUntil = performance.now() + PAUSE / 2;
let slow;

const address = () => new URL(main().dataset.address ?? "", location.href);
// With a fragment, the browser would only scroll.
const loadAgain = () => leaving || location.replace(Object.assign(address(), { hash: "" }));

function tellTimes() {
  for (const time of document.querySelectorAll("time")) {
    const seconds = (Date.parse(time.dateTime) - Date.now() - skew) / 1000;
    const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? UNITS.at(-1);
    const span = `${Math.round(Math.abs(seconds) / length)} ${unit}`;
    time.textContent = Math.abs(seconds) < 5 ? "just now" : seconds > 0 ? `in ${span}` : `${span} ago`;
    time.title = new Date(time.dateTime).toLocaleString();
  }
}

async function get(url) {
  const reply = await fetch(url, { signal: AbortSignal.timeout(20000) });
  if (reply.status >= 400 && reply.status < 500) loadAgain();
  if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
  return reply;
}

// Links are relative, and the page of a refused decision lies deeper than its plan's own.
function rebase(fresh) {
  const [from, to] = [fresh, main()].map((each) => each.dataset.pulse.replace(/pulse$/, ""));
  for (const element of from === to ? [] : [fresh, ...fresh.querySelectorAll("[href], [action]")]) {
    for (const name of ["href", "action", "data-address", "data-pulse"]) {
      const link = element.getAttribute(name);
      if (link?.startsWith(from)) element.setAttribute(name, to + link.slice(from.length));
    }
  }
}

async function refresh() {
  const [url, started] = [address(), performance.now()];
  for (const id of listedPlans()) url.searchParams.append("plan", id);
  const page = new DOMParser().parseFromString(await (await get(url)).text(), "text/html");
  const fresh = page.querySelector("main");
  if (leaving) return;
  const signIn = (of) => of.querySelector("#sign-out [name=token]")?.value;
  if (fresh.dataset.page !== main().dataset.page || signIn(page) !== signIn(document)) return loadAgain();

  // Why a decision was refused is worth reading until the plan moves on.
  const alert = main().querySelector(":scope > [role=alert]");
  if (alert && fresh.dataset.status === main().dataset.status) fresh.prepend(alert.cloneNode(true));
  rebase(fresh);
  holdRows(page);
  const focused = document.activeElement;
  patch(main(), fresh);
  restoreDraft();
  showSelection();
  if (!focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
  restsUntil = performance.now() + Math.min(REST * (performance.now() - started), LONGEST_REST);
}

async function beat() {
  const { waiting, version, frozen } = await (await get(main().dataset.pulse)).json();
  const count = document.getElementById("count");
  // A screen reader announces every write to it.
  if (Number(count.textContent) !== waiting) count.textContent = waiting || "";
  document.getElementById("frozen").hidden = !frozen;
  document.title = waiting ? `(${waiting}) ${title}` : title;
  if (version === shownVersion || !("address" in main().dataset) || performance.now() < restsUntil) return;
  await refresh();
  // The version was read before the page, so a change between the two is noticed next time.
  if (!leaving) shownVersion = version;
}

// A double click would send the decision twice, and show the second one's refusal.
addEventListener("submit", (event) => {
  if (leaving) return event.preventDefault();
  leaving = true;
  slow = setTimeout(() => {
    leaving = false;
    document.getElementById("working").hidden = !["undo", "rewind"].includes(main().dataset.page);
  }, 5000);
});

// A page that Back restores must take forms again.
addEventListener("pageshow", () => {
  leaving = false;
  clearTimeout(slow);
  document.getElementById("working").hidden = true;
});

restoreDraft();
showSelection();
tellTimes();
while (true) {
  document.getElementById("offline").hidden = await beat().then(() => true, () => leaving);
  tellTimes();
  await new Promise((resolve) => setTimeout(resolve, PAUSE));
}
