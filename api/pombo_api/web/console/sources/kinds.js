// What each kind of source is called, and what to do at its sender.

/**
 * `paste` says where the URL goes, and `secret` where the secret is found. `unknownSecret` says what an empty secret
 * means in a new source: one is `made` for the reader to give the sender, or the sender's comes `later`.
 */
export const KINDS = {
  stripe: {
    label: "Stripe",
    paste: "In Stripe's dashboard, under Webhooks, add an endpoint with this URL.",
    secret: "Use the Stripe endpoint's signing secret, which starts with whsec_. It is not an API key, and each endpoint has its own.",
    unknownSecret: "later",
  },
  github: {
    label: "GitHub",
    paste: "In the repository's or organization's settings, under Webhooks, add one with this as its Payload URL. Either content type works.",
    secret: "The webhook's Secret in GitHub must be the same as this source's. GitHub never shows it again, so if in doubt, set a new one in both.",
    unknownSecret: "made",
  },
  shopify: {
    label: "Shopify",
    paste: "In the shop's settings, under Notifications and Webhooks, or in your app, create a webhook with this URL and the format JSON.",
    secret: "Use the key that Shopify shows below the shop's webhooks, or for an app's webhooks, its client secret.",
    unknownSecret: "later",
  },
  slack: {
    label: "Slack",
    paste: "In your Slack app's Event Subscriptions, enter this as the Request URL. Slack checks it at once, so the secret must be right first.",
    secret: "Use the Signing Secret under the Slack app's Basic Information. It is not a token.",
  },
  mercadopago: {
    label: "Mercado Pago",
    paste: "In your Mercado Pago application, under Webhooks, enter this URL.",
    secret: "Use the secret signature that Mercado Pago shows under the application's Webhooks.",
    unknownSecret: "later",
    caution: {
      title: "Mercado Pago does not sign the body",
      text: "Anyone who has seen one request can send any body with the same headers. Treat these events as hints, and fetch the payment from Mercado Pago's API before you act.",
    },
  },
  standard: {
    label: "Standard Webhooks (Svix, GitLab)",
    paste: "At the sender, add an endpoint with this URL.",
    secret: "Use the signing secret that the sender shows for that endpoint. It is base64, with or without whsec_.",
    unknownSecret: "later",
  },
  hmac: {
    label: "Another sender (HMAC)",
    paste: "At the sender, add a webhook with this URL.",
    secret: "Use the secret with which the sender signs, and check that the signature's settings are those in its documentation.",
    unknownSecret: "later",
  },
  kafka: {
    label: "Kafka producer",
    paste: "Have your producer write one record for each event to this topic, on Pombo's cluster. There is no secret: whoever may write to the topic publishes in this workspace.",
  },
};

export const WHOLE_BODY = "A source stores each request's whole body as the event's data. Whoever may read this workspace's events can read it, for as long as events are kept.";
