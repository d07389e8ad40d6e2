// Tools that an upstream lists and no caller is shown, with the reason and what changed.

import { ofCatalog } from "./api.js";
import { card, empty, h, keyed } from "./dom.js";
import { count } from "./format.js";
import { filter, paged } from "./lists.js";
import { groupTags, shortened } from "./tools.js";

/** @type {Record<string, string>} */
const TONES = { "+": "added", "-": "removed" };

/** @type {import("./main.js").Load} */
export async function withheld({ status, query }) {
  const all = await ofCatalog("withheld", status);
  return () => {
    const { box, matches, isSet } = filter("Filter withheld tools", query.get("filter"));
    const found = all.filter((tool) =>
      matches(tool.upstream, tool.name, tool.shown, tool.reason, tool.description, ...tool.groups),
    );
    const [shown, more] = paged("withheld", found);
    const list = h("div", "", ...shown.map((tool) => entry(tool, isSet)), more);
    return [box, card("Withheld", count(found.length, "tool"), found.length ? list : empty("No withheld tools."))];
  };
}

/**
 * @param {import("./api.js").Withheld} tool
 * @param {boolean} isWhole
 */
function entry({ upstream, name, shown, description, groups, reason, diff }, isWhole) {
  const line = (/** @type {string} */ text) => h("span", TONES[text[0]], text);
  const content = h(
    "div",
    "entry",
    h("div", "", h("code", "", shown), h("span", "why", `${upstream} calls it ${name}`)),
    h("p", "notice", reason),
    description && h("p", "muted", isWhole ? description : shortened(shown, description)),
    groupTags(groups),
    diff && h("pre", "diff", ...diff.split("\n").map(line)),
  );
  return keyed(shown, content);
}
