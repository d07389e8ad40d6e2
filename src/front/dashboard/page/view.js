// What one caller sees with one declaration, why, and how to set a client up for it.

import { BadRequestError, get, ofCatalog } from "./api.js";
import { advice } from "./bundles.js";
import { bar, card, chip, figure, h, notices } from "./dom.js";
import { count, number } from "./format.js";
import { filter, table } from "./lists.js";
import { picker } from "./picker.js";
import { snippet } from "./snippet.js";

/**
 * @import { Bundle, Catalog, Explained, Person, View } from "./api.js"
 * @import { Load, Visit } from "./main.js"
 */

const BASES = {
  config: "",
  sign_in: " They come from the person's sign-in.",
  last_request: " They are those of the caller's last request to this replica.",
};

/** @type {Load} */
export async function viewAs(visit) {
  // The pickers follow the address at once, and the rest when it has been read.
  const asked = new URLSearchParams(visit.query);
  const explaining = get("view", asked).catch((error) => {
    if (error instanceof BadRequestError) return error;
    throw error;
  });
  const [catalog, people, view] = await Promise.all([ofCatalog("catalog", visit.status), get("people"), explaining]);
  return () => {
    const result = view instanceof Error ? notices([view.message]) : explanation(view, visit.status.url, asked);
    return [h("div", "sidebar", declaration(visit, catalog, people), h("div", "stack", ...result))];
  };
}

/**
 * @param {Visit} visit
 * @param {Catalog} catalog
 * @param {Person[]} people
 */
function declaration({ query, reload }, catalog, people) {
  const set = (/** @type {string} */ key, /** @type {string} */ value) => {
    if (value) query.set(key, value);
    else query.delete(key);
    reload();
  };
  const one = (/** @type {string} */ key) => ({
    chosen: query.getAll(key).filter(Boolean).slice(0, 1),
    toggle: (/** @type {string} */ value) => set(key, value === query.get(key) ? "" : value),
  });
  const many = (/** @type {string} */ key) => {
    const chosen = [...new Set(query.getAll(key).flatMap((list) => list.split(",")))].filter(Boolean);
    const toggle = (/** @type {string} */ name) =>
      set(key, (chosen.includes(name) ? chosen.filter((other) => other !== name) : [...chosen, name]).join(","));
    return { chosen, toggle };
  };
  const switches = ["readonly", "search"].map((key) => {
    const isOn = query.getAll(key).some((value) => /^(true|1|yes|)$/i.test(value));
    return chip("checkbox", key, isOn, () => set(key, isOn ? "" : "true"));
  });
  const options = (/** @type {Bundle[]} */ bundles) => bundles.map(({ name }) => ({ value: name, label: name }));
  const callers = [
    ...catalog.callers.map((id) => ({ value: id, label: id })),
    ...people.map(({ id, name }) => ({ value: id, label: name })),
  ];
  const fields = h(
    "div",
    "fields",
    picker({ label: "Caller", none: "Full access", options: callers, unlisted: /^jwt:.+#./, ...one("as") }),
    picker({ label: "Path", none: "Every group", options: options(catalog.groups), ...one("path") }),
    picker({ label: "Skills", none: "No skill", options: options(catalog.skills), ...many("skills") }),
    picker({ label: "Groups", none: "No group", options: options(catalog.groups), ...many("groups") }),
    h("fieldset", "", h("legend", "", "Options"), h("div", "chips", ...switches)),
  );
  return card("Declaration", null, fields);
}

/**
 * @param {View} view
 * @param {string} url
 * @param {URLSearchParams} query
 */
function explanation(view, url, query) {
  const who = query.has("as") && caller(view.caller);
  if (view.refusal) {
    const { title, reasons } = view.refusal;
    return [card("This view", h("span", "state down", title), who, ...reasons.map((why) => h("p", "notice bad", why)))];
  }
  const share = view.tokens / (view.catalog_tokens || 1);
  const figures = h(
    "p",
    "figures",
    figure(number(view.tools.length), `of ${count(view.catalog_tools, "tool")}`),
    figure(number(view.tokens), `of ${count(view.catalog_tokens, "token")}`),
  );
  const saved = share < 1 && view.catalog_tokens > 0 && `${Math.floor(100 * (1 - share))}% fewer tokens`;
  // With no skill declared, the whole library's flags would bury the view.
  const remarks = notices([...(query.has("skills") ? view.flagged.map(advice) : []), ...view.unresolved]);
  const { box, matches } = filter("Filter tools and reasons");
  const found = (/** @type {Explained[]} */ tools) => tools.filter((tool) => matches(tool.name, tool.reason));
  const totals = h("div", "padded", figures, bar(share));
  return [
    card("This view", saved, who, totals, ...remarks, snippet(url, query, view.needs_key)),
    box,
    reasons("Shown", found(view.tools)),
    view.hidden.length > 0 && reasons("Not shown", found(view.hidden)),
  ];
}

/** @param {View["caller"]} caller */
function caller({ id, name, roles, basis }) {
  const held = roles.length ? `Roles: ${roles.join(", ")}.${BASES[basis]}` : "No roles.";
  return h("p", "who muted", basis !== "config" && h("span", "", h("strong", "", name), ` is ${id}. `), held);
}

/**
 * @param {string} title
 * @param {Explained[]} tools
 */
function reasons(title, tools) {
  const list = table(title, tools, [
    ["Tool", "name", (tool) => tool.name],
    ["Why", "prose muted", (tool) => tool.reason],
    ["Tokens", "number", (tool) => number(tool.tokens)],
  ]);
  return card(title, count(tools.length, "tool"), list);
}
