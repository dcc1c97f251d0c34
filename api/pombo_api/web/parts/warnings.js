// The API's warnings about something that it has done all the same.

import { sentence } from "../base/format.js";
import { toast } from "../controls/toasts.js";

export const noMatchText = (patterns) => `No known event type matches ${patterns.join(" or ")}. Check the spelling.`;

/** Says what was done, with the `warnings` of the answer. */
export function announce({ reword }, done, { warnings = [] }) {
  const texts = warnings.map((warning) =>
    warning.code === "no_matching_type" ? noMatchText(warning.message.split(" ", 1)) : sentence(reword(warning)));
  toast([done, ...texts].join(" "), warnings.length ? "warning" : "good");
}
