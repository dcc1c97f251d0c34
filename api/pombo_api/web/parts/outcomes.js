// How an attempt ended, in words.

import { html } from "../base/preact.js";

const ERRORS = {
  timeout: "No answer in time",
  connection_failed: "Could not connect",
  tls_failed: "TLS handshake failed",
  credentials_refused: "Credentials refused",
  forbidden: "Not allowed to write there",
  not_found: "No such topic, queue or exchange",
  unroutable: "No queue takes it",
  message_too_large: "Message too large",
  message_refused: "Message refused",
  failed: "The broker failed",
  url_destination_blocked: "Address is not public",
  lease_expired: "Not finished in time",
  expired: "Expired before delivery",
  nacked: "Refused by the consumer",
};

export const errorText = (error) => ERRORS[error.replace(/^(webhook|kafka|rabbitmq|sqs)_/, "")] ?? error.replace(/^webhook_status_/, "HTTP ");

export function Outcome({ status, error }) {
  const text = error ? errorText(error) : status ? `HTTP ${status}` : "Acknowledged";
  return html`<strong class="outcome ${error ? "bad" : "good"}" title=${error}>${text}</strong>`;
}

export const Answer = ({ response }) => response && html`<pre class="answer" tabindex="0">${response}</pre>`;
