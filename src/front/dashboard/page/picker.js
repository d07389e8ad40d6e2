// A searchable list that takes one stop of the Tab key however long it is, and shows what is chosen above its box.

import { attributed, button, h, keyed } from "./dom.js";
import { number } from "./format.js";
import { matcher } from "./lists.js";
import { remember } from "./screen.js";

/**
 * @typedef {{ value: string, label: string }} Option
 *
 * @typedef {object} Picker
 * @property {string} label
 * @property {string} none What it means that nothing is chosen.
 * @property {Option[]} options
 * @property {string[]} chosen
 * @property {(value: string) => void} toggle
 * @property {RegExp} [unlisted] Typed text that matches this can be chosen as it is.
 */

const MOST_SHOWN = 50;
const CLOSED = { typed: "", isOpen: false, active: 0 };

/** @param {Picker} settings */
export function picker(settings) {
  const { label, none, options, chosen, toggle } = settings;
  const [state, setState] = remember(`picker ${label}`, CLOSED);
  const found = state.isOpen ? search(settings, state.typed.trim()) : [];
  const shown = found.slice(0, MOST_SHOWN);
  const id = (/** @type {number | string} */ part) => `picker-${label}-${part}`;
  const choose = (/** @type {Option} */ { value }) => {
    setState(CLOSED);
    toggle(value);
  };
  const move = (/** @type {number} */ step) => {
    const active = shown.length && (state.active + step + shown.length) % shown.length;
    setState({ ...state, isOpen: true, active });
    requestAnimationFrame(() => document.getElementById(id(active))?.scrollIntoView({ block: "nearest" }));
  };

  /** @type {Record<string, false | (() => void)>} */
  const keys = {
    ArrowDown: () => move(1),
    ArrowUp: () => move(-1),
    Enter: state.active < shown.length && (() => choose(shown[state.active])),
    Escape: () => setState(CLOSED),
    Backspace: !state.typed && chosen.length > 0 && (() => toggle(chosen[chosen.length - 1])),
  };
  const box = attributed(h("input"), {
    role: "combobox",
    autocomplete: "off",
    spellcheck: "false",
    placeholder: chosen.length ? "Type to search" : `${none}. Type to search`,
    "aria-label": label,
    "aria-autocomplete": "list",
    "aria-controls": id("list"),
    "aria-describedby": id("chosen"),
    "aria-expanded": String(state.isOpen),
    "aria-activedescendant": shown.length ? id(state.active) : null,
  });
  box.value = state.typed;
  box.oninput = ({ target }) =>
    setState({ typed: /** @type {HTMLInputElement} */ (target).value, isOpen: true, active: 0 });
  box.onclick = () => setState({ ...state, isOpen: true });
  box.onblur = () => setState(CLOSED);
  box.onkeydown = (event) => {
    const action = !event.isComposing && keys[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  };

  const rows = shown.map((option, index) =>
    attributed(Object.assign(h("div", "option", ...described(option)), { onclick: () => choose(option) }), {
      id: id(index),
      role: "option",
      "aria-selected": String(chosen.includes(option.value)),
      "data-active": index === state.active ? "" : null,
    }),
  );
  const left = found.length - shown.length;
  const remark = left ? `${number(left)} more. Type to narrow them.` : !found.length && "Nothing matches.";
  const list = h("div", "options", ...rows, remark && h("p", "muted", remark));
  attributed(list, { id: id("list"), role: "listbox", tabindex: "-1", "aria-label": label });
  // The box must keep the focus, or the list would close before the click.
  list.onmousedown = (event) => event.preventDefault();

  const chips = chosen.map((value) => {
    const name = options.find((option) => option.value === value)?.label ?? value;
    const remove = button("chosen", name, () => toggle(value));
    return keyed(value, attributed(remove, { tabindex: "-1", "aria-label": `Remove ${name}` }));
  });
  const summary = attributed(h("div", "chips", ...chips), { id: id("chosen") });
  return keyed(label, h("fieldset", "picker", h("legend", "", label), summary, box, state.isOpen && list));
}

/**
 * An exact match comes first.
 * @param {Picker} settings
 * @param {string} typed
 */
function search({ options, unlisted }, typed) {
  const matches = matcher(typed);
  const isExact = (/** @type {Option} */ { value, label }) => value === typed || label === typed;
  const exact = options.filter(isExact);
  const others = options.filter((option) => !isExact(option) && matches(option.label, option.value));
  return [...exact, ...others, ...(!exact.length && unlisted?.test(typed) ? [{ value: typed, label: typed }] : [])];
}

/** @param {Option} option */
function described({ value, label }) {
  return [label, value !== label && h("small", "muted", value)];
}
