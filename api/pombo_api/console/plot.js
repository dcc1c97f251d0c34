// A card with a live plot of one or more series.

import { element, setText } from "./dom.js";
import { clock, duration, number, shortNumber } from "./format.js";

const MIN_SPAN_MS = 60_000;

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** The least round number, with a round half, that is not below `value`. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * [2, 4, 6, 8, 10].find((step) => step * power >= value);
}

/** The stretches of consecutive points that have this field. */
function stretches(points, field) {
  const found = [[]];
  for (const point of points) {
    if (point[field] === undefined) found.push([]);
    else found.at(-1).push(point);
  }
  return found.filter((stretch) => stretch.length);
}

/**
 * `series` is a list of `{field, label, tone}`. Returns the card, with a method `draw(points, note)`.
 * A point has `at`, in milliseconds, and a value for each field that is known then.
 */
export function plot(title, series) {
  const lines = series.map((each) => ({
    ...each,
    area: shape("path", { class: `area ${each.tone}` }),
    line: shape("path", { class: `line ${each.tone}` }),
    value: element("strong", {}, "–"),
  }));
  const cursor = shape("path", { class: "cursor" });
  const svg = shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true });
  svg.append(shape("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }));
  svg.append(...lines.map(({ area }) => area), ...lines.map(({ line }) => line), cursor);
  const [top, middle, from, to, note] = Array.from({ length: 5 }, () => element("span"));
  const readings = lines.map(({ value, label, tone }) => element("span", { className: tone }, value, " ", label));
  const card = element(
    "section",
    { className: "panel plot", ariaLabel: title },
    element("header", {}, element("h2", {}, title), note),
    element("p", { className: "readings" }, ...readings),
    element(
      "div",
      { className: "chart", ariaHidden: "true" },
      element("div", { className: "y-axis" }, top, middle, element("span", {}, "0")),
      svg,
      element("div", { className: "x-axis" }, from, to),
    ),
  );
  let points = [];
  let pointer = null;

  function render() {
    if (!points.length) return;
    const end = points.at(-1).at;
    const span = Math.max(MIN_SPAN_MS, end - points[0].at);
    const most = ceiling(Math.max(...points.flatMap((point) => series.map(({ field }) => point[field] ?? 0))));
    const x = (point) => 100 - ((end - point.at) / span) * 100;
    const distance = (point) => Math.abs(x(point) - (pointer ?? 100));
    const read = points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
    for (const { field, area, line, value } of lines) {
      const parts = stretches(points, field);
      const trace = (part) => part.map((point) => `${x(point)} ${100 - (point[field] / most) * 100}`).join("L");
      line.setAttribute("d", parts.map((part) => `M${trace(part)}h0`).join(""));
      area.setAttribute("d", parts.map((part) => `M${x(part[0])} 100L${trace(part)}V100Z`).join(""));
      setText(value, read[field] === undefined ? "–" : number(read[field]));
    }
    cursor.setAttribute("d", pointer === null ? "" : `M${x(read)} 0V100`);
    setText(top, shortNumber(most));
    setText(middle, shortNumber(most / 2));
    setText(from, `${duration(span / 1000)} ago`);
    setText(to, pointer === null ? "now" : `at ${clock(read.at)}`);
  }

  svg.onpointermove = (event) => {
    const { left, width } = svg.getBoundingClientRect();
    pointer = ((event.clientX - left) / width) * 100;
    render();
  };
  svg.onpointerleave = () => {
    pointer = null;
    render();
  };
  card.draw = (latest, text) => {
    points = latest;
    if (text) setText(note, text);
    render();
  };
  return card;
}
