// The dashboard of one gateway with 1,100 tools. The tests share it and run in order, and the last one stops it.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { after, type TestContext, test } from "node:test";
import type { Page } from "playwright-core";
import { banner, card, open, PHONE, pick, rows, shoot, TABS, until, visit } from "./dashboard/browser.ts";
import { editable, sha256, tool, upstream } from "./dashboard/servers.ts";
import { binary } from "./support/gateway.ts";
import { eventually, run, scratch, writeFiles } from "./support/process.ts";

const THINGS = ["issue", "branch", "invoice", "page", "ticket", "build", "event", "order", "host", "photo", "note"];
const LONG = `${"Exports every record with its history. ".repeat(40)}It ends with a`;

const ends: (() => unknown)[] = [];
after(() => Promise.all(ends.map((end) => end())));
const file = { after: (end: () => unknown) => void ends.push(end) };

const lists = THINGS.map((thing) =>
  Array.from({ length: 100 }, (_, n) => {
    const verb = n < 25 ? "get" : "update";
    return tool(`${verb}_${n}`, `${verb} the ${thing} record in region ${n}.`);
  }),
);
lists[0][0].description = `${LONG} zebra.`;
const upstreams = await Promise.all(lists.map((tools) => upstream(file, { result: { tools } })));

const skills = scratch();
for (const thing of THINGS) {
  const frontmatter = { description: `Reviews each ${thing}.`, metadata: { "mcp-tools": `${thing}__get_1` } };
  writeFiles(skills, { [`review-${thing}/SKILL.md`]: `---\n${JSON.stringify(frontmatter)}\n---\n` });
}
const key = (name: string, more = {}) => ({ sha256: sha256(name), roles: ["reader"], ...more });
const regions = Array.from({ length: 100 }, (_, n) => [`region-${n}`, { tools: [`*_${n}`] }]);
const config = {
  upstreams: Object.fromEntries(THINGS.map((thing, n) => [thing, upstreams[n]])),
  groups: { ...Object.fromEntries(regions), brief: { tools: ["issue__get_0"], describe: { issue__get_0: "Gets." } } },
  skills: { dirs: [skills] },
  auth: { keys: { ci: key("ci"), intern: key("intern"), old: key("old", { expires: "2020-01-01" }) } },
  roles: { reader: { allow: ["*__get_*"], deny: ["skill:review-invoice"] } },
  limits: { photos: { daily: 5, tools: ["photo__*"] } },
};
const gateway = await editable(file, config, async (path) => {
  assert.equal((await run({ command: binary, args: ["pin", "--yes", "--config", path] })).status, 0);
  lists[1][99].description = `${LONG} quagga.`;
});

const at = (t: TestContext, hash: string, options = {}) => open(t, `${gateway.admin}/#${hash}`, options);
const textOf = async (page: Page, title: string) => (await card(page, title).innerText()).replace(/\s+/g, " ");
const untilShown = (page: Page, title: string, text: RegExp) =>
  eventually(`${text} in ${title}`, async () => (await textOf(page, title)).match(text));

test("one slow call has its true latency, and a shortened tool its true tokens", async (t) => {
  const slow = gateway.call("ci", "note__get_1", { wait: 3000 });
  const { page, faults } = await at(t, "view?path=issue");
  const tokens = async (title: string) =>
    Number(await rows(page, title).filter({ hasText: "issue__get_0" }).locator("td").last().innerText());
  const whole = await tokens("Shown");
  await pick(page, "Path", "brief");
  await until(page, "Shown", 1);
  const short = await tokens("Shown");
  assert.ok(whole > 400 && short < 25, `${whole} and ${short}`);
  await visit(page, "Groups");
  await page.locator("summary", { hasText: "brief" }).getByText(`1 tool · ${short} tokens`).waitFor();

  await visit(page, "Overview");
  await slow;
  await untilShown(page, "Latency", /3(\.\d)? s ?p50 3(\.\d)? s ?p95/);
  assert.deepEqual(faults, []);
});

