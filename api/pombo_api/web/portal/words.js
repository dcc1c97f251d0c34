// The portal's reader knows endpoints and events, and nothing of the service behind them.

export const WORDS = {
  subscription: "endpoint",
  deadLetter: "failed event",
  deadPath: "failed",
  replay: "Resend",
  rewind: "Resend a period",
  states: { dead: "Failed" },
  listOf: () => "/endpoints",
  listName: () => "Endpoints",
};

const UNAVAILABLE = "Webhooks are not available just now. Please try again in a moment.";
const BY_CODE = {
  subscription_not_found: "This endpoint does not exist. It may have been deleted.",
  event_not_found: "This event is not among yours, or is too old to be kept.",
  dead_event_not_found: "This event is no longer among the failed ones.",
  type_not_found: "This event type is not described here.",
  too_many_subscriptions: "You have as many endpoints as you may. Delete one to add another.",
  secret_not_managed: "This endpoint uses a secret that you supplied, so it cannot be rotated here.",
  rate_limited: "That was a lot of requests. Please wait a moment, and try again.",
  filter_broken: "Events are being held, because this endpoint's filter no longer works. Please contact support.",
  internal_error: "Something went wrong on our side. Please try again.",
  service_unavailable: UNAVAILABLE,
  signing_unavailable: UNAVAILABLE,
  events_disabled: UNAVAILABLE,
};

/** The message of a problem or a warning. */
export function reword({ code, message }) {
  return BY_CODE[code] ?? message.replace(/\bpombo\w*/gi, "the sender").replaceAll("subscription", "endpoint");
}
