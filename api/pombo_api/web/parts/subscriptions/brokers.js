// The kinds of destination that are message brokers: their fields, and where each one leads.

import { listed } from "../../base/format.js";

/** Their texts, by path in `delivery`. Those that the API never shows stay as they are when left empty. */
export const BROKERS = {
  kafka: {
    name: "Kafka",
    texts: ["topic", "brokers", "ca_certificate", "sasl.mechanism", "sasl.username", "sasl.password"],
    address: ({ topic, brokers }, whole) => (brokers ? `${topic} at ${brokers.join(", ")}` : whole),
  },
  rabbitmq: {
    name: "RabbitMQ",
    texts: ["url", "exchange", "ca_certificate"],
    address: ({ url, exchange }) => `${exchange || "the default exchange"} at ${url}`,
  },
  sqs: {
    name: "SQS",
    texts: ["queue_url", "region", "access_key_id", "secret_access_key"],
    address: ({ queue_url }) => queue_url,
  },
};

export const isBroker = (mode) => Object.hasOwn(BROKERS, mode);

/** Turns what the form of a Kafka subscription holds, shown or not, into what the API takes. */
export function completeKafka(delivery, values) {
  const brokers = listed(delivery.brokers ?? "");
  delivery.brokers = brokers.length ? brokers : undefined;
  delivery.tls = brokers.length > 0 && values["delivery.tls"];
  if (!delivery.tls) delete delivery.ca_certificate;
  if (!brokers.length || !delivery.sasl?.mechanism) delete delivery.sasl;
}