test("a tool that failed a thousand times is named later, with its caller, and so is a spent quota", async (t) => {
  const repeat = async (times: number, ...call: Parameters<typeof gateway.call>) => {
    for (let done = 0; done < times; done++) await gateway.call(...call);
  };
  await Promise.all(Array.from({ length: 10 }, () => repeat(100, "ci", "order__get_7", { fail: true })));
  await repeat(8, "intern", "photo__get_1");
  await repeat(2, "ci", "photo__get_1");
  await repeat(60, "intern", "note__get_2");
  const { page, faults } = await at(t, "overview");
  await untilShown(page, "Failing tools", /order__get_7 1,000 1,000 0/);
  assert.doesNotMatch(await textOf(page, "Recent calls"), /order__get_7/);
  await shoot(page, "failing");

  await visit(page, "Activity");
  assert.match(await textOf(page, "By tool"), /Last error order__get_7 1,000 1,000 0 .*photo__get_1 10 0 3 /);
  assert.match(await textOf(page, "By caller"), /key:ci 1,003 1,000 0 3 of 5 .*key:intern 68 0 3 0 of 5 .*"photos"/);
  assert.match(await textOf(page, "By limit"), /photos 3 0 of 5 key:intern .*ago: intern/);
  assert.match(await textOf(page, "Quota left"), /key:intern daily 5 0 of 5 .*key:ci daily 2 3 of 5/);
  await shoot(page, "activity");
  await page.getByRole("radio", { name: "Refusals" }).check();
  await untilShown(page, "By tool", /Last error photo__get_1/);
  await page.getByRole("link", { name: "intern" }).click();
  await untilShown(page, "This view", /275 ?of 1,099 tools/);
  assert.deepEqual(faults, []);
});

test("View as says that a key has expired, and which rule hides a skill", async (t) => {
  const { page, faults } = await at(t, "view");
  await pick(page, "Caller", "old");
  await untilShown(page, "This view", /Expired.*expired at 2020-01/);
  assert.equal(await page.locator("tbody tr").count(), 0);
  await shoot(page, "expired");
  await pick(page, "Caller", "key:ci");
  await pick(page, "Skills", "invoice");
  await untilShown(page, "This view", /role reader denies "skill:review-invoice"/);
  await page.getByRole("button", { name: "Remove review-invoice" }).click();
  await page.getByText("Bearer YOUR_KEY").waitFor();
  assert.deepEqual(faults, []);
});

test("filters find a withheld tool by its shown name, and words late in a description", async (t) => {
  const { page, faults } = await at(t, "tools");
  await page.getByRole("button", { name: "Show more (1,000 left)" }).click();
  await until(page, "Tools", 200);
  const withheld = /branch__update_99.*has changed.*with a quagga\. Groups: branch region-99/;
  for (const [typed, found] of [
    ["ZEBRA", /issue__get_0 Exports.*with a zebra\. Groups: brief issue .*region-0/],
    ["branch__update_99", withheld],
    ["quagga", withheld],
  ] as const) {
    await page.getByRole("searchbox").fill(typed);
    await until(page, "Tools", 1);
    await untilShown(page, "Tools", found);
  }
  await shoot(page, "filter");
  await page.getByRole("link", { name: "withheld", exact: true }).click();
  await untilShown(page, "Withheld", withheld);
  await visit(page, "View as");
  await page.getByRole("searchbox").fill("branch__update_99");
  await untilShown(page, "Not shown", /branch__update_99 withheld/);
  assert.deepEqual(faults, []);
});

