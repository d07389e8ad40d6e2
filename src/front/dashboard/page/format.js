// Numbers and times as text.

export const number = (/** @type {number} */ value) =>
  value.toLocaleString("en", { maximumFractionDigits: value < 1 ? 2 : value < 10 ? 1 : 0 });

export const count = (/** @type {number} */ value, /** @type {string} */ noun) =>
  `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const duration = (/** @type {number} */ seconds) =>
  seconds < 1 ? `${number(seconds * 1000)} ms` : `${number(seconds)} s`;

/**
 * In whole units.
 * @param {number} seconds
 */
export function span(seconds) {
  /** @type {[number, string][]} */
  const units = [
    [86_400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const ago = (/** @type {number} */ seconds) => `${span(seconds)} ago`;

export const clock = (/** @type {number} */ millis) => new Date(millis).toLocaleTimeString("en", { hour12: false });
