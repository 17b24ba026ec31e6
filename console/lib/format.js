// Numbers, times and values in words.

import { now } from "./clock.js";

/** @type {[string, number][]} */
const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];

/**
 * Such as `0.4s`, `42s` or `3m 5s`.
 * @param {number} milliseconds
 * @param {number} [most] How many units to use at most.
 */
export function duration(milliseconds, most = 2) {
  const seconds = Math.max(milliseconds, 0) / 1000;
  if (seconds < 10 && most > 1) return `${Number(seconds.toFixed(seconds < 0.1 ? 2 : 1))}s`;
  let rest = Math.round(seconds);
  const parts = UNITS.filter(([, size]) => size <= rest).map(([unit, size]) => {
    const whole = Math.floor(rest / size);
    rest %= size;
    return whole ? `${whole}${unit}` : "";
  });
  return parts.slice(0, most).join(" ").trim() || "0s";
}

/**
 * Such as `5m ago` or `in 7h 59m`.
 * @param {string} time
 */
export function relative(time) {
  const ahead = Date.parse(time) - now();
  if (ahead > 60_000) return `in ${duration(Math.round(ahead / 60_000) * 60_000)}`;
  if (ahead > 5000) return "within a minute";
  return ahead > -60_000 ? "just now" : `${duration(-ahead, 1)} ago`;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * A setting's value on one line.
 * @param {unknown} value
 */
export function plain(value) {
  if (value === null || value === undefined) return "(not set)";
  return typeof value === "string" && value ? value : JSON.stringify(value);
}
