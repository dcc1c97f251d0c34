// Numbers and times for people. Times are in the browser's zone.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const zones = new Intl.DateTimeFormat("en", { timeZoneName: "short" });
const days = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

export const number = (value) => (value < 100 ? tenths : whole).format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(/[.?!]$/.test(text) ? text : `${text}.`);

/** The words of a field in which commas or spaces separate them. */
export const listed = (text) => text.split(/[\s,]+/).filter(Boolean);

export function duration(seconds) {
  if (seconds < 1) return `${whole.format(seconds * 1000)} ms`;
  if (seconds < 120) return `${(seconds < 10 ? tenths : whole).format(seconds)} s`;
  if (seconds < 7200) return `${whole.format(seconds / 60)} min`;
  if (seconds < 172_800) return `${whole.format(seconds / 3600)} h`;
  return `${whole.format(seconds / 86_400)} days`;
}

/** 2026-12-25T16:53:46, as a datetime-local field takes it. */
export function localTime(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

/** What a datetime-local field holds, as the API takes it. Undefined if it is empty. */
export const apiTime = (local) => (local ? new Date(local).toISOString() : undefined);

export const zone = (time = Date.now()) => zones.formatToParts(new Date(time)).at(-1).value;

/** The time of day, after as much of the date as differs from today's. */
export function clock(time) {
  const [day, hour] = localTime(time).split("T");
  const today = localTime(Date.now());
  if (today.startsWith(day)) return hour;
  const year = day.slice(0, 4);
  return `${days.format(new Date(time))}${today.startsWith(year) ? "" : ` ${year}`}, ${hour}`;
}
