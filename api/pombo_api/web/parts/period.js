// Narrows the list of the present address to a range of time.

import { go, link, useAddress } from "../base/address.js";
import { apiTime, clock, localTime, zone } from "../base/format.js";
import { html } from "../base/preact.js";
import { Problem } from "../base/problems.js";
import { DialogButton, FormDialog } from "../controls/dialog.js";
import { Field, useForm } from "../controls/form.js";
import { Icon } from "../controls/icon.js";

const isTime = (text) => !Number.isNaN(Date.parse(text));

/** The values of `RangeFields` for an address's query. */
export const rangeValues = ({ since, until }) => ({
  since: isTime(since) ? localTime(since) : "",
  until: isTime(until) ? localTime(until) : "",
});

/** The values of `RangeFields`, as the API takes them. Refuses a range in which nothing can have happened. */
export function pastRange(values) {
  const [since, until] = [apiTime(values.since), apiTime(values.until)];
  if (new Date(since) > Date.now()) throw new Problem("This time is in the future.", { field: "since" });
  if (since >= until) throw new Problem("The end must come after the start.", { field: "until" });
  return { since, until };
}

export const RangeFields = () => html`
  <div class="columns">
    <${Field} name="since" label="From" type="datetime-local" />
    <${Field} name="until" label="Until" type="datetime-local" />
  </div>`;

/** Such as "from 09:00:00 until 10:00:00 UTC". Empty if the range has no bound. */
export function periodText({ since, until }) {
  const bounds = Object.entries({ from: since, until }).filter(([, time]) => isTime(time));
  return bounds.map(([word, time]) => `${word} ${clock(time)} ${zone(time)}`).join(" ");
}

function PeriodDialog() {
  const { path, query } = useAddress();
  const form = useForm(rangeValues(query));
  const show = (range) => go(link(path, { ...query, since: "", until: "", cursor: "", ...range }));
  return html`
    <${FormDialog} title="Choose a period" form=${form} submit=${pastRange} done=${show} action="Show"
      extra=${periodText(query) && html`<button type="button" class="quiet" onClick=${() => show({})}>Any time</button>`}>
      <${RangeFields} />
    <//>`;
}

export function PeriodButton() {
  const { query } = useAddress();
  return html`<${DialogButton} dialog=${PeriodDialog} class="wraps"><${Icon} name="clock" />${periodText(query) || "Any time"}<//>`;
}
