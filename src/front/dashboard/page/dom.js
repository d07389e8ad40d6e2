// Builds elements and formats numbers. Every string becomes a text node, so none is ever read as markup.

/** @typedef {Node | string | false | null} Child */

/** Controls, and what would hide or reorder text. */
const UNSEEN = /(?![\n\t\r])[\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}]/gu;
const PAGE = 100;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} [className]
 * @param {Child[]} children
 */
export function h(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const reveal = (/** @type {string} */ letter) =>
    `‹U+${letter.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}›`;
  element.replaceChildren(
    ...children.flatMap((child) => (typeof child === "string" ? child.replace(UNSEEN, reveal) : child || [])),
  );
}

/**
 * As `fill`, but text that is being selected stays until it is let go.
 * @param {Element} element
 * @param {Child[]} children
 */
export function refresh(element, ...children) {
  const selection = getSelection();
  if (selection?.type !== "Range" || !element.contains(selection.anchorNode)) fill(element, ...children);
}

export const link = (/** @type {string} */ href, /** @type {string} */ text) =>
  Object.assign(h("a", "", text), { href });

export const empty = (/** @type {string} */ text) => h("p", "empty", text);

export const notices = (/** @type {string[]} */ texts) => texts.map((text) => h("p", "notice", text));

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} children
 */
export const card = (title, aside, ...children) =>
  h("section", "card", h("div", "heading", h("h2", "", title), h("span", "muted", aside)), ...children);

/**
 * @param {Child} text
 * @param {() => void} onclick
 */
export const button = (text, onclick) => Object.assign(h("button", "", text), { type: "button", onclick });

/** @param {number} share From 0 to 1. */
export function bar(share) {
  const filled = h("span");
  filled.style.width = `${100 * share}%`;
  return h("span", "bar", filled);
}

/**
 * A hundred items at first, and more on request.
 * @template Item
 * @param {HTMLElement} list
 * @param {Item[]} items
 * @param {(item: Item) => Node} render
 * @returns {HTMLElement} The button that asks for more.
 */
export function paged(list, items, render) {
  const next = () => {
    list.append(...items.slice(list.childElementCount, list.childElementCount + PAGE).map(render));
    more.textContent = `Show more (${number(items.length - list.childElementCount)} left)`;
    more.hidden = list.childElementCount === items.length;
  };
  const more = button("", next);
  more.className = "more";
  next();
  return more;
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {[heading: string, className: string, cell: (item: Item) => Child][]} columns
 */
export function table(items, columns) {
  const body = h("tbody");
  const headings = h("tr", "", ...columns.map(([heading, className]) => h("th", className, heading)));
  const row = (/** @type {Item} */ item) =>
    h("tr", "", ...columns.map(([, className, cell]) => h("td", className, cell(item))));
  return h("div", "table", h("table", "", h("thead", "", headings), body), paged(body, items, row));
}

/**
 * A search box that calls `show` with a test for texts, now and at each change.
 * @param {string} label
 * @param {(matches: (...texts: string[]) => boolean) => void} show
 */
export function filter(label, show) {
  const input = Object.assign(h("input"), { type: "search", placeholder: label, ariaLabel: label });
  const apply = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    show((...texts) => {
      const text = texts.join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    });
  };
  input.oninput = apply;
  apply();
  return input;
}

export const number = (/** @type {number} */ value) =>
  value.toLocaleString("en", { maximumFractionDigits: value < 1 ? 2 : value < 10 ? 1 : 0 });

export const count = (/** @type {number} */ value, /** @type {string} */ noun) =>
  `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const duration = (/** @type {number} */ seconds) =>
  seconds < 1 ? `${number(seconds * 1000)} ms` : `${number(seconds)} s`;

/** @param {number} seconds */
export function ago(seconds) {
  /** @type {[number, string][]} */
  const units = [
    [86_400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit} ago`;
}
