// Keeps an event's data as the publisher's text: JSON.parse would round its numbers and reorder its keys.

import { element } from "./dom.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]:,]|[^\s"{}[\]:,]+/g;
const DATA_KEYS = ['"data"', '"payload"'];
const NESTING = new Map([["{", 1], ["[", 1], ["}", -1], ["]", -1]]);
const MAX_COLOURED_TOKENS = 20_000;

/** JSON.parse, except that each outermost `data` or `payload` becomes a string of its JSON text. */
export function parse(text) {
  const tokens = text.match(TOKEN);
  const kept = [];
  for (let at = 0; at < tokens.length; ) {
    if (tokens[at - 1] === ":" && DATA_KEYS.includes(tokens[at - 2])) {
      const start = at;
      let depth = 0;
      do depth += NESTING.get(tokens[at++]) ?? 0;
      while (depth > 0 && at < tokens.length);
      kept.push(JSON.stringify(tokens.slice(start, at).join("")));
    } else {
      kept.push(tokens[at++]);
    }
  }
  return JSON.parse(kept.join(""));
}

function kindOf(token, next) {
  if (next === ":") return "key";
  return token[0] === '"' ? "string" : "literal";
}

/** JSON text as an indented, coloured block. Only whitespace between tokens is added. */
export function jsonBlock(text) {
  const tokens = text.match(TOKEN);
  const block = element("pre", { className: "json", tabIndex: 0 });
  if (tokens.length > MAX_COLOURED_TOKENS) {
    block.textContent = text;
    return block;
  }
  let depth = 0;
  tokens.forEach((token, at) => {
    const step = NESTING.get(token) ?? 0;
    const opened = NESTING.get(tokens[at - 1]) === 1;
    if (step < 0) depth--;
    if (tokens[at - 1] === "," || opened !== step < 0) block.append(`\n${"  ".repeat(depth)}`);
    if (step > 0) depth++;
    if (token === ":") block.append(": ");
    else if (step || token === ",") block.append(token);
    else block.append(element("span", { className: kindOf(token, tokens[at + 1]) }, token));
  });
  return block;
}
