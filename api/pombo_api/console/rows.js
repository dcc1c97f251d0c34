// Lists that change while people use them.

const STILL_MS = 2500;

/**
 * Makes the children of `list` match `items`. A row whose key stays keeps its element, and so its focus.
 * `create(item)` returns an element, which may have an `update(item)` method.
 */
export function syncRows(list, items, keyOf, create) {
  const hadFocus = list.contains(document.activeElement);
  const keys = new Set(items.map(keyOf));
  const rows = new Map();
  for (const row of [...list.children]) {
    if (keys.has(row.dataset.key)) rows.set(row.dataset.key, row);
    else row.remove();
  }
  items.forEach((item, at) => {
    const row = rows.get(keyOf(item)) ?? create(item);
    row.dataset.key = keyOf(item);
    row.update?.(item);
    if (list.children[at] !== row) list.insertBefore(row, list.children[at] ?? null);
  });
  if (hadFocus && !list.contains(document.activeElement)) list.focus({ preventScroll: true });
}

/** Returns a function that says whether someone is aiming at a row, so that rows must not move just now. */
export function watchAim(list) {
  let until = 0;
  for (const type of ["pointermove", "pointerdown", "keyup", "wheel"]) {
    list.addEventListener(type, () => (until = performance.now() + STILL_MS), { passive: true });
  }
  list.addEventListener("pointerleave", (event) => {
    if (event.pointerType === "mouse") until = 0;
  });
  return () => performance.now() < until;
}

/** The arrow keys move between the links of a list's rows, so that Tab need not visit each of them. */
export function moveWithArrows(list) {
  list.addEventListener("keydown", (event) => {
    const sibling = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
    if (!sibling) return;
    event.preventDefault();
    const row = event.target === list ? list.firstElementChild : event.target.closest("li")[sibling];
    row?.querySelector("a").focus();
  });
}
