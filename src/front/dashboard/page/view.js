// What one caller sees with one declaration, why, and how to set a client up for it.

import { get } from "./api.js";
import { advice } from "./catalog.js";
import { bar, button, card, count, empty, fill, filter, h, notices, number, table } from "./dom.js";

/** @import { Explained, View } from "./api.js" */

/** @type {import("./main.js").Open} */
export async function viewAs(status, query) {
  const catalog = await get("catalog");
  const result = h("div", "stack");
  let asked = 0;
  const show = async () => {
    const turn = ++asked;
    const explained = await get("view", query).then(
      (view) => explanation(view, status.url, query),
      (/** @type {Error} */ error) => notices([error.message]),
    );
    if (turn === asked) fill(result, ...explained);
  };
  const set = (/** @type {string} */ key, /** @type {string} */ value) => {
    if (value) query.set(key, value);
    else query.delete(key);
    history.replaceState(null, "", `#view?${query}`);
    void show();
  };
  const isOn = (/** @type {string} */ key) => query.getAll(key).some((value) => /^(true|1|yes|)$/i.test(value));
  const [groups, skills] = [catalog.groups, catalog.skills].map((bundles) => bundles.map(({ name }) => name));
  const fields = h(
    "div",
    "fields",
    choice("Caller", "as", "Full access", catalog.callers, query, set),
    choice("Path", "path", "Every group", groups, query, set),
    checks("Skills", skills, (name) => listed("skills", name, query, set)),
    checks("Groups", groups, (name) => listed("groups", name, query, set)),
    checks("Options", ["readonly", "search"], (key) => check(key, isOn(key), (on) => set(key, on ? "true" : ""))),
  );
  await show();
  return { content: [h("div", "sidebar", card("Declaration", null, fields), result)] };
}

/** @typedef {(key: string, value: string) => void} Change */

/**
 * @param {string} label
 * @param {string} key
 * @param {string} none
 * @param {string[]} names
 * @param {URLSearchParams} query
 * @param {Change} set
 */
function choice(label, key, none, names, query, set) {
  const options = ["", ...names].map((value) => Object.assign(h("option", "", value || none), { value }));
  const select = Object.assign(h("select", "", ...options), { value: query.get(key) ?? "", ariaLabel: label });
  select.onchange = () => set(key, select.value);
  return h("fieldset", "", h("legend", "", label), select);
}

/**
 * @param {string} label
 * @param {string[]} names
 * @param {(name: string) => HTMLElement} render
 */
function checks(label, names, render) {
  return names.length > 0 && h("fieldset", "", h("legend", "", label), h("div", "chips", ...names.map(render)));
}

/**
 * A box for one name of a comma-separated parameter.
 * @param {string} key
 * @param {string} name
 * @param {URLSearchParams} query
 * @param {Change} set
 */
function listed(key, name, query, set) {
  const names = () => query.get(key)?.split(",") ?? [];
  return check(name, names().includes(name), (on) =>
    set(key, (on ? [...names(), name] : names().filter((other) => other !== name)).join(",")),
  );
}

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(on: boolean) => void} changed
 */
function check(label, checked, changed) {
  const box = Object.assign(h("input"), { type: "checkbox", checked });
  box.onchange = () => changed(box.checked);
  return h("label", "chip", box, label);
}

/**
 * @param {View} view
 * @param {string} url
 * @param {URLSearchParams} query
 */
function explanation(view, url, query) {
  const share = view.tokens / (view.catalog_tokens || 1);
  const figure = (/** @type {number} */ value, /** @type {string} */ rest) =>
    h("span", "figure", h("strong", "", number(value)), h("span", "", rest));
  const figures = h(
    "div",
    "padded",
    h(
      "p",
      "figures",
      figure(view.tools.length, `of ${count(view.catalog_tools, "tool")}`),
      figure(view.tokens, `of ${count(view.catalog_tokens, "token")}`),
    ),
    bar(share),
  );
  const lists = h("div", "stack");
  const search = filter("Filter tools and reasons", (matches) => {
    const found = (/** @type {Explained[]} */ tools) => tools.filter((tool) => matches(tool.name, tool.reason));
    fill(
      lists,
      reasons("Shown", found(view.tools)),
      view.hidden.length > 0 && reasons("Not shown", found(view.hidden)),
    );
  });
  const saved = share < 1 && view.catalog_tokens > 0 && `${Math.floor(100 * (1 - share))}% fewer tokens`;
  // With no skill declared, the whole library's flags would bury the view.
  const remarks = notices([...(query.has("skills") ? view.flagged.map(advice) : []), ...view.unresolved]);
  const summary = card("This view", saved, figures, ...remarks, snippet(url, query, view.needs_key));
  return [summary, search, lists];
}

/**
 * @param {string} title
 * @param {Explained[]} tools
 */
function reasons(title, tools) {
  const list = table(tools, [
    ["Tool", "name", (tool) => tool.name],
    ["Why", "prose muted", (tool) => tool.reason],
    ["Tokens", "number", (tool) => number(tool.tokens)],
  ]);
  return card(title, count(tools.length, "tool"), tools.length ? list : empty("No tools."));
}

/**
 * @param {string} base
 * @param {URLSearchParams} query
 * @param {boolean} needsKey
 */
function snippet(base, query, needsKey) {
  const declared = new URLSearchParams([...query].filter(([key]) => key !== "as" && key !== "path"));
  const url = new URL(query.has("path") ? `${base}/${encodeURIComponent(query.get("path") ?? "")}` : base);
  if (["0.0.0.0", "[::]"].includes(url.hostname)) url.hostname = location.hostname;
  url.search = String(declared).replaceAll("%2C", ",");
  const headers = needsKey ? { Authorization: "Bearer YOUR_KEY" } : undefined;
  const text = JSON.stringify({ mcpServers: { toolcrib: { type: "http", url, headers } } }, null, 2);
  const code = h("pre", "", text);
  const copy = button("Copy", async () => {
    // Browsers offer the clipboard only over HTTPS and on loopback. Elsewhere the selection has to do.
    if (!isSecureContext) return getSelection()?.selectAllChildren(code);
    await navigator.clipboard.writeText(text);
    copy.textContent = "Copied";
  });
  return h("div", "snippet", code, copy);
}
