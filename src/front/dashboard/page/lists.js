// Long lists and tables, and the boxes that filter them.

import { attributed, button, empty, h, keyed } from "./dom.js";
import { number } from "./format.js";
import { remember } from "./screen.js";

/** @import { Child } from "./dom.js" */

/**
 * @template Item
 * @typedef {[heading: string, className: string, cell: (item: Item) => Child]} Column
 */

const PAGE = 100;

/**
 * The first items, and a button that shows more.
 * @template Item
 * @param {string} key Tells the list from the others on its page.
 * @param {Item[]} items
 * @param {number} [first] How many are shown at first.
 * @returns {[Item[], Child]}
 */
export function paged(key, items, first = PAGE) {
  const [size, setSize] = remember(`size of ${key}`, first);
  const left = items.length - size;
  const more = left > 0 && button("more", `Show more (${number(left)} left)`, () => setSize(size + PAGE));
  return [items.slice(0, size), more];
}

/**
 * On a narrow screen each cell is shown with its heading, below the row's first.
 * @template Item
 * @param {string} key
 * @param {Item[]} items
 * @param {Column<Item>[]} columns
 * @param {{ none?: string, first?: number, id?: (item: Item) => string }} [options] `none` stands for an empty table.
 */
export function table(key, items, columns, { none = "No tools.", first, id } = {}) {
  if (!items.length) return empty(none);
  const [shown, more] = paged(key, items, first);
  const headings = h("tr", "", ...columns.map(([heading, className]) => h("th", className, heading)));
  const row = (/** @type {Item} */ item) => {
    const cells = columns.map(([heading, className, cell]) =>
      attributed(h("td", className, cell(item)), { "data-heading": heading }),
    );
    return keyed(id?.(item) ?? "", h("tr", "", ...cells));
  };
  return h("div", "table", h("table", "", h("thead", "", headings), h("tbody", "", ...shown.map(row))), more);
}

/**
 * A test of whether some texts together hold each word of `typed`.
 * @param {string} typed
 */
export function matcher(typed) {
  const words = typed.toLowerCase().split(/\s+/).filter(Boolean);
  return (/** @type {(string | null | undefined)[]} */ ...texts) => {
    const text = words.length ? texts.join(" ").toLowerCase() : "";
    return words.every((word) => text.includes(word));
  };
}

/**
 * The page's search box, and a test for what is typed there.
 * @param {string} label
 * @param {string | null} [initial]
 */
export function filter(label, initial) {
  const [value, setValue] = remember("filter", initial ?? "");
  const oninput = (/** @type {Event} */ { target }) => setValue(/** @type {HTMLInputElement} */ (target).value);
  const box = Object.assign(h("input"), { type: "search", placeholder: label, ariaLabel: label, value, oninput });
  return { box, matches: matcher(value), isSet: value.trim() !== "" };
}
