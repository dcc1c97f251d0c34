// A plot over time, whose samples can be read by pointer or with the arrow keys.

import { clock, duration, number, zone } from "../../base/format.js";
import { html, useState } from "../../base/preact.js";

const MIN_SPAN_MS = 30_000;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

/** The values of three grid lines. They leave zero out when a change would look flat beside it. */
function gridOf(values, mayLeaveZero) {
  const high = Math.max(0, ...values);
  const least = Math.min(high, ...values);
  const low = mayLeaveZero && least > high / 2 && least < high ? least : 0;
  for (let step = roundStep(Math.max(1, (high - low) / 2)); ; step = roundStep(step * 1.1)) {
    const bottom = Math.floor(low / step) * step;
    if (bottom + 2 * step >= high) return [bottom + 2 * step, bottom + step, bottom];
  }
}

/** Unbroken runs of `[x, y]`: a sample without the field leaves a gap. */
function runsOf(samples, field, x, y) {
  const runs = [[]];
  for (const sample of samples) {
    if (sample[field] === undefined) runs.push([]);
    else runs.at(-1).push([x(sample.at), y(sample[field])].map((each) => +each.toFixed(2)));
  }
  return runs.filter((run) => run.length);
}

const line = (run) => `M${run.map((point) => point.join(" ")).join("L")}h0`;
const area = (run) => `${line(run)}V100H${run[0][0]}Z`;

/** `series` are `{field, label, tone}`. */
export function Plot({ title, note, series, samples, mayLeaveZero = false }) {
  const [chosenAt, choose] = useState();
  const end = samples.at(-1).at;
  const span = Math.max(MIN_SPAN_MS, end - samples[0].at);
  const values = samples.flatMap((sample) => series.map(({ field }) => sample[field] ?? []).flat());
  const grid = gridOf(values, mayLeaveZero);
  const x = (at) => 100 - ((end - at) / span) * 100;
  const y = (value) => ((grid[0] - value) / (grid[0] - grid[2])) * 100;
  const tick = new Set(grid.map(compact.format)).size === grid.length ? compact.format : number;

  const chosen = samples.findIndex(({ at }) => at === chosenAt);
  const index = chosen < 0 ? samples.length - 1 : chosen;
  const shown = samples[index];
  const reading = (field) => (shown[field] === undefined ? "–" : number(shown[field]));
  const time = `${clock(shown.at)} ${zone(shown.at)}`;

  function onPointerMove({ currentTarget, clientX }) {
    const box = currentTarget.getBoundingClientRect();
    const distance = ({ at }) => Math.abs(box.left + (x(at) * box.width) / 100 - clientX);
    choose(samples.reduce((best, each) => (distance(each) < distance(best) ? each : best)).at);
  }
  function onKeyDown(event) {
    const to = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: samples.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    choose((samples[to] ?? shown).at);
  }

  return html`
    <section class="card plot" aria-label=${title}>
      <div class="caption"><h2>${title}</h2><span class="muted">${chosen < 0 ? note : time}</span></div>
      <p class="readings">
        ${series.map(({ field, label, tone }) => html`<span class=${tone}><strong>${reading(field)}</strong> ${label}</span>`)}
      </p>
      <div class="ticks" aria-hidden="true">${grid.map((value) => html`<span>${tick(value)}</span>`)}</div>
      <div class="canvas" role="slider" tabindex="0" aria-label="Moment of ${title}"
        aria-valuemin="0" aria-valuemax=${samples.length - 1} aria-valuenow=${index}
        aria-valuetext="${series.map(({ field, label }) => `${reading(field)} ${label}`).join(", ")} at ${time}"
        onFocus=${() => choose(shown.at)} onBlur=${() => choose()} onKeyDown=${onKeyDown}
        onPointerMove=${onPointerMove} onPointerLeave=${() => choose()}>
        <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
          <path class="grid" d="M0 0H100M0 50H100M0 100H100" />
          ${series.map(({ field, tone }) => {
            const runs = runsOf(samples, field, x, y);
            return html`
              <path class="area ${tone}" d=${runs.map(area).join("")} />
              <path class="line ${tone}" d=${runs.map(line).join("")} />`;
          })}
          ${chosen >= 0 && html`<path class="cursor" d="M${x(shown.at)} 0V100" />`}
        </svg>
      </div>
      <div class="span" aria-hidden="true"><span>${duration(span / 1000)} ago</span><span>now</span></div>
    </section>`;
}
