/**
 * JSON that never changes an integer. `JSON.parse` rounds those past 2^53 and, in Node.js 20, does not show
 * their text; `JSON.stringify` refuses a `bigint`, and silently writes null or `{}` for what JSON cannot hold.
 */

import { randomUUID } from "node:crypto";

// In the global registry, since a program may load both the ES modules and the CommonJS copy.
const RAW = Symbol.for("pombo.rawJson");
const MAX_DEPTH = 100; // deeper than the API takes
const STRING = String.raw`"[^"\\]*(?:\\.[^"\\]*)*"`;
const STRING_OR_NUMBER = new RegExp(String.raw`${STRING}|-?\d[\d.eE+-]*`, "g");
const STRING_OR_MARK = new RegExp(String.raw`${STRING}|[{}[\],:]`, "g");
const LONG_INTEGER = /^-?\d{16,}$/;
const MAY_HOLD_LONG_INTEGER = /(?:^|[\s:,[-])\d{16}/;

/** JSON text that is sent as it is. */
export interface RawJson {
  readonly text: string;
}

/** Marks JSON text, so that it is published unchanged: as `data`, or anywhere in it. Throws `SyntaxError`. */
export function rawJson(text: string): RawJson {
  if (typeof text !== "string") throw new TypeError("rawJson takes JSON text, as a string");
  const json = text.replace(/^\uFEFF/, "");
  JSON.parse(json);
  // UTF-8 has no lone surrogates, so only their escapes arrive.
  const escaped = json.replace(/\p{Surrogate}/gu, (lone) => JSON.stringify(lone).slice(1, -1));
  return Object.freeze({ [RAW]: true, text: escaped });
}

/** `JSON.parse`, but an unsafe integer becomes a `bigint`. The text must be valid. */
export function parse(text: string): unknown {
  if (!MAY_HOLD_LONG_INTEGER.test(text)) return JSON.parse(text);
  const mark = randomUUID();
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    LONG_INTEGER.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token,
  );
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === "string" && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
  );
}

/** The text of an array's items, or of an object's names and values in turn. The text must be valid. */
export function items(text: string): string[] {
  const found = [];
  let [depth, start] = [0, 0];
  for (const { 0: token, index } of text.matchAll(STRING_OR_MARK)) {
    if (token === "{" || token === "[") {
      if (++depth === 1) start = index + 1;
    } else if (token === "}" || token === "]" ? depth-- === 1 : depth === 1 && token.length === 1) {
      found.push(text.slice(start, index).trim());
      start = index + 1;
    }
  }
  return found.filter(Boolean);
}

/** The text of one member of an object. */
export function member(text: string, name: string): string {
  const parts = items(text);
  const value = parts.find((_, at) => at % 2 === 1 && parts[at - 1] === `"${name}"`);
  if (value === undefined) throw new SyntaxError(`the JSON has no member ${name}`);
  return value;
}

/** `JSON.stringify`, but a `bigint` is a number. Throws `TypeError`, naming the place, rather than change a value. */
export function stringify(value: unknown): string {
  return write(value, []);
}

type Path = (string | number)[];

function unwritable(path: Path, problem: string): TypeError {
  const place = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`)).join("");
  return new TypeError(`${place.replace(/^\./, "").slice(0, 200) || "the value"} ${problem}`);
}

function write(value: unknown, path: Path): string {
  switch (typeof value) {
    case "string":
    case "boolean":
      return JSON.stringify(value);
    case "bigint":
      return value.toString();
    case "number":
      if (Math.abs(value) <= Number.MAX_SAFE_INTEGER) return JSON.stringify(value);
      if (!Number.isFinite(value)) throw unwritable(path, `is ${value}, which JSON cannot hold`);
      throw unwritable(
        path,
        `is ${value}, so large that it may have been rounded: give a bigint, or rawJson`,
      );
    case "object":
      return value === null ? "null" : writeObject(value, path);
    default:
      throw unwritable(
        path,
        `is ${value === undefined ? "undefined" : `a ${typeof value}`}, which JSON cannot hold`,
      );
  }
}

function writeAt(value: unknown, path: Path, step: string | number): string {
  if (path.push(step) > MAX_DEPTH) throw unwritable(path.slice(0, 4), "is nested too deep, or holds itself");
  const text = write(value, path);
  path.pop();
  return text;
}

function writeObject(value: object, path: Path, mayConvert = true): string {
  if (RAW in value) return (value as unknown as RawJson).text;
  if ((JSON as { isRawJSON?: (value: unknown) => boolean }).isRawJSON?.(value)) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${Array.from(value, (item, at) => writeAt(item, path, at)).join(",")}]`;
  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (ArrayBuffer.isView(value))
    throw unwritable(path, "is bytes: encode them, or give JSON text to rawJson");
  if (kind === "Date" && Number.isNaN(Number(value))) throw unwritable(path, "is an invalid Date");
  if (mayConvert && "toJSON" in value && typeof value.toJSON === "function") {
    const plain = (value.toJSON as () => unknown)();
    return typeof plain === "object" && plain !== null ? writeObject(plain, path, false) : write(plain, path);
  }
  if (kind !== "Object") throw unwritable(path, `is of the class ${kind}, which JSON cannot hold`);
  const members = Object.entries(value)
    .filter(([, each]) => each !== undefined)
    .map(([name, each]) => `${JSON.stringify(name)}:${writeAt(each, path, name)}`);
  return `{${members.join(",")}}`;
}
