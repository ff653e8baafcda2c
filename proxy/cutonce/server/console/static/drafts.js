// Keeps a reason or a note that is being typed, through updates, reloads and the same person's next sign-in in this tab.

const PREFIX = "cutonce draft ";
const own = PREFIX + JSON.stringify(document.querySelector(".who").textContent);
const key = (element) => own + element.dataset.plan;
const main = () => document.querySelector("main");

function forget(unwanted) {
  for (const name of Object.keys(sessionStorage).filter(unwanted)) sessionStorage.removeItem(name);
}

export function restoreDraft() {
  const draft = main().dataset.plan && sessionStorage.getItem(key(main()));
  if (!draft) return;
  const field = main().querySelector("textarea");
  if (!field) {
    document.querySelector("#unsent q").textContent = draft;
    document.getElementById("unsent").hidden = false;
  } else if (field.value !== draft) {
    field.value = draft;
    field.closest("details")?.setAttribute("open", "");
  }
  const successor = document.getElementById("successor");
  if (successor && !sessionStorage.getItem(key(successor))) sessionStorage.setItem(key(successor), draft);
}

addEventListener("input", ({ target }) => {
  if (target.matches("[data-plan] textarea")) sessionStorage.setItem(key(main()), target.value);
});
addEventListener("submit", ({ target }) => {
  forget((name) => (target.id === "sign-out" ? name.startsWith(PREFIX) : name === key(main())));
});

forget((name) => name.startsWith(PREFIX) && !name.startsWith(own));
// The server gives back the words of a decision that it refused.
const refused = document.querySelector("#unsent q")?.textContent;
if (refused) sessionStorage.setItem(key(main()), refused);
