// Makes an element like its newer copy, and touches only what differs.
// So the focus, the selection, the scroll position and whatever was opened, ticked or typed all stay.

// A node is only ever patched into one with the same key, so that a tick or a button never passes to another plan.
function key(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const value = node.matches("option, [type=checkbox]") && node.value;
  const summary = node.matches("details:not([id])") && node.querySelector("summary")?.textContent;
  return JSON.stringify([node.nodeName, value, summary, ...["id", "name", "action"].map((name) => node.getAttribute(name))]);
}

export function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.data = fresh.data);

  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old.matches("textarea")) return;

  const spare = new Map();
  for (const child of old.childNodes) {
    const name = key(child);
    if (!spare.has(name)) spare.set(name, []);
    spare.get(name).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [spare.get(key(child))?.shift(), child]);
  for (const child of [...spare.values()].flat()) child.remove();

  // Moving an element would take the focus from it, so text gives way.
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    while (kept instanceof Element && !(next instanceof Element)) next = next.nextSibling;
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
    if (kept) patch(kept, child);
  }
}