test("a view is chosen and copied with a few keys", async (t) => {
  const { page, faults } = await at(t, "withheld", { permissions: ["clipboard-read", "clipboard-write"] });
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await page.getByRole("link", { name: "View as" }).press("Enter");
  await page.getByRole("button", { name: "Copy" }).waitFor();
  await press("Tab", "c", "i", "Enter", "Tab", "Tab", "Tab");
  await page.keyboard.type("region-1");
  await shoot(page, "picker");
  await press("Enter", "Backspace");
  await page.keyboard.type("region-1");
  await press("ArrowDown", "Enter");
  await page.keyboard.type("brief\n");
  await until(page, "Shown", 12);
  assert.deepEqual(await page.locator(".chosen").allTextContents(), ["key:ci", "region-10", "brief"]);
  await press("Tab", "Tab", "Tab", "Enter");
  await page.getByRole("button", { name: "Copied" }).waitFor();
  assert.match(await page.evaluate("navigator.clipboard.readText()"), /\/mcp\?groups=region-10,brief"/);
  await page.reload();
  await until(page, "Shown", 12);
  assert.deepEqual(faults, []);
});

test("on a phone every tab and cell is on the screen, and a refresh keeps the scroll and the focus", async (t) => {
  const { page, faults } = await at(t, "withheld", { viewport: PHONE });
  const offScreen = `[document.documentElement, ...document.querySelectorAll("nav a, td, summary > *, input, button")]
    .filter((one) => one.getBoundingClientRect().right > innerWidth || one.scrollWidth > one.clientWidth + 1 && one.clientWidth)
    .map((one) => one.outerHTML.slice(0, 200))`;
  for (const title of [...TABS.slice(1), TABS[0]]) {
    await visit(page, title);
    await shoot(page, `phone-${title}`);
    assert.deepEqual(await page.evaluate(offScreen), [], title);
  }

  await page.getByRole("link", { name: "1 withheld" }).focus();
  await page.evaluate(`document.querySelectorAll(".scroll").forEach((list) => list.scrollTo(0, 120))`);
  const place = `[document.activeElement.textContent, ...[...document.querySelectorAll(".scroll")].map((list) => list.scrollTop)]`;
  const top = await page.evaluate("scrollY");
  await gateway.call("ci", "host__get_3");
  await untilShown(page, "Recent calls", /host__get_3/);
  assert.deepEqual(await page.evaluate(place), ["1 withheld", 120, 120]);
  assert.ok(top && top === (await page.evaluate("scrollY")), `${top}`);
  assert.deepEqual(faults, []);
});

test("selected text pauses the page, which says so, and then catches up", async (t) => {
  const { page, faults } = await at(t, "overview");
  await rows(page, "Recent calls").locator("td").first().click({ clickCount: 3 });
  await page.getByText(/Paused at \d\d:/).waitFor();
  await gateway.call("ci", "event__get_4");
  for (const _ of ["a poll", "and the next"]) await page.waitForResponse(/api\/status/);
  assert.match(await page.evaluate("String(getSelection())"), /host__get_3/);
  await shoot(page, "paused");
  await page.getByRole("button", { name: "Resume" }).click();
  await untilShown(page, "Recent calls", /event__get_4/);
  assert.equal(await page.getByText("Paused").count(), 0);
  assert.deepEqual(faults, []);
});

test("a damaged lock and a change that needs a restart have banners, and an open page follows the repair", async (t) => {
  const { page, faults } = await at(t, "withheld");
  await untilShown(page, "Withheld", /^Withheld 1 tool /);
  const good = readFileSync(gateway.lock);
  const banners = [banner(page, /Every tool is withheld.*toolcrib\.lock/), banner(page, /need a restart.*log\.level/)];
  writeFileSync(gateway.lock, "damaged");
  gateway.configure({ log: { format: "json", level: "warn" } });
  for (const one of banners) await one.waitFor();
  await untilShown(page, "Withheld", /^Withheld 1,100 tools/);
  await shoot(page, "lock");
  writeFileSync(gateway.lock, good);
  gateway.configure();
  for (const one of banners) await one.waitFor({ state: "detached" });
  await untilShown(page, "Withheld", /^Withheld 1 tool /);
  assert.deepEqual(faults, []);
});

test("once the gateway has stopped, the overview says so, and its figures are dimmed and dated", async (t) => {
  const { page } = await at(t, "overview");
  await page.getByText("11 upstreams up").waitFor();
  await gateway.stop();
  await page.clock.setSystemTime(Date.now() + 60_000);
  await banner(page, /does not answer.*figures below are from \d\d:\d\d:\d\d, 1 min ago/).waitFor();
  await shoot(page, "stopped");
  assert.equal(await page.evaluate(`getComputedStyle(document.querySelector("main")).filter`), "grayscale(1)");
  assert.match(await textOf(page, "Tool calls"), /– ?a second/);
  assert.match(await textOf(page, "Upstreams"), /was up/);
  assert.doesNotMatch(await page.locator("main").innerText(), /\d s ago|\bnow\b/);
});
