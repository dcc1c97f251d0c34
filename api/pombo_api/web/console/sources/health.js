// Whether a source is refusing what it is sent, why, and what to do about it.

import { counted, sentence } from "../../base/format.js";
import { useRead } from "../../base/load.js";
import { html } from "../../base/preact.js";
import { DialogButton } from "../../controls/dialog.js";
import { Notice } from "../../controls/states.js";
import { Badge, Time } from "../../controls/text.js";
import { SecretDialog } from "./dialogs.js";
import { KINDS } from "./kinds.js";

const RECENT_MS = 86_400_000;
const CAUSES = {
  wrong_secret: "Wrong secret",
  missing_signature: "No signature",
  stale_time: "Signed time is off",
  payload_too_large: "Too large",
  signing_unavailable: "No master key",
  schema_violation: "Does not fit its type",
  unknown_type: "Undeclared type",
  records_deleted: "Deleted unread",
};
const OF_THE_SECRET = ["wrong_secret", "missing_signature"];

const causeText = ({ cause }) => CAUSES[cause] ?? sentence(cause.replaceAll("_", " ")).slice(0, -1);
const taken = ({ accepted, duplicate }) => accepted + duplicate;
const hasAcceptedSince = (source) => new Date(source.last_accepted_at ?? 0) > new Date(source.last_refusal.at);

/** Whether its last refusal may still be the way things are. */
function isRefusing(source) {
  if (!source.last_refusal || hasAcceptedSince(source)) return false;
  return !taken(source) || Date.now() - new Date(source.last_refusal.at) < RECENT_MS;
}

const toneOf = (source) => (taken(source) && source.last_refusal.cause !== "wrong_secret" ? "warning" : "bad");

export function SourceBadge({ source }) {
  if (isRefusing(source)) return html`<${Badge} tone=${toneOf(source)}>${causeText(source.last_refusal)}<//>`;
  return taken(source) ? html`<${Badge} tone="good">Receiving<//>` : html`<${Badge}>Nothing yet<//>`;
}

export function RefusalNote({ source }) {
  const refusal = source.last_refusal;
  if (!refusal) return null;
  const at = html`<${Time} at=${refusal.at} />`;
  if (!isRefusing(source)) return html`<small>Last refusal ${at}: ${causeText(refusal).toLowerCase()}.</small>`;
  const advice = OF_THE_SECRET.includes(refusal.cause) ? "Give this source and its sender the same secret." : sentence(refusal.message);
  return html`<small>Last refusal ${at}. ${advice}</small>`;
}

export function RefusalNotice({ source }) {
  const refusal = source.last_refusal;
  if (!refusal) return null;
  const unit = source.topic ? "record" : "request";
  const place = refusal.offset >= 0 && `, at offset ${refusal.offset} of partition ${refusal.partition}`;
  const when = html`<${Time} at=${refusal.at} />${place}`;
  if (!isRefusing(source)) {
    const title = hasAcceptedSince(source) ? `It has accepted a ${unit} since its last refusal` : "It has refused nothing for a day";
    return html`<${Notice} title=${title}>The last refusal was ${when}. ${sentence(refusal.message)}<//>`;
  }
  const ofSecret = OF_THE_SECRET.includes(refusal.cause);
  const change = ofSecret && html`<${DialogButton} dialog=${SecretDialog} props=${{ source }} class="primary">Change the secret…<//>`;
  return html`
    <${Notice} tone=${toneOf(source)} actions=${change}
      title="${causeText(refusal)}: ${taken(source) ? `a ${unit} was refused` : `no ${unit} has been accepted yet`}">
      <p>${sentence(refusal.message.replace(/^wrong secret: /, ""))}</p>
      ${ofSecret && html`<p>${KINDS[source.kind].secret}</p>`}
      <p class="muted">Last refusal ${when}. ${source.topic
        ? "A refused record is not read again, so mend it and produce it anew."
        : "Once it is mended, have the sender send the refused requests again, which clears this notice."}</p>
    <//>`;
}

/** For the overview. A key that may not read sources is shown nothing. */
export function RefusingSources() {
  const refusing = useRead("/sources", {}, { seconds: 15 }).data?.sources.filter(isRefusing) ?? [];
  const [first, second] = refusing;
  if (!first) return null;
  return html`
    <${Notice} tone="warning" actions=${html`<a class="button" href=${second ? "#/sources" : `#/sources/${first.name}`}>See why</a>`}>
      ${second
        ? `${counted(refusing.length, "source")} have refused what they were sent.`
        : `The source ${first.name} has refused what it was sent: ${causeText(first.last_refusal).toLowerCase()}.`}
    <//>`;
}
