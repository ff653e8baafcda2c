// Updates the list of what waits without moving a row, as someone may be about to click on one.

const MOST_ROWS = 100;
const rows = (within) => [...within.querySelectorAll(".requests [data-plan]")];
const boxes = () => [...document.querySelectorAll(".requests :enabled")];

export const hasRows = () => rows(document).length > 0;

// A row that no longer waits says why. New rows go at the end, and those that belong higher up wait for a click.
export async function merge(page, outcomesOf) {
  const shown = rows(document);
  const missing = shown.filter((row) => !row.matches(".settled") && !page.getElementById(row.id));
  const outcomes = missing.length ? await outcomesOf(missing.map((row) => row.dataset.plan)) : {};
  for (const row of missing.filter((row) => row.dataset.plan in outcomes)) {
    row.classList.add("settled");
    row.querySelector(".outcome").textContent = outcomes[row.dataset.plan];
    for (const box of row.querySelectorAll("input")) Object.assign(box, { checked: false, disabled: true });
  }

  const end = shown.at(-1).parentElement;
  const held = [];
  for (const row of rows(page)) {
    const old = document.getElementById(row.id);
    if (old?.parentElement.id === row.parentElement.id && !old.matches(".settled")) continue;
    if (!old && row.parentElement.id === end.id && rows(document).length < MOST_ROWS) end.append(row);
    else held.push(row);
  }

  const link = document.getElementById("changed");
  const urgent = held.some((row) => row.parentElement.id === "attention");
  const more = held.length > 0 || (page.querySelector("[rel=next]") && !document.querySelector("[rel=next]"));
  link.textContent = urgent ? "A run needs attention. Show it" : more ? "Show new requests" : "Clear decided requests";
  link.classList.toggle("urgent", urgent);
  link.hidden = !more && !document.querySelector(".settled");
}

export function showSelection() {
  const button = document.querySelector(".floating form button");
  if (!button) return;
  const count = boxes().filter((box) => box.checked).length;
  button.textContent = count > 1 ? `Review ${count} together` : "Review";
  const all = document.getElementById("all");
  if (all) Object.assign(all, { hidden: false, textContent: count < boxes().length ? "Select all" : "Select none" });
}

addEventListener("change", showSelection);
addEventListener("click", ({ target }) => {
  if (target.id !== "all") return;
  const checked = boxes().some((box) => !box.checked);
  for (const box of boxes()) box.checked = checked;
  showSelection();
});
