// Where a subscription to Kafka, RabbitMQ or SQS leads.

import { html } from "../../base/preact.js";
import { Field } from "../../controls/form.js";

const MECHANISMS = { "": "None", PLAIN: "PLAIN", "SCRAM-SHA-256": "SCRAM-SHA-256", "SCRAM-SHA-512": "SCRAM-SHA-512" };
const NEVER_SHOWN = "Stored encrypted, and never shown again.";

const Credential = ({ name, label, isStored, secret }) => html`
  <${Field} name="delivery.${name}" label=${label} code type=${secret ? "password" : "text"}
    autocomplete=${secret ? "new-password" : "off"} placeholder=${isStored ? "Unchanged" : ""} hint=${secret && NEVER_SHOWN} />`;

const Authority = () => html`
  <${Field} name="delivery.ca_certificate" label="Certificate authority" optional code rows="3"
    placeholder="-----BEGIN CERTIFICATE-----" hint="For a broker whose certificate is not from a public authority." />`;

function Kafka({ values, stored }) {
  const isOutside = Boolean(values["delivery.brokers"].trim());
  return html`
    <${Field} name="delivery.topic" label="Topic" code placeholder="orders"
      hint=${isOutside ? "It must exist already." : "It is made on Pombo's cluster, and its whole name is shown once it is."} />
    <${Field} name="delivery.brokers" label="Brokers" optional code placeholder="kafka-1.example.com:9093, kafka-2.example.com:9093"
      hint="Leave it empty for Pombo's own cluster." />
    ${isOutside && html`
      <${Field} name="delivery.tls" type="checkbox" label="Connect with TLS" />
      ${values["delivery.tls"] && html`<${Authority} />`}
      <div class="columns">
        <${Field} name="delivery.sasl.mechanism" label="Sign-in (SASL)" options=${MECHANISMS} />
        ${values["delivery.sasl.mechanism"] && html`
          <${Credential} name="sasl.username" label="User" isStored=${stored?.sasl} />
          <${Credential} name="sasl.password" label="Password" isStored=${stored?.sasl} secret />`}
      </div>`}`;
}

const RabbitMQ = ({ values, stored }) => html`
  <${Field} name="delivery.url" label="URL" code placeholder="amqps://user:password@rabbit.example.com/vhost"
    hint=${stored ? "If you change it, put the user and password in it again." : "Its user and password are stored encrypted, and never shown again."} />
  <${Field} name="delivery.exchange" label="Exchange" code placeholder="events"
    hint="It must exist already. The routing key is the event's type." />
  ${values["delivery.url"].trim().startsWith("amqps:") && html`<${Authority} />`}`;

const Sqs = ({ stored }) => html`
  <${Field} name="delivery.queue_url" label="Queue URL" type="url" code
    placeholder="https://sqs.eu-west-1.amazonaws.com/123456789012/orders" />
  <div class="columns">
    <${Field} name="delivery.region" label="Region" code placeholder="eu-west-1" />
    <${Credential} name="access_key_id" label="Access key id" isStored=${stored} />
    <${Credential} name="secret_access_key" label="Secret access key" isStored=${stored} secret />
  </div>`;

/** Each takes the form's `values`, and the `delivery` that is `stored`, if any. */
export const BROKER_FIELDS = { kafka: Kafka, rabbitmq: RabbitMQ, sqs: Sqs };
