// The tools, groups and skills, with what each costs a model.

import { get } from "./api.js";
import { bar, card, count, empty, fill, filter, h, link, notices, number, paged, table } from "./dom.js";

/**
 * @import { Bundle, Catalog, Flag, Tool } from "./api.js"
 * @import { Open } from "./main.js"
 */

const cost = (/** @type {Tool[]} */ tools) => tools.reduce((sum, tool) => sum + tool.tokens, 0);

const size = (/** @type {Tool[]} */ tools) => `${count(tools.length, "tool")} · ${count(cost(tools), "token")}`;

export const advice = (/** @type {Flag} */ { skill, kind, reason, next_step }) =>
  `The skill ${skill} is ${kind}: ${reason}. ${next_step}`;

/** @type {Open} */
export async function tools() {
  const all = (await get("catalog")).tools;
  const [list, total] = [h("div"), h("span")];
  const search = filter("Filter tools", (matches) => {
    const found = all.filter((tool) => matches(tool.name, tool.description));
    fill(total, size(found));
    fill(list, toolTable(found));
  });
  return { content: [search, card("Tools", total, list)] };
}

/** @type {Open} */
export async function groups() {
  return { content: bundles(await get("catalog"), "groups") };
}

/** @type {Open} */
export async function skills() {
  const catalog = await get("catalog");
  const flagged = (/** @type {Flag["kind"]} */ kind) => catalog.skills.filter(({ flag }) => flag?.kind === kind);
  const [doubtful, toolless] = [flagged("doubtful"), flagged("empty")];
  const skills = [...doubtful, ...toolless, ...catalog.skills.filter(({ flag }) => !flag)];
  const tally = `Skills to look at: ${number(doubtful.length)} doubtful, ${number(toolless.length)} empty.`;
  const heading = doubtful.length + toolless.length > 0 ? [`${tally} Open one for the next step.`] : [];
  return { content: [...bundles({ ...catalog, skills }, "skills", heading), ...notices(catalog.problems)] };
}

/**
 * @param {Catalog} catalog
 * @param {"groups" | "skills"} kind
 * @param {string[]} [remarks]
 */
function bundles(catalog, kind, remarks = []) {
  const [list, whole] = [h("div"), cost(catalog.tools)];
  const members = (/** @type {Bundle} */ bundle) => bundle.tools.map((index) => catalog.tools[index]);
  const render = (/** @type {Bundle} */ bundle) => {
    const { name, note, flag, description, unresolved } = bundle;
    const summary = h(
      "summary",
      "",
      h(
        "span",
        "",
        h("strong", "", name),
        note && h("span", "tag", note),
        flag && h("span", "tag flag", flag.kind),
        flag && h("span", "why flag", flag.reason),
        h("span", "about muted", description),
      ),
      h("span", "cost muted", size(members(bundle)), bar(cost(members(bundle)) / (whole || 1))),
      link(`#view?${new URLSearchParams({ [kind]: name })}`, "View"),
    );
    const details = h("details", "", summary);
    const texts = flag ? [advice(flag), ...unresolved] : unresolved;
    const expand = () => details.append(...notices(texts), toolTable(members(bundle)));
    details.addEventListener("toggle", expand, { once: true });
    return details;
  };
  const search = filter(`Filter ${kind} by name, description or tool`, (matches) => {
    const found = catalog[kind].filter((one) =>
      matches(one.name, one.description, one.flag?.kind ?? "", ...members(one).map((tool) => tool.name)),
    );
    const rows = h("div");
    fill(list, rows, paged(rows, found, render), !found.length && empty(`No ${kind}.`));
  });
  const title = kind === "groups" ? "Groups" : "Skills";
  return [search, card(title, `The whole catalog: ${size(catalog.tools)}`, ...notices(remarks), list)];
}

/** @param {Tool[]} tools */
function toolTable(tools) {
  if (!tools.length) return empty("No tools.");
  return table(tools, [
    ["Tool", "name", (tool) => tool.name],
    ["Description", "prose muted", (tool) => tool.description],
    ["Access", "", (tool) => tool.read_only && h("span", "tag", "read-only")],
    ["Tokens", "number", (tool) => number(tool.tokens)],
  ]);
}
