// Small ways of showing a value.

import { clock, duration, zone } from "../base/format.js";
import { html, useEffect, useState } from "../base/preact.js";

/** `tone` is good, warning, bad or plain, here and in the other controls. */
export const Badge = ({ tone = "plain", children }) => html`<span class="badge ${tone}">${children}</span>`;

/** Always with its zone. */
export const Time = ({ at }) => html`<time datetime=${at}>${clock(at)} <span class="zone">${zone(at)}</span></time>`;

/** A time to come, and how long until then. */
export function Countdown({ to }) {
  const [, tick] = useState();
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  const seconds = Math.round((new Date(to) - Date.now()) / 1000);
  return seconds < 1 ? "now" : html`in ${duration(seconds)}, at <${Time} at=${to} />`;
}

export const Chips = ({ items }) => html`
  <span class="chips">${items.map((item) => html`<code>${item}</code>`)}</span>`;

/** `facts` are values by their names. Those that are empty are left out. */
export const Facts = ({ facts, kind = "facts" }) => html`
  <dl class=${kind}>
    ${Object.entries(facts)
      .filter(([, value]) => value)
      .map(([name, value]) => html`<div key=${name}><dt>${name}</dt><dd>${value}</dd></div>`)}
  </dl>`;
