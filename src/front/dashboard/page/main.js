// Shows the page that the address names, and keeps the status fresh.

import { get } from "./api.js";
import { groups, skills, tools } from "./catalog.js";
import { count, fill, h, link, notices, number, refresh } from "./dom.js";
import { overview } from "./overview.js";
import { viewAs } from "./view.js";
import { withheld } from "./withheld.js";

/**
 * @import { Status } from "./api.js"
 * @typedef {{ content: Node[], update?: (status: Status) => void }} Page
 * @typedef {(status: Status, query: URLSearchParams) => Promise<Page>} Open
 */

const POLL_MS = 2000;

/** @type {{ id: string, title: string, open: Open, size?: (status: Status) => number }[]} */
const PAGES = [
  { id: "overview", title: "Overview", open: overview },
  { id: "tools", title: "Tools", open: tools, size: (status) => status.tools },
  { id: "groups", title: "Groups", open: groups, size: (status) => status.groups },
  { id: "skills", title: "Skills", open: skills, size: (status) => status.skills },
  { id: "view", title: "View as", open: viewAs },
  {
    id: "withheld",
    title: "Withheld",
    open: withheld,
    size: (status) => status.upstreams.reduce((sum, upstream) => sum + upstream.withheld, 0),
  },
];

const [nav, main, health, banner] = ["nav", "main", "#health", "#banner"].map(
  (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)),
);
const tabs = PAGES.map((page) => ({ ...page, anchor: link(`#${page.id}`, page.title), badge: h("span", "badge") }));
for (const { anchor, badge } of tabs) anchor.append(badge);
fill(nav, ...tabs.map((tab) => tab.anchor));

/** @type {Promise<Page | null> | null} */
let opening = null;

addEventListener("hashchange", () => {
  opening = null;
  void tick();
});
do {
  if (!document.hidden || !opening) await tick();
} while (await new Promise((resume) => setTimeout(resume, POLL_MS, true)));

async function tick() {
  try {
    const status = await get("status");
    showHealth(status);
    opening ??= open(status);
    const page = await opening;
    if (page) page.update?.(status);
    else opening = null;
  } catch {
    fill(health, h("span", "state down", "The gateway does not answer"));
  }
}

/** @param {Status} status */
async function open(status) {
  const { hash } = location;
  const [id, query] = hash.slice(1).split("?");
  const current = tabs.find((tab) => tab.id === id) ?? tabs[0];
  for (const tab of tabs) tab.anchor.ariaCurrent = tab === current ? "page" : null;
  try {
    const page = await current.open(status, new URLSearchParams(query));
    if (location.hash === hash) fill(main, ...page.content);
    return page;
  } catch (error) {
    fill(main, ...notices([`This page could not be loaded. ${error}`]));
    return null;
  }
}

/** @param {Status} status */
function showHealth(status) {
  refresh(banner, ...status.faults.map((fault) => h("p", "notice bad", fault)));
  for (const { badge, size } of tabs) fill(badge, size?.(status) ? number(size(status)) : null);
  const state = ["down", "starting"].find((state) => status.upstreams.some((one) => one.state === state)) ?? "up";
  const inState = status.upstreams.filter((upstream) => upstream.state === state).length;
  fill(health, h("span", `state ${state}`, `${count(inState, "upstream")} ${state}`));
}
