// Keeps a reason or a note that is being typed, through updates, reloads and a new sign-in in this tab.

const key = (element) => `cutonce draft ${element.dataset.plan}`;
const main = () => document.querySelector("main");

export function restoreDraft() {
  const draft = main().dataset.plan && sessionStorage.getItem(key(main()));
  if (!draft) return;
  const field = main().querySelector("textarea");
  if (field) {
    field.value = draft;
    field.closest("details")?.setAttribute("open", "");
  } else {
    document.querySelector("#unsent q").textContent = draft;
    document.getElementById("unsent").hidden = false;
  }
  const successor = document.getElementById("successor");
  if (successor && !sessionStorage.getItem(key(successor))) sessionStorage.setItem(key(successor), draft);
}

addEventListener("input", ({ target }) => {
  if (target.matches("[data-plan] textarea")) sessionStorage.setItem(key(main()), target.value);
});
addEventListener("submit", () => sessionStorage.removeItem(key(main())));
