// Keeps an event's data, and a type's schema and examples, as their author's text:
// JSON.parse would round their numbers and reorder their keys.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]:,]|[^\s"{}[\]:,]+/g;
const DATA_KEYS = ['"data"', '"payload"', '"schema"', '"examples"'];
const NESTING = new Map([["{", 1], ["[", 1], ["}", -1], ["]", -1]]);
const ESCAPE = /\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\./g;
// These stay escaped: they are invisible, change the direction of the text, or would end the string.
const UNREADABLE = /[\p{C}\p{Zl}\p{Zp}"\\]/u;
const MAX_INDENT = 40;

/** JSON.parse, except that each outermost `data`, `payload`, `schema` or `examples` becomes a string of its exact JSON text. */
export function parse(text) {
  const tokens = [...text.matchAll(TOKEN)];
  let [kept, keptUntil] = ["", 0];
  for (let at = 2; at < tokens.length; at++) {
    if (tokens[at - 1][0] !== ":" || !DATA_KEYS.includes(tokens[at - 2][0])) continue;
    const start = tokens[at].index;
    let depth = NESTING.get(tokens[at][0]) ?? 0;
    while (depth > 0) depth += NESTING.get(tokens[++at][0]) ?? 0;
    const end = tokens[at].index + tokens[at][0].length;
    kept += text.slice(keptUntil, start) + JSON.stringify(text.slice(start, end));
    keptUntil = end;
  }
  return JSON.parse(kept + text.slice(keptUntil));
}

/** Valid JSON text without the whitespace between its tokens. */
export const compact = (text) => text.match(TOKEN).join("");

/** The JSON of `fields`, which must not be empty, and of `data`, which is JSON text already. It loses its indentation. */
export const withData = (fields, data) =>
  `${JSON.stringify(fields).slice(0, -1)},"data":${data.includes("\n") ? compact(data) : data}}`;

/** The JSON text of each element of an array. */
export function elements(text) {
  const found = [""];
  let depth = 0;
  for (const token of text.match(TOKEN).slice(1, -1)) {
    depth += NESTING.get(token) ?? 0;
    if (token === "," && depth === 0) found.push("");
    else found[found.length - 1] += token;
  }
  return found.filter(Boolean);
}

export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** The same JSON, with é for \u00e9. */
export function withoutEscapes(text) {
  return text.replace(ESCAPE, (escape) => {
    const character = JSON.parse(`"${escape}"`);
    return UNREADABLE.test(character) ? escape : character;
  });
}

function kindOf(token, next) {
  if (NESTING.has(token) || token === "," || token === ":") return undefined;
  if (next === ":") return "key";
  return token[0] === '"' ? "string" : "literal";
}

/** JSON text as indented pieces, `{text, kind}`. Only the whitespace between tokens changes. */
export function indent(text) {
  const tokens = text.match(TOKEN) ?? [];
  const pieces = [];
  let depth = 0;
  tokens.forEach((token, at) => {
    const step = NESTING.get(token) ?? 0;
    const afterOpening = NESTING.get(tokens[at - 1]) === 1;
    const closing = step < 0;
    if (closing) depth--;
    if (tokens[at - 1] === "," || afterOpening !== closing) {
      pieces.push({ text: `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}` });
    }
    if (step > 0) depth++;
    pieces.push({ text: token === ":" ? ": " : token, kind: kindOf(token, tokens[at + 1]) });
  });
  return pieces;
}

export const indented = (text) => indent(text).map((piece) => piece.text).join("");
