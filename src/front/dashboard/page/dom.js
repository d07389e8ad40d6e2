// Builds elements. Every string becomes a text node, so none is ever read as markup.

/** @typedef {Node | string | false | null} Child */

/** Controls, and what would hide or reorder text. */
const UNSEEN = /(?![\n\t\r])[\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}]/gu;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} [className]
 * @param {Child[]} children
 */
export function h(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...nodes(children));
  return element;
}

/** @param {Child[]} children */
export function nodes(children) {
  const reveal = (/** @type {string} */ letter) =>
    `‹U+${letter.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}›`;
  const shown = children.flatMap((child) => child || []);
  return shown.map((child) => (typeof child === "string" ? new Text(child.replace(UNSEEN, reveal)) : child));
}

/**
 * Sets the attributes that are not null.
 * @template {Element} Kind
 * @param {Kind} element
 * @param {Record<string, string | null>} attributes
 */
export function attributed(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) if (value !== null) element.setAttribute(name, value);
  return element;
}

/**
 * Tells an element from its siblings, so that it keeps its focus and scroll when they come and go.
 * @template {Element} Kind
 * @param {string} key
 * @param {Kind} element
 */
export const keyed = (key, element) => attributed(element, { "data-key": key });

export const link = (/** @type {string} */ href, /** @type {Child} */ text) =>
  Object.assign(h("a", "", text), { href });

/**
 * The address of one of the pages.
 * @param {string} id
 * @param {Record<string, string>} query
 */
export const address = (id, query) => `#${id}?${new URLSearchParams(query)}`;

export const empty = (/** @type {string} */ text) => h("p", "empty", text);

export const notices = (/** @type {string[]} */ texts) => texts.map((text) => h("p", "notice", text));

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} children
 */
export const card = (title, aside, ...children) =>
  keyed(title, h("section", "card", h("div", "heading", h("h2", "", title), h("span", "muted", aside)), ...children));

/**
 * @param {string} className
 * @param {Child} text
 * @param {(event: MouseEvent) => void} onclick
 */
export const button = (className, text, onclick) =>
  Object.assign(h("button", className, text), { type: "button", onclick });

/**
 * @param {"checkbox" | "radio"} type
 * @param {string} label
 * @param {boolean} checked
 * @param {() => void} onchange
 * @param {string} [name] What radio buttons of one group share.
 */
export const chip = (type, label, checked, onchange, name = label) =>
  h("label", "chip", Object.assign(h("input"), { type, name, checked, onchange }), label);

/**
 * @param {string} value
 * @param {string} unit
 * @param {string} [tone] That of its line in a chart.
 */
export const figure = (value, unit, tone) =>
  h("span", "figure", h("strong", "", value), h("span", tone && `key ${tone}`, unit));

/** @param {number} share From 0 to 1. */
export function bar(share) {
  const filled = h("span");
  filled.style.width = `${100 * share}%`;
  return h("span", "bar", filled);
}
