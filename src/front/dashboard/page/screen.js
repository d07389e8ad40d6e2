// The page that is shown, and what the user has typed, opened or chosen on it.

import { patch } from "./patch.js";

/** @import { Child } from "./dom.js" */

export const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** @type {Map<string, unknown>} */
const memory = new Map();
/** @type {() => Child[]} */
let content = () => [];

/** @param {() => Child[]} draw It is called again at each change. */
export function show(draw) {
  content = draw;
  redraw();
}

export function redraw() {
  // Patching can fire a `blur`, whose handler must not start another patch within it.
  queueMicrotask(() => patch(main, ...content()));
}

/** Starts afresh, for another page. */
export function clear() {
  memory.clear();
  content = () => [];
  main.replaceChildren();
}

/**
 * A value that lasts as long as the page is shown, and a function that changes it and draws the page again.
 * @template Value
 * @param {string} key
 * @param {Value} initial
 * @returns {[Value, (value: Value) => void]}
 */
export function remember(key, initial) {
  const change = (/** @type {Value} */ value) => {
    memory.set(key, value);
    redraw();
  };
  return [/** @type {Value} */ (memory.get(key) ?? initial), change];
}

export function hasSelection() {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(main, true);
}
