import type { PomboEvent } from "../types.js";
import * as json from "./json.js";

/** An envelope's fields, whichever it has, and the text of its data. */
export function parseEnvelope(text: string): PomboEvent {
  const event = json.parse(text) as PomboEvent;
  event.data_json = json.member(text, "data");
  return event;
}
