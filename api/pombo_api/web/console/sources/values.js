// Between a source and the flat values of its form, which are named by their paths in the request.

import { Problem } from "../../base/problems.js";

/** The label and the API's default of each field of a verifier. */
export const VERIFIER = {
  header: ["Header", ""],
  prefix: ["Prefix", ""],
  separator: ["Separator", ""],
  algorithm: ["Algorithm", "sha256"],
  encoding: ["Signature's encoding", "hex"],
  secret_encoding: ["Secret's encoding", "text"],
  signed: ["Signed text", "{body}"],
  time: ["Time", ""],
  tolerance_seconds: ["Tolerance (s)", "300"],
  type: ["Type", "body.type"],
  subtype: ["Subtype", ""],
  id: ["Id", ""],
};
const WITH_SPACES = ["prefix", "separator", "signed"];

/** With no source, those of a new one. */
export function valuesOf({ name = "", kind = "stripe", type_prefix, customer, verifier } = {}) {
  const signing = Object.entries(VERIFIER).map(([part, [, usual]]) => [`verifier.${part}`, String(verifier?.[part] ?? usual)]);
  return { name, kind, secret: "", type_prefix: type_prefix ?? "", customer: customer ?? "", ...Object.fromEntries(signing) };
}

function verifierOf(values) {
  const verifier = {};
  for (const part of Object.keys(VERIFIER)) {
    const text = WITH_SPACES.includes(part) ? values[`verifier.${part}`] : values[`verifier.${part}`].trim();
    if (text) verifier[part] = part === "tolerance_seconds" ? Number(text) : text;
  }
  if (!verifier.header) throw new Problem("Enter the header that holds the signature.", { field: "verifier.header" });
  return verifier;
}

/** The fields that a source is created with, and that can change afterwards, but for its secret. */
export const settingsOf = (values) => ({
  type_prefix: values.type_prefix.trim() || null,
  customer: values.customer.trim() || null,
  verifier: values.kind === "hmac" ? verifierOf(values) : undefined,
});

/** Hex, which is also base64, so it suits every encoding of a secret. */
export function newSecret(kind) {
  const digits = Array.from(crypto.getRandomValues(new Uint8Array(24)), (byte) => byte.toString(16).padStart(2, "0"));
  return (kind === "stripe" ? "whsec_" : "") + digits.join("");
}

/** Throws the problem again, at the field that its message speaks of, and in the form's words. */
export function blame(problem) {
  const [, part] = problem.message.match(/verifier\.(\w+)/i) ?? [];
  if (part) problem.field ??= `verifier.${part}`;
  else if (problem.code === "source_exists") problem.field = "name";
  else if (problem.message.includes("secret must be")) problem.field = "secret";
  problem.message = problem.message.replace(/verifier\.(\w+)/gi, (path, name) => (VERIFIER[name] ? `“${VERIFIER[name][0]}”` : path));
  throw problem;
}
