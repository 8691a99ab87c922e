/** Numbers, times and JSON as people read them. Times are in the browser's zone. */

const NUMBER = new Intl.NumberFormat("en");
const SHORT_NUMBER = new Intl.NumberFormat("en", { notation: "compact" });
const CLOCK = new Intl.DateTimeFormat("en", {
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});
const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const WHOLE = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });
const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "short" });
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
/** The host counts no further. */
const MOST_COUNTED = 1000;

/** @param {number} value */
export const number = (value) => NUMBER.format(value);
/** @param {number} value */
export const shortNumber = (value) => SHORT_NUMBER.format(value);
/** @param {number} value */
export const capped = (value) => (value < MOST_COUNTED ? number(value) : `${number(MOST_COUNTED)}+`);
/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} time */
export const clock = (time) => CLOCK.format(new Date(time));
/** @param {string} time */
export const day = (time) => DAY.format(new Date(time));
/** @param {string} time */
export const wholeTime = (time) => WHOLE.format(new Date(time));

/** With the day, unless that is today. @param {string} time */
export const moment = (time) =>
  new Date(time).toDateString() === new Date().toDateString() ? clock(time) : `${day(time)}, ${clock(time)}`;

/** @param {string} time */
export function relative(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const found = UNITS.find(([, length]) => Math.abs(seconds) >= length);
  if (found) return RELATIVE.format(Math.round(seconds / found[1]), found[0]).replace(".", "");
  return seconds > 1 ? `in ${Math.round(seconds)} s` : "just now";
}

/** Milliseconds since the epoch, with the microseconds that `Date` drops. @param {string} time */
export const instant = (time) => Date.parse(time) + Number(/\.\d{3}(\d{3})Z$/.exec(time)?.[1] ?? 0) / 1000;

/** @param {number | null} ms */
export function duration(ms) {
  if (ms === null) return "–";
  /** @type {[number, string][]} */
  const units = [
    [86400e3, "d"],
    [3600e3, "h"],
    [60e3, "min"],
    [1e3, "s"],
  ];
  const [length, unit] = units.find(([least]) => ms >= least) ?? [1, "ms"];
  const amount = Math.max(0, ms) / length;
  return `${Number(amount.toFixed(amount < 1 ? 2 : amount < 10 ? 1 : 0))} ${unit}`;
}

/** @param {number} count */
export const bytes = (count) =>
  count < 1 << 20 ? `${Math.ceil(count / 1024)} KiB` : `${(count / (1 << 20)).toFixed(1)} MiB`;

/** Text as it is, and anything else as JSON. @param {unknown} value */
export const text = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

/** The end of an id: its start is a time, which neighbours share. @param {unknown} id */
export const shortId = (id) => text(id).slice(-8);

/** @param {string} namespace @param {unknown} name */
export const qualified = (namespace, name) => (namespace === "local" ? text(name) : `${namespace}/${text(name)}`);
