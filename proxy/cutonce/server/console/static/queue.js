// Keeps the rows of what waits in their places, as someone may be about to click on one.

const MOST_ROWS = 100;
const rows = (within) => [...within.querySelectorAll(".requests [data-plan]")];
const boxes = () => [...document.querySelectorAll(".requests :enabled")];

export const listedPlans = () => rows(document).map((row) => row.dataset.plan);

// Rearranges the newer `page` before it is shown. A row that no longer waits stays, and says why.
// New rows go at the end, and those that belong higher up wait for a click.
export function holdRows(page) {
  if (!rows(document).length || (document.hidden && !boxes().some((box) => box.checked))) return;
  const waiting = new Map(rows(page).map((row) => [row.id, row]));
  const outcomes = page.getElementById("outcomes").content;
  const sections = [...document.querySelectorAll("section:has(.requests)")].map((section) => section.cloneNode(true));
  const shown = sections.flatMap(rows);
  const end = shown.at(-1).parentElement;

  for (const row of shown) {
    const [fresh, outcome] = [waiting.get(row.id), outcomes.getElementById(`outcome-${row.dataset.plan}`)];
    if (fresh?.parentElement.id === row.parentElement.id) {
      row.replaceWith(fresh);
      waiting.delete(row.id);
    } else if (fresh || outcome) {
      row.classList.add("settled");
      if (outcome) row.querySelector(".outcome").replaceWith(outcome);
      else row.querySelector(".outcome").textContent = "Needs attention";
      for (const box of row.querySelectorAll("input")) box.disabled = true;
    }
  }

  let room = MOST_ROWS - shown.length;
  for (const [id, row] of waiting) {
    if (row.parentElement.id !== end.id || document.getElementById(id) || room-- <= 0) continue;
    end.append(row);
    waiting.delete(id);
  }

  const urgent = [...waiting.values()].some((row) => row.parentElement.id === "attention");
  for (const each of page.querySelectorAll("main > :is(section, .empty)")) each.remove();
  page.querySelector(".filter").after(...sections);
  const link = page.getElementById("changed");
  link.textContent = urgent ? "A run needs attention. Show it" : waiting.size ? "Show new requests" : "Clear decided requests";
  link.classList.toggle("urgent", urgent);
  link.hidden = !waiting.size && !page.querySelector(".settled");
}

export function showSelection() {
  const button = document.querySelector(".floating form button");
  if (!button) return;
  for (const box of document.querySelectorAll(".requests :disabled")) box.checked = false;
  const count = boxes().filter((box) => box.checked).length;
  button.textContent = count > 1 ? `Review ${count} together` : "Review";
  const all = document.getElementById("all");
  if (all) Object.assign(all, { hidden: false, textContent: count && count === boxes().length ? "Select none" : "Select all" });
}

addEventListener("change", showSelection);
addEventListener("click", ({ target }) => {
  if (target.id !== "all") return;
  const checked = boxes().some((box) => !box.checked);
  for (const box of boxes()) box.checked = checked;
  showSelection();
});
