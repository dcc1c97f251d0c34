// How an attempt ended, in words.

import { html } from "../base/preact.js";

const ERRORS = {
  webhook_timeout: "No answer in time",
  webhook_connection_failed: "Could not connect",
  webhook_tls_failed: "TLS handshake failed",
  url_destination_blocked: "Address is not public",
  lease_expired: "Not finished in time",
  expired: "Expired before delivery",
  nacked: "Refused by the consumer",
};

export const errorText = (error) => ERRORS[error] ?? error.replace(/^webhook_status_/, "HTTP ");

export function Outcome({ status, error }) {
  const text = error ? errorText(error) : status ? `HTTP ${status}` : "Acknowledged";
  return html`<strong class="outcome ${error ? "bad" : "good"}" title=${error}>${text}</strong>`;
}

export const Answer = ({ response }) => response && html`<pre class="answer" tabindex="0">${response}</pre>`;
