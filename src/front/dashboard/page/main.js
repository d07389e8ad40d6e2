// Shows the page that the address names, and keeps it fresh.

import { activity } from "./activity.js";
import { get, RefusedError } from "./api.js";
import { showHealth, showOutage, showPause } from "./banners.js";
import { groups, skills } from "./bundles.js";
import { h, link } from "./dom.js";
import { number } from "./format.js";
import { overview } from "./overview.js";
import { patch } from "./patch.js";
import { clear, hasSelection, main, redraw, show } from "./screen.js";
import { tools } from "./tools.js";
import { viewAs } from "./view.js";
import { withheld } from "./withheld.js";

/**
 * @import { Status } from "./api.js"
 * @import { Child } from "./dom.js"
 *
 * @typedef {object} Visit
 * @property {Status} status
 * @property {URLSearchParams} query That of the page's address.
 * @property {() => void} reload Loads the page again, after a change to `query`.
 *
 * @typedef {(lag: number) => Child[]} Draw `lag` is the age of the figures while the gateway cannot be read, and else 0.
 * @typedef {(visit: Visit) => Promise<Draw>} Load
 *
 * @typedef {object} Page
 * @property {string} id
 * @property {string} title
 * @property {Load} load
 * @property {number} [keepsMs] For how long what it loads stays good, unless the catalog changes.
 * @property {(status: Status) => number} [size]
 */

const POLL_MS = 2000;
/** Each refusal is counted and audited. */
const REFUSED_POLL_MS = 60_000;

/** @type {Page[]} */
const PAGES = [
  { id: "overview", title: "Overview", load: overview, keepsMs: 0 },
  { id: "activity", title: "Activity", load: activity, keepsMs: 0 },
  { id: "tools", title: "Tools", load: tools, size: (status) => status.tools },
  { id: "groups", title: "Groups", load: groups, size: (status) => status.groups },
  { id: "skills", title: "Skills", load: skills, size: (status) => status.skills },
  // A key may expire, and a person may connect an account.
  { id: "view", title: "View as", load: viewAs, keepsMs: 10_000 },
  {
    id: "withheld",
    title: "Withheld",
    load: withheld,
    size: (status) => status.upstreams.reduce((sum, upstream) => sum + upstream.withheld, 0),
  },
];

const nav = /** @type {HTMLElement} */ (document.querySelector("nav"));

let { page, query } = addressed();
/** @type {Status | undefined} */
let status;
/** @type {{ at: number, serial: number } | undefined} */
let loaded;
/** When the page was last known to be up to date. @type {number | undefined} */
let freshAt;
/** Why the last refresh failed, if it did. @type {unknown} */
let outage;
/** Only the latest refresh may show what it has read. */
let latest = 0;

addEventListener("hashchange", () => {
  ({ page, query } = addressed());
  [loaded, freshAt] = [undefined, undefined];
  clear();
  showTabs();
  // The keyboard goes on from the page, and not from the next tab.
  main.focus({ preventScroll: true });
  void refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.addEventListener("selectionchange", () => showPause(hasSelection() ? (freshAt ?? null) : null));

showTabs();
for (;;) {
  if (!document.hidden || !loaded) await refresh();
  await new Promise((resume) => setTimeout(resume, outage instanceof RefusedError ? REFUSED_POLL_MS : POLL_MS));
}

function addressed() {
  const [id, ...rest] = location.hash.slice(1).split("?");
  return { page: PAGES.find((page) => page.id === id) ?? PAGES[0], query: new URLSearchParams(rest.join("?")) };
}

async function refresh() {
  const turn = ++latest;
  try {
    status = await get("status");
    const { serial } = status;
    // New figures would replace the text that is being copied.
    const isPaused = () => loaded !== undefined && hasSelection();
    const isDue = loaded?.serial !== serial || Date.now() - loaded.at >= (page.keepsMs ?? Infinity);
    const draw = isDue && !isPaused() && (await page.load({ status, query, reload }));
    if (turn !== latest) return;
    if (!isPaused()) {
      freshAt = Date.now();
      if (draw) show(() => draw(outage && freshAt ? (Date.now() - freshAt) / 1000 : 0));
      if (draw) loaded = { at: freshAt, serial };
    }
    if (outage) redraw();
    outage = undefined;
    showHealth(status);
    showTabs();
  } catch (error) {
    if (turn !== latest) return;
    outage = error;
    showOutage(error, freshAt);
    redraw();
  }
}

function reload() {
  history.replaceState(null, "", `#${page.id}?${query}`);
  loaded = undefined;
  redraw();
  void refresh();
}

function showTabs() {
  const tabs = PAGES.map((tab) => {
    const [anchor, size] = [link(`#${tab.id}`, tab.title), status && tab.size?.(status)];
    if (size) anchor.append(h("span", "badge", number(size)));
    return Object.assign(anchor, { ariaCurrent: tab === page ? "page" : null });
  });
  patch(nav, ...tabs);
}
