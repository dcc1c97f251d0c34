// Tables whose rows do not move while someone is aiming at one. On a narrow screen each row becomes a card.

import { link, useAddress } from "../base/address.js";
import { html, useEffect, useRef, useState } from "../base/preact.js";

const AFTER_TOUCH_MS = 3000;
const MAX_REMEMBERED_PAGES = 1000;

/** `[aimed, listeners]`: whether the pointer or the keyboard is on the element that has the listeners. */
function useAim() {
  const [pointing, setPointing] = useState(false);
  const [focused, setFocused] = useState(false);
  const [timer, element] = [useRef(), useRef()];
  useEffect(() => () => clearTimeout(timer.current), []);
  function point() {
    clearTimeout(timer.current);
    setPointing(true);
  }
  const listeners = {
    ref: element,
    onPointerMove: point,
    onPointerDown: point,
    onPointerLeave({ pointerType }) {
      timer.current = setTimeout(() => setPointing(false), pointerType === "mouse" ? 0 : AFTER_TOUCH_MS);
    },
    onFocusIn: ({ target }) => setFocused(target.matches(":focus-visible")),
    onFocusOut: ({ currentTarget, relatedTarget }) => currentTarget.contains(relatedTarget) || setFocused(false),
  };
  // An element that leaves the page with the focus does not say so.
  return [pointing || (focused && element.current.contains(document.activeElement)), listeners];
}

function moveWithArrows(event) {
  const row = event.target.closest("tr");
  const rows = [...event.currentTarget.rows];
  const to = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling, Home: rows[0], End: rows.at(-1) };
  const target = to[event.key]?.querySelector("a, button");
  if (!target) return;
  event.preventDefault();
  target.focus();
}

/**
 * `columns` are `{title, cell, kind}`. `cell(row, gone)` is told if the row has left `rows` and only keeps its place.
 * `kind` is a class: main, half, lead, rest, share, wide, fit, number, time or buttons. `empty` is shown in place of no rows.
 */
export function Table({ label, columns, rows, keyOf, empty }) {
  const [aimed, listeners] = useAim();
  const [, redraw] = useState();
  const shown = useRef([]);
  const present = new Map(rows.map((row) => [keyOf(row), row]));
  const isHeld = aimed && shown.current.length > 0;
  shown.current = isHeld ? shown.current.map((row) => present.get(keyOf(row)) ?? row) : rows;
  const waiting = rows.length - shown.current.filter((row) => present.has(keyOf(row))).length;
  function catchUp() {
    shown.current = rows;
    redraw({});
  }

  const used = columns.filter(Boolean);
  const cells = (row) => used.map(({ kind, cell }) => html`<td class=${kind}>${cell(row, !present.has(keyOf(row)))}</td>`);
  const heading = ({ kind, title }) => html`
    <th scope="col" class=${kind}><span class=${kind === "buttons" ? "unseen" : ""}>${title}</span></th>`;
  return html`
    <div class="table" ...${listeners}>
      ${shown.current.length === 0 ? empty : html`
        <table aria-label=${label}>
          <thead><tr>${used.map(heading)}</tr></thead>
          <tbody onKeyDown=${moveWithArrows}>
            ${shown.current.map((row) => html`<tr key=${keyOf(row)}>${cells(row)}</tr>`)}
          </tbody>
        </table>`}
      ${waiting > 0 && html`<button class="waiting primary" onClick=${catchUp}>Show ${waiting} new</button>`}
    </div>`;
}

// A cursor leads only forwards. By the address of a page, that of the page before it.
const earlierPages = new Map();

/** Links to the pages around this one. The cursor is part of the address. */
export function Pager({ next, back = "Newer", forward = "Older" }) {
  const { path, query } = useAddress();
  if (!next && !query.cursor) return null;
  const [first, here, following] = [undefined, query.cursor, next].map((cursor) => link(path, { ...query, cursor }));
  function remember() {
    if (earlierPages.size >= MAX_REMEMBERED_PAGES) earlierPages.clear();
    earlierPages.set(following, here);
  }
  return html`
    <nav class="pager" aria-label="Pages">
      ${query.cursor && html`<a class="button" href=${earlierPages.get(here) ?? first}>${back}</a>`}
      ${next && html`<a class="button forward" href=${following} onClick=${remember}>${forward}</a>`}
    </nav>`;
}
