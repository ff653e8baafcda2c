// Keeps a page current. Everything else works without scripts.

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
  if (reply.status === 401 && !leaving) location.reload();
  if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
  return reply;
}

// Swaps in the page as the server now renders it, and keeps the focus and what has been typed.
async function refresh() {
  const page = new DOMParser().parseFromString(await (await get(location.href)).text(), "text/html");
  if (leaving) return;
  const focused = document.activeElement.id;
  for (const field of page.querySelectorAll("textarea")) field.value = document.getElementById(field.id)?.value ?? "";
  main().replaceWith(page.querySelector("main"));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function beat() {
  const { waiting, version } = await (await get(main().dataset.pulse)).json();
  const count = document.getElementById("count");
  // A screen reader announces every write to it.
  if (Number(count.textContent) !== waiting) count.textContent = waiting || "";
  document.title = waiting ? `(${waiting}) ${title}` : title;
  if (![undefined, version].includes(main().dataset.version)) await refresh();
}

// A double click would send the decision twice, and show the second one's refusal.
addEventListener("submit", (event) => {
  if (leaving) event.preventDefault();
  leaving = true;
  setTimeout(() => (leaving = false), 5000);
});

tellTimes();
while (true) {
  document.getElementById("offline").hidden = await beat().then(() => true, () => leaving);
  tellTimes();
  await new Promise((resolve) => setTimeout(resolve, PAUSE));
}
