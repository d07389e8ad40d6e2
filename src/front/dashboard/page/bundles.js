// The groups and the skills, with what each costs a model.

import { ofCatalog } from "./api.js";
import { address, bar, card, empty, h, keyed, link, notices } from "./dom.js";
import { number } from "./format.js";
import { filter, paged } from "./lists.js";
import { remember } from "./screen.js";
import { cost, size, toolTable } from "./tools.js";

/**
 * @import { Bundle, Catalog, Flag, Tool } from "./api.js"
 * @import { Draw, Load } from "./main.js"
 */

export const advice = (/** @type {Flag} */ { skill, kind, reason, next_step }) =>
  `The skill ${skill} is ${kind}: ${reason}. ${next_step}`;

/** @type {Load} */
export async function groups({ status }) {
  return bundles(await ofCatalog("catalog", status), "groups");
}

/** @type {Load} */
export async function skills({ status }) {
  const catalog = await ofCatalog("catalog", status);
  const flagged = (/** @type {Flag["kind"]} */ kind) => catalog.skills.filter(({ flag }) => flag?.kind === kind);
  const [doubtful, toolless] = [flagged("doubtful"), flagged("empty")];
  const skills = [...doubtful, ...toolless, ...catalog.skills.filter(({ flag }) => !flag)];
  const tally = `Skills to look at: ${number(doubtful.length)} doubtful, ${number(toolless.length)} empty.`;
  const heading = doubtful.length + toolless.length > 0 ? [`${tally} Open one for the next step.`] : [];
  const draw = bundles({ ...catalog, skills }, "skills", heading);
  return (lag) => [...draw(lag), ...notices(catalog.problems)];
}

/**
 * @param {Catalog} catalog
 * @param {"groups" | "skills"} kind
 * @param {string[]} [remarks]
 * @returns {Draw}
 */
function bundles(catalog, kind, remarks = []) {
  const all = catalog[kind].map((bundle) => ({ bundle, tools: members(catalog, bundle) }));
  const [title, whole] = [kind === "groups" ? "Groups" : "Skills", cost(catalog.tools)];
  return () => {
    const { box, matches } = filter(`Filter ${kind} by name, description or tool`);
    const found = all.filter(({ bundle: { name, description, flag }, tools }) =>
      matches(name, description, flag?.kind, ...tools.map((tool) => tool.name)),
    );
    const [shown, more] = paged(kind, found);
    const rows = shown.map(({ bundle, tools }) => entry(kind, bundle, tools, whole));
    const list = h("div", "", ...rows, more, !found.length && empty(`No ${kind}.`));
    return [box, card(title, `The whole catalog: ${size(catalog.tools)}`, ...notices(remarks), list)];
  };
}

/**
 * Its tools, as it renames and describes them.
 * @param {Catalog} catalog
 * @param {Bundle} bundle
 * @returns {Tool[]}
 */
function members(catalog, { tools, changes }) {
  const changed = new Map(changes.map((change) => [change.tool, change]));
  return tools.map((index) => {
    const [tool, change] = [catalog.tools[index], changed.get(index)];
    if (!change) return tool;
    const { name, description, tokens } = change;
    return { ...tool, name: name ?? tool.name, description: description ?? tool.description, tokens };
  });
}

/**
 * @param {"groups" | "skills"} kind
 * @param {Bundle} bundle
 * @param {Tool[]} tools
 * @param {number} whole The tokens of the whole catalog.
 */
function entry(kind, { name, note, flag, description, unresolved }, tools, whole) {
  const [isOpen, setOpen] = remember(`open ${name}`, false);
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
    h("span", "cost muted", size(tools), bar(cost(tools) / (whole || 1))),
    link(address("view", { [kind]: name }), "View"),
  );
  const content = isOpen ? [...notices(flag ? [advice(flag), ...unresolved] : unresolved), toolTable(name, tools)] : [];
  // A new element that is open fires this too, which must not draw the page again.
  const ontoggle = (/** @type {Event} */ { target }) =>
    /** @type {HTMLDetailsElement} */ (target).open !== isOpen && setOpen(!isOpen);
  return keyed(name, Object.assign(h("details", "", summary, ...content), { open: isOpen, ontoggle }));
}
