// A small line chart whose right edge is the latest sample.

import { attributed, h } from "./dom.js";
import { ago, number } from "./format.js";

/** A young gateway's chart spans at least this many samples. */
const FEWEST = 30;

/**
 * @param {{ tone: string, values: (number | null)[] }[]} lines
 * @param {number} step Seconds between values.
 * @param {(value: number) => string} format
 * @param {number} lag The age of the latest value.
 */
export function chart(lines, step, format, lag) {
  const slots = Math.max(FEWEST, lines[0].values.length);
  const top = roundUp(Math.max(0, ...lines.flatMap(({ values }) => values.map((value) => value ?? 0))) || 1);
  const plot = svg("svg", { viewBox: `0 0 ${slots - 1} 100`, preserveAspectRatio: "none", "aria-hidden": "true" });
  plot.append(svg("path", { class: "grid", d: [0, 50, 100].map((y) => `M0,${y}H${slots - 1}`).join("") }));
  for (const { tone, values } of lines) {
    const points = values.map((value, index) =>
      value === null ? null : { x: slots - values.length + index, y: 100 - (100 * value) / top },
    );
    for (const run of unbroken(points)) {
      const line = `M${run.map(({ x, y }) => `${x},${y}`).join("L")}h0`;
      plot.append(
        svg("path", { class: `area ${tone}`, d: `${line}V100H${run[0].x}Z` }),
        svg("path", { class: `line ${tone}`, d: line }),
      );
    }
  }
  const labels = (/** @type {string} */ axis, /** @type {string[]} */ texts) =>
    h("div", axis, ...texts.map((text) => h("span", "", text)));
  const scale = labels("y", [format(top), format(top / 2), "0"]);
  const times = [`${number((slots * step + lag) / 60)} min ago`, lag ? ago(lag) : "now"];
  return h("div", "chart", scale, plot, labels("x", times));
}

/**
 * @template Point
 * @param {(Point | null)[]} points
 */
function unbroken(points) {
  /** @type {Point[][]} */
  const runs = [[]];
  for (const point of points) {
    if (point) runs[runs.length - 1].push(point);
    else runs.push([]);
  }
  return runs.filter((run) => run.length);
}

/** @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((factor) => power * factor >= value) ?? 10);
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function svg(tag, attributes) {
  return attributed(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
}
