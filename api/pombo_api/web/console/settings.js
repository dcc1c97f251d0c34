// The workspace's settings.

import { listed } from "../base/format.js";
import { useRead } from "../base/load.js";
import { difference } from "../base/patch.js";
import { html, useRef } from "../base/preact.js";
import { Problem } from "../base/problems.js";
import { useSession } from "../base/session.js";
import { Field, Form, useForm } from "../controls/form.js";
import { Card, Page } from "../controls/page.js";
import { Loaded } from "../controls/states.js";
import { toast } from "../controls/toasts.js";

const UNKNOWN_TYPES = { accept: "Accept them, unchecked", reject: "Reject them" };

const valuesOf = ({ notices, unknown_types, event_retention_days, portal }) => ({
  notices,
  unknown_types,
  event_retention_days: String(event_retention_days ?? ""),
  confirmed: false,
  "portal.name": portal.name ?? "",
  "portal.color": portal.color ?? "",
  "portal.frame_origins": portal.frame_origins.join("\n"),
});

const settingsOf = (values) => ({
  notices: values.notices,
  unknown_types: values.unknown_types,
  event_retention_days: values.event_retention_days === "" ? null : Number(values.event_retention_days),
  portal: {
    name: values["portal.name"].trim() || null,
    color: values["portal.color"].trim() || null,
    frame_origins: listed(values["portal.frame_origins"]),
  },
});

function SettingsForm({ settings }) {
  const { write } = useSession();
  const form = useForm(valuesOf(settings));
  const saved = useRef(form.initial);
  const daysOf = (values) => settingsOf(values).event_retention_days ?? Infinity;
  const shortens = daysOf(form.values) < daysOf(saved.current);
  async function submit(values) {
    if (shortens && !values.confirmed) throw new Problem("Tick this to go on.", { field: "confirmed" });
    const patch = difference(settingsOf(saved.current), settingsOf(values));
    const { warnings } = await write("PATCH", "/settings", patch);
    saved.current = values;
    form.set({ confirmed: false });
    toast(warnings ? `Saved, but ${warnings[0].message}.` : "Saved. The change holds everywhere within 5 seconds.");
  }
  const color = form.values["portal.color"];
  return html`
    <${Form} class="editor" form=${form} submit=${submit} action="Save">
      <${Card} title="Notices" padded>
        <${Field} name="notices" type="checkbox" label="Publish an event when a subscription is in trouble"
          hint=${html`Subscribe to <code>pombo.*</code> to learn that one is failing, has recovered, was paused, or has new dead letters.`} />
      <//>
      <${Card} title="Types" padded>
        <${Field} name="unknown_types" label="Events of undeclared types" options=${UNKNOWN_TYPES}
          hint=${html`Rejecting them catches a misspelt type, so first declare <a href="#/types?declared=false">those that you publish</a>. Events of webhook sources, providers and SQL are stored all the same.`} />
      <//>
      <${Card} title="Retention" padded>
        <${Field} name="event_retention_days" type="number" step="any" label="Days for which events are kept" optional
          hint="It can only shorten the operator's retention, which holds while this is empty." />
        ${shortens && html`<${Field} name="confirmed" type="checkbox" label="Delete all older events now. This cannot be undone." />`}
      <//>
      <${Card} title="Portal" about="The page on which your customers manage their endpoints." padded>
        <${Field} name="portal.name" label="Name" optional placeholder="Your company" />
        <div class="color">
          <${Field} name="portal.color" label="Colour" optional code placeholder="#1a73e8" />
          <input type="color" aria-label="Pick the colour" value=${/^#[0-9a-f]{6}$/i.test(color) ? color : "#334155"}
            onInput=${({ target }) => form.set({ "portal.color": target.value })} />
        </div>
        <${Field} name="portal.frame_origins" label="Origins that may frame it" optional code rows="2"
          placeholder="https://app.example.com" hint="One on each line. With none, the portal opens only as a page of its own." />
      <//>
    <//>`;
}

export const Settings = () => html`
  <${Page} title="Settings">
    <${Loaded} from=${useRead("/settings")}>${(settings) => html`<${SettingsForm} settings=${settings} />`}<//>
  <//>`;
