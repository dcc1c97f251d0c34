// Numbers and times for people, in the browser's time zone.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const compact = new Intl.NumberFormat("en", { notation: "compact" });

export const number = (value) => (value < 100 ? tenths : whole).format(value);
export const shortNumber = compact.format;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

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

/** The time of day, after the date unless that is today. */
export function clock(time) {
  const [day, hour] = localTime(time).split("T");
  return localTime(Date.now()).startsWith(day) ? hour : `${day} ${hour}`;
}
