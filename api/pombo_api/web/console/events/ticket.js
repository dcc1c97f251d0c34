import { listed } from "../../base/format.js";
import { html } from "../../base/preact.js";
import { useSession } from "../../base/session.js";
import { FormDialog } from "../../controls/dialog.js";
import { Field, useForm } from "../../controls/form.js";
import { showSecret } from "../../parts/secrets.js";

const LIFETIMES = { 300: "5 minutes", 900: "15 minutes" };

export function TicketDialog({ type = "*", customer = "" }) {
  const { write } = useSession();
  const form = useForm({ types: type, customer, ttl_seconds: "900" });
  async function submit(values) {
    const body = { types: listed(values.types), customer: values.customer.trim() || undefined, ttl_seconds: Number(values.ttl_seconds) };
    const { url } = await write("POST", "/tickets", body);
    showSecret({ what: "Stream URL", owner: body.types.join(", "), value: url, advice: "Open it with EventSource or curl." });
  }
  return html`
    <${FormDialog} title="Make a stream URL" form=${form} submit=${submit} action="Make URL">
      <p>Whoever has it can follow these events as Server-Sent Events, with no key.</p>
      <${Field} name="types" label="Event types" code />
      <${Field} name="customer" label="Customer" optional code />
      <${Field} name="ttl_seconds" label="Valid for" options=${LIFETIMES} />
    <//>`;
}
