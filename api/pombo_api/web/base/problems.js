// What went wrong, in words for the reader.

import { sentence } from "./format.js";

/** Its message is a sentence. `field` is the path of the request's field that is at fault, such as delivery.url. */
export class Problem extends Error {
  constructor(message, { field, code, status, retryAfterSeconds = 0, outcomeUnknown = false } = {}) {
    super(message);
    Object.assign(this, { field, code, status, retryAfterSeconds, outcomeUnknown });
  }
}

const URL_RULES = {
  invalid_url: "Enter a whole address, such as https://example.com/webhooks.",
  url_not_https: "The address must start with https://.",
  url_has_credentials: "Take the user and password out of the address, and send them in a header.",
  url_port_not_allowed: "The address must use port 443, the usual one for HTTPS.",
  url_destination_blocked: "The address must be public. This one leads to a private network.",
};
const TYPES = { int: "a whole number", float: "a number", str: "text", bool: "true or false", array: "a list" };
const BOUNDS = { ">=": "at least", "<=": "at most", ">": "more than", "<": "less than" };
const PHRASES = [
  [/^Expected `array` of length >= 1$/, () => "Give at least one"],
  [/^Expected `(?:array|object)` of length (\S+) (\d+)$/, (bound, count) => `Give ${BOUNDS[bound]} ${count}`],
  [/^Expected `str` of length (\S+) (\d+)$/, (bound, count) => `Use ${BOUNDS[bound]} ${count} characters`],
  [/^Expected `(int|float)` (\S+) (\S+)$/, (type, bound, limit) => `Enter ${TYPES[type]} of ${BOUNDS[bound]} ${+limit}`],
  [/^Expected `(\w+)[^`]*`, got `\w+`$/, (type) => `Enter ${TYPES[type] ?? "another kind of value"}`],
  [/^Object missing required field `(\w+)`$/, (name) => `The ${name.replaceAll("_", " ")} is missing`],
  [/^Expected (.*)$/, (rule) => `Use ${rule}`],
];

function plain(text) {
  for (const [pattern, phrase] of PHRASES) {
    const found = text.match(pattern);
    if (found) return phrase(...found.slice(1));
  }
  return text;
}

function syntaxError(line, column, complaint) {
  const place = `The filter cannot be read at ${line > 1 ? `line ${line}, ` : ""}column ${column}`;
  const [, missing] = complaint.match(/^missing '(.+?)' at/) ?? [];
  const [, found] = complaint.match(/(?:input|at:) '(.*?)'(?: expecting|$)/s) ?? [];
  if (missing) return `${place}: a ${missing} is missing`;
  if (found === "<EOF>") return "The filter ends too early. Look for a missing value, quote or bracket";
  return `${place}${found ? `, near ${found}` : ""}. Compare with ==, join with && or ||, and put text in quotes`;
}

/** `{text, field}` of an error of the API, without the words of its parsers. */
function explain({ code, message }) {
  const syntax = message.match(/filter does not compile: (\d+):(\d+): (?:Syntax error: )?(.*)/s);
  if (syntax) return { text: syntaxError(...syntax.slice(1)), field: "filter" };
  const [subject] = message.match(/^(brokers|queue_url|region|exchange|ca_certificate)\b/) ?? [];
  if (code === "url_destination_blocked") return { text: URL_RULES[code], field: `delivery.${subject ?? "url"}` };
  if (subject) return { text: message.replace(subject, "This"), field: `delivery.${subject}` };
  if (code in URL_RULES && !message.includes("amqp")) return { text: URL_RULES[code], field: "delivery.url" };
  const [, missing, within] = message.match(/^Object missing required field `(\w+)` - at `\$\.(delivery[\w.]*)`$/) ?? [];
  if (missing) return { text: `The ${missing.replaceAll("_", " ")} is missing`, field: `${within}.${missing}` };
  const [, rule, field] = message.match(/^(.*) - at (?:`key` in )?`\$\.([\w.]+)[^`]*`$/s) ?? [];
  if (field) return { text: plain(rule).replaceAll("`", ""), field };
  return { text: plain(message), field: /^(the )?filter\b/.test(message) ? "filter" : undefined };
}

/** `error` is that of the answer's body, which a proxy's answer lacks. */
export function refusal(response, error, isWrite) {
  const { status } = response;
  const { text, field } = error?.message
    ? explain(error)
    : { text: `The server is not available (HTTP ${status})` };
  return new Problem(sentence(text), {
    field,
    status,
    code: error?.code,
    retryAfterSeconds: Number(response.headers.get("retry-after")) || 0,
    outcomeUnknown: isWrite && status >= 500 && !["events_disabled", "signing_unavailable"].includes(error?.code),
  });
}

export function silence(isWrite) {
  const message = isWrite ? "No answer came, so this may or may not have been done." : "The server is not answering.";
  return new Problem(message, { status: 0, outcomeUnknown: isWrite });
}

export const lacksPermission = (problem) => problem?.status === 403 && problem.message.includes("lacks the permission");

/** For `catch`. A DELETE finds nothing when an earlier try, whose answer was lost, has done it. */
export function unlessGone(problem) {
  if (problem.status !== 404) throw problem;
}
