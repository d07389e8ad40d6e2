// Makes what is on the screen match newly built elements. What has not changed stays in place, and so keeps its
// focus, its scroll and its selection.
//
// The new elements are mostly thrown away, so a handler must find its element through its event.

import { nodes } from "./dom.js";

/** What is not held in an attribute. */
const PROPERTIES = ["checked", "onblur", "onchange", "onclick", "oninput", "onkeydown", "onmousedown", "ontoggle"];

/**
 * @param {Element} element
 * @param {import("./dom.js").Child[]} children
 */
export function patch(element, ...children) {
  const focused = document.activeElement;
  patchChildren(element, nodes(children));
  // A row loses the focus when it moves.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/**
 * @param {Element} element
 * @param {Node[]} wanted
 */
function patchChildren(element, wanted) {
  const present = Map.groupBy([...element.childNodes], identity);
  const children = wanted.map((node) => {
    const same = present.get(identity(node))?.shift();
    if (same) update(same, node);
    return same ?? node;
  });
  for (const gone of [...present.values()].flat()) gone.remove();
  let next = element.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else element.insertBefore(child, next);
  }
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element
    ? `${node.tagName} ${node.getAttribute("class")} ${node.getAttribute("data-key")}`
    : "";
}

/**
 * @param {Node} old
 * @param {Node} wanted
 */
function update(old, wanted) {
  if (old.nodeValue !== wanted.nodeValue) old.nodeValue = wanted.nodeValue;
  if (!(old instanceof Element && wanted instanceof Element)) return;
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    // The user opens and closes a `details`.
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    // The content security policy refuses a style that is set as an attribute.
    else if (name === "style" && old instanceof HTMLElement) old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of old instanceof HTMLInputElement ? ["value", ...PROPERTIES] : PROPERTIES) {
    if (Reflect.get(old, name) !== Reflect.get(wanted, name)) Reflect.set(old, name, Reflect.get(wanted, name));
  }
  patchChildren(old, [...wanted.childNodes]);
}
