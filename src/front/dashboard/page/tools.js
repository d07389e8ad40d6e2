// Every tool, served or withheld, with its groups and what it costs a model.

import { ofCatalog } from "./api.js";
import { address, button, card, h, link } from "./dom.js";
import { count, number } from "./format.js";
import { filter, table } from "./lists.js";
import { remember } from "./screen.js";

/**
 * @import { Tool } from "./api.js"
 * @typedef {Tool & { groups?: string[], withheld?: string }} Listed `withheld` is the reason.
 */

const BRIEF = 300;

export const cost = (/** @type {Tool[]} */ tools) => tools.reduce((sum, tool) => sum + tool.tokens, 0);

export const size = (/** @type {Tool[]} */ tools) => `${count(tools.length, "tool")} · ${count(cost(tools), "token")}`;

/** @type {import("./main.js").Load} */
export async function tools({ status, query }) {
  const [catalog, withheld] = await Promise.all([ofCatalog("catalog", status), ofCatalog("withheld", status)]);
  /** @type {(Listed & { groups: string[], aliases: (string | null)[] })[]} */
  const all = catalog.tools.map((tool) => ({ ...tool, groups: [], aliases: [] }));
  for (const { name, tools, changes } of catalog.groups) {
    for (const tool of tools) all[tool].groups.push(name);
    for (const change of changes) all[change.tool].aliases.push(change.name, change.description);
  }
  for (const { name, shown, description, groups, reason } of withheld) {
    const unserved = { tokens: 0, read_only: false, withheld: reason, aliases: [name, "withheld"] };
    all.push({ name: shown, description: description ?? "", groups, ...unserved });
  }
  return () => {
    const { box, matches, isSet } = filter("Filter tools by name, description or group", query.get("filter"));
    const found = all.filter((tool) => matches(tool.name, tool.description, ...tool.groups, ...tool.aliases));
    const served = found.filter((tool) => !tool.withheld);
    const unserved = found.length > served.length ? ` · ${number(found.length - served.length)} withheld` : "";
    return [box, card("Tools", size(served) + unserved, toolTable("tools", found, isSet))];
  };
}

/**
 * @param {string} key
 * @param {Listed[]} tools
 * @param {boolean} [isWhole] Whether long descriptions are shown whole at once, since a filter may have matched their end.
 */
export function toolTable(key, tools, isWhole = false) {
  const about = (/** @type {Listed} */ { name, description, groups = [], withheld }) =>
    h(
      "div",
      "",
      withheld ? h("p", "notice", `Withheld: ${withheld}`) : null,
      isWhole ? description : shortened(`${key} ${name}`, description),
      groups.length > 0 && groupTags(groups),
    );
  const access = (/** @type {Listed} */ { name, withheld, read_only }) =>
    withheld
      ? link(address("withheld", { filter: name }), h("span", "tag flag", "withheld"))
      : read_only && h("span", "tag", "read-only");
  return table(
    key,
    tools,
    [
      ["Tool", "name", (tool) => tool.name],
      ["Description", "prose muted", about],
      ["Access", "", access],
      ["Tokens", "number", (tool) => !tool.withheld && number(tool.tokens)],
    ],
    { id: (tool) => tool.name },
  );
}

/** @param {string[]} groups */
export const groupTags = (groups) => h("div", "tags", "Groups:", ...groups.map((group) => h("span", "tag", group)));

/**
 * The start of a long text, with a button for the rest.
 * @param {string} key
 * @param {string} text
 */
export function shortened(key, text) {
  const [isWhole, setWhole] = remember(`whole ${key}`, false);
  if (text.length <= BRIEF) return text;
  const start = text.slice(0, BRIEF).replace(/[\ud800-\udbff]$/, "");
  const toggle = button("plain", isWhole ? "Show less" : "Show all", () => setWhole(!isWhole));
  return h("span", "", isWhole ? `${text} ` : `${start}… `, toggle);
}
