// The frame of a view: its heading, cards and tabs, and the choice of view by the address.

import { match, useAddress } from "../base/address.js";
import { html, useEffect, useLayoutEffect, useRef } from "../base/preact.js";
import { Icon } from "./icon.js";
import { Empty } from "./states.js";

const SITE = document.title;

/** `back` is `[address, label]`. */
export function Page({ title, badge, about, back, actions, children }) {
  useEffect(() => {
    document.title = title === SITE ? SITE : `${title} · ${SITE}`;
  }, [title]);
  return html`
    <div class="heading">
      <div>
        ${back && html`<a class="back" href=${back[0]}><${Icon} name="back" />${back[1]}</a>`}
        <div class="title"><h1><bdi>${title}</bdi></h1>${badge}</div>
        ${about && html`<p class="about">${about}</p>`}
      </div>
      ${actions && html`<div class="actions">${actions}</div>`}
    </div>
    ${children}`;
}

/** Its children reach its edges, as a table should, unless it is `padded`. */
export const Card = ({ title, about, actions, padded, children }) => html`
  <section class="card" aria-label=${typeof title === "string" ? title : undefined}>
    ${(title || about || actions) && html`
      <div class="top">
        <div>${title && html`<h2>${title}</h2>`}${about && html`<p class="about">${about}</p>`}</div>
        ${actions && html`<div class="actions">${actions}</div>`}
      </div>`}
    ${padded ? html`<div class="padded stack">${children}</div>` : children}
  </section>`;

/** A row of a card that explains the button which is its child. */
export const Task = ({ title, about, children }) => html`
  <div class="task">
    <div><strong>${title}</strong><p class="about">${about}</p></div>
    ${children}
  </div>`;

/** `links` are `{path, label, icon, mark, alsoAt}`. The one with the longest path that holds the address is current. */
export function Links({ label, links, kind = "tabs" }) {
  const { path } = useAddress();
  const element = useRef();
  const shown = links.filter(Boolean);
  const holds = (start) => start && `${path}/`.startsWith(`${start}/`);
  const holding = shown.filter((each) => holds(each.path) || holds(each.alsoAt) || each.path === "/");
  const current = holding.sort((a, b) => b.path.length - a.path.length)[0];
  useEffect(() => {
    const [row, item] = [element.current, element.current.querySelector("[aria-current]")];
    if (!item) return undefined;
    const observer = new ResizeObserver(() => (row.scrollLeft = item.offsetLeft - (row.clientWidth - item.clientWidth) / 2));
    observer.observe(row);
    return () => observer.disconnect();
  }, [current?.path]);
  return html`
    <nav ref=${element} class=${kind} aria-label=${label}>
      ${shown.map((each) => html`
        <a key=${each.path} href="#${each.path}" aria-current=${each === current ? "page" : undefined}>
          ${each.icon && html`<${Icon} name=${each.icon} />`}${each.label}${each.mark}
        </a>`)}
    </nav>`;
}

export const NotFound = () => html`
  <${Page} title="Page not found">
    <${Card}>
      <${Empty} icon="search" title="Nothing is at this address" action=${html`<a class="button" href="#/">Go to the start</a>`} />
    <//>
  <//>`;

/** When the focused element leaves the page, the focus would fall back to the page's very start. */
function useFocusKeeper(main) {
  useEffect(() => {
    let focused;
    const note = ({ target }) => (focused = target);
    function rescue() {
      if (document.hasFocus() && document.activeElement === document.body) main.current?.focus({ preventScroll: true });
    }
    const observer = new MutationObserver(() => {
      if (!focused || focused.isConnected || document.activeElement !== document.body) return;
      focused = undefined;
      queueMicrotask(rescue); // a dialog that has closed goes first, and gives the focus to its button
    });
    document.addEventListener("focusin", note);
    observer.observe(document.body, { childList: true, subtree: true });
    return () => {
      observer.disconnect();
      document.removeEventListener("focusin", note);
    };
  }, []);
}

/** The view of `routes` that the address names, below the children. It gets the path's parameters and `query`. */
export function Main({ routes, children }) {
  const { path, query } = useAddress();
  const [View = NotFound, { tab, ...parameters } = {}] = match(routes, path);
  const main = useRef();
  const place = tab ? path.slice(0, -tab.length - 1) : path;
  const last = useRef(place);
  useFocusKeeper(main);
  useLayoutEffect(() => {
    if (last.current !== place && document.hasFocus()) main.current.focus({ preventScroll: true });
    last.current = place;
    scrollTo(0, 0);
  }, [place, query.cursor]);
  return html`
    <main ref=${main} tabindex="-1">
      ${children}
      <${View} key=${place} ...${parameters} tab=${tab} query=${query} />
    </main>`;
}
