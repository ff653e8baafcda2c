// Keeps a page current. Everything else works without scripts.

import { restoreDraft } from "./drafts.js";
import { hasRows, merge, showSelection } from "./queue.js";

const PAUSE = 1500;
const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
const title = document.title;
const main = () => document.querySelector("main");
// Times are told by the server's clock, which is the one that expires plans.
const skew = main().dataset.now * 1000 - Date.now();
let leaving = false;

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
  if (reply.status === 401 && !leaving) location.replace(main().dataset.address ?? location.pathname + location.search);
  if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
  return reply;
}

// Swaps in the page as the server now renders it, and keeps the focus and whatever was opened or entered.
function swap(page) {
  const { id, selectionStart, selectionEnd } = document.activeElement;
  const old = main();
  old.replaceWith(page.querySelector("main"));
  for (const before of old.querySelectorAll("details[id], input[id], select[id]")) {
    const after = document.getElementById(before.id);
    const kept = before.matches("details") ? "open" : before.type === "checkbox" ? "checked" : "value";
    if (after) after[kept] = before[kept];
  }
  restoreDraft();
  const focused = id && document.getElementById(id);
  if (focused) focused.focus({ preventScroll: true });
  if (focused && focused.matches("textarea")) focused.setSelectionRange(selectionStart, selectionEnd);
}

async function outcomesOf(ids) {
  const query = new URLSearchParams(ids.map((id) => ["plan", id]));
  return (await get(new URL(`outcomes?${query}`, new URL(main().dataset.pulse, location.href)))).json();
}

async function refresh() {
  const page = new DOMParser().parseFromString(await (await get(location.href)).text(), "text/html");
  if (leaving) return;
  if (!hasRows() || (document.hidden && !document.querySelector(".requests :checked"))) swap(page);
  else {
    await merge(page, outcomesOf);
    main().dataset.version = page.querySelector("main").dataset.version;
  }
  showSelection();
}

async function beat() {
  const { waiting, version, frozen } = await (await get(main().dataset.pulse)).json();
  const count = document.getElementById("count");
  // A screen reader announces every write to it.
  if (Number(count.textContent) !== waiting) count.textContent = waiting || "";
  document.getElementById("frozen").hidden = !frozen;
  document.title = waiting ? `(${waiting}) ${title}` : title;
  if (![undefined, version].includes(main().dataset.version)) await refresh();
}

// A double click would send the decision twice, and show the second one's refusal.
addEventListener("submit", (event) => {
  if (leaving) event.preventDefault();
  leaving = true;
  setTimeout(() => (leaving = false), 5000);
});

// A page that Back restores must take forms again.
addEventListener("pageshow", () => (leaving = false));

restoreDraft();
showSelection();
tellTimes();
while (true) {
  document.getElementById("offline").hidden = await beat().then(() => true, () => leaving);
  tellTimes();
  await new Promise((resolve) => setTimeout(resolve, PAUSE));
}
