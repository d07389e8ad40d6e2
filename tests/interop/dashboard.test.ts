// The dashboard in a real browser. `SCREENSHOTS=DIR` also saves each page, in light and in dark.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { after, type TestContext, test } from "node:test";
import type { BrowserContextOptions, Page } from "playwright-core";
import { stringify } from "smol-toml";
import { connect } from "./clients/peer.ts";
import { launch } from "./support/browser.ts";
import { binary, serve, toolcrib } from "./support/gateway.ts";
import { eventually, run, scratch, start } from "./support/process.ts";

const MARKUP = `<img src=x onerror="document.title='taken'"><script>document.title='taken'</script>`;

const browser = await launch();
after(() => browser.close());

const sha256 = (key: string) => createHash("sha256").update(key).digest("hex");
const tool = (name: string, description: string) => ({ name, description, inputSchema: { type: "object" } });
const rows = (page: Page, title: string) =>
  page.locator(".card", { has: page.getByRole("heading", { name: title, exact: true }) }).locator("tbody tr");
const until = (page: Page, title: string, count: number) =>
  eventually(`${count} rows in ${title}`, async () => (await rows(page, title).count()) === count);

test("the demo's dashboard shows its calls, and gives a snippet that works", async (t) => {
  const demo = await start({ command: binary, args: ["demo", "--listen", "127.0.0.1:0"] }, /The dashboard is at/);
  t.after(demo.stop);
  const { page, faults } = await open(t, demo.line.split(" ").at(-1) ?? "", {
    permissions: ["clipboard-read", "clipboard-write"],
  });
  await page.getByText("4 upstreams up").waitFor();
  await page.getByText("No calls yet").waitFor();

  await visit(page, "Groups");
  await page.getByText("numbers", { exact: true }).click();
  await page.getByRole("cell", { name: "math__evaluate", exact: true }).waitFor();
  await shoot(page, "groups");
  await visit(page, "Skills");
  await page.locator("details", { hasText: "analyze-numbers" }).getByRole("link").click();
  await page.getByRole("button", { name: "Copy" }).click();
  await page.getByRole("button", { name: "Copied" }).waitFor();
  await shoot(page, "view");
  const { url } = JSON.parse(await page.evaluate("navigator.clipboard.readText()")).mcpServers.toolcrib;
  assert.match(url, /\/mcp\?skills=analyze-numbers$/);

  const peer = await connect("modern", { url });
  t.after(peer.close);
  const names = (await peer.client.listTools()).tools.map(({ name }) => name);
  assert.deepEqual(await rows(page, "Shown").locator("td.name").allTextContents(), names);

  await visit(page, "Overview");
  await peer.call("math__evaluate", { expression: "6 * 7" });
  await until(page, "Recent calls", 1);
  assert.match(await rows(page, "Recent calls").innerText(), /math__evaluate\s+anonymous\s+ok/);
  await page.locator("path.line.p95").waitFor({ state: "attached" });
  assert.deepEqual(faults, []);

  await demo.stop();
  await page.getByText("The gateway does not answer").waitFor();
});

test("markup from upstreams and skills stays text on every page", async (t) => {
  const skills = scratch();
  mkdirSync(join(skills, "odd"));
  const frontmatter = { name: "odd", description: MARKUP, "allowed-tools": "mcp__odd__plain mcp__odd__gone" };
  writeFileSync(join(skills, "odd", "SKILL.md"), `---\n${JSON.stringify(frontmatter)}\n---\n`);
  const tools = [
    tool("plain", MARKUP),
    tool("wide", "W".repeat(5000)),
    { name: `${MARKUP}\u202e\ufe0f\u3164`, inputSchema: MARKUP },
  ];
  const gateway = await serve({
    upstreams: {
      odd: await upstream(t, { result: { tools } }),
      sick: await upstream(t, { error: { code: 1, message: MARKUP } }),
    },
    skills: { dirs: [skills] },
  });
  t.after(gateway.stop);
  const { page, faults } = await open(t, gateway.admin);
  await page.getByText("1 upstream down").waitFor();

  for (const title of ["Overview", "Tools", "Groups", "Skills", "View as", "Withheld"]) {
    await visit(page, title);
    for (const summary of await page.locator("summary strong").all()) await summary.click();
    await page.getByText(MARKUP).first().waitFor();
    assert.equal(await page.locator("main img, main script").count(), 0, title);
    assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), title);
    await shoot(page, `markup-${title}`);
  }
  await page.getByText("‹U+202E›‹U+FE0F›‹U+3164›").waitFor();
  await page.goto(`${gateway.admin}/#view?groups=${encodeURIComponent("<b>x</b>")}`);
  await page.locator(".notice", { hasText: "<b>x</b>" }).waitFor();
  assert.equal(await page.title(), "toolcrib");
  assert.deepEqual(
    faults.filter((fault) => !fault.includes("status of 400")),
    [],
  );
});

test("empty and doubtful skills come first, each with its reason and the next step", async (t) => {
  const skills = scratch();
  const needs = { archive: "mail__send", haiku: "", limerick: "", reply: "mail__send mail__vanished" };
  for (const [name, tools] of Object.entries(needs)) {
    const frontmatter = tools
      ? { description: "Handles the day's mail.", metadata: { "mcp-tools": tools } }
      : { description: "Composes verse." };
    mkdirSync(join(skills, name));
    writeFileSync(join(skills, name, "SKILL.md"), `---\n${JSON.stringify(frontmatter)}\n---\n`);
  }
  const gateway = await serve({
    upstreams: { mail: await upstream(t, { result: { tools: [tool("send", "Sends a message.")] } }) },
    skills: { dirs: [skills], map: { limerick: { tools: [] } } },
  });
  t.after(gateway.stop);
  const { page, faults } = await open(t, gateway.admin);
  await visit(page, "Skills");
  await page.getByText("1 doubtful, 1 empty").waitFor();
  assert.deepEqual(await page.locator("summary strong").allTextContents(), ["reply", "haiku", "archive", "limerick"]);
  assert.deepEqual(await page.locator("summary .tag").allTextContents(), ["doubtful", "empty"]);
  await page.getByText("reply", { exact: true }).click();
  await page.getByText("toolcrib tools --skills reply --toml").waitFor();
  await page.getByText("mail__vanished").waitFor();
  await shoot(page, "flags");
  await page.setViewportSize({ width: 390, height: 800 });
  await shoot(page, "phone-flags");
  assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"));

  await page.getByRole("searchbox").fill("empty");
  await page.locator("details").getByRole("link").click();
  await page.getByRole("heading", { name: "This view" }).waitFor();
  await page.getByText(/haiku is empty.*--skills haiku --toml/).waitFor();
  assert.deepEqual(faults, []);
});

test("a tool that changed since it was pinned is shown with its diff", async (t) => {
  const [folder, listen] = [scratch(), "127.0.0.1:0"];
  const tools = [tool("send", "Sends a message.")];
  const upstreams = { mail: await upstream(t, { result: { tools } }) };
  const file = join(folder, "config.toml");
  const settings = { server: { listen, state_dir: "state" }, admin: { listen }, log: { format: "json" } };
  writeFileSync(file, stringify({ ...settings, upstreams }));
  assert.equal((await run({ command: binary, args: ["pin", "--yes", "--config", file] })).status, 0);
  tools[0].description = `Sends a message. ${MARKUP}`;
  const gateway = await start({ command: binary, args: ["serve", "--config", file] }, /"message":"listening"/);
  t.after(gateway.stop);

  const { page, faults } = await open(t, JSON.parse(gateway.line).admin);
  await page.getByRole("link", { name: "1 withheld" }).click();
  assert.match(await page.locator(".diff .removed").innerText(), /"Sends a message\."/);
  assert.match(await page.locator(".diff .added").innerText(), /<img src=x/);
  await shoot(page, "diff");
  assert.deepEqual(faults, []);
});

test("a refused reload is shown until one succeeds", async (t) => {
  const command = toolcrib("serve", { upstreams: { up: await upstream(t, { result: { tools: [] } }) } });
  const gateway = await start(command, /"message":"listening"/);
  t.after(gateway.stop);
  const { page, faults } = await open(t, JSON.parse(gateway.line).admin);
  const file = command.args.at(-1) ?? "";
  const good = readFileSync(file, "utf8");
  writeFileSync(file, `sever = 1\n${good}`);
  const banner = page.getByText(/not reloaded.*sever/);
  await banner.waitFor();
  await shoot(page, "banner");
  writeFileSync(file, good);
  await banner.waitFor({ state: "detached" });
  assert.deepEqual(faults, []);
});

test("a restriction that matches nothing is shown, as text", async (t) => {
  const up = await upstream(t, { result: { tools: [tool("delete_db", "Deletes a database.")] } });
  const roles = { reader: { allow: ["*"], deny: ["up__delte_db", "<b>gone</b>"] } };
  const auth = { keys: { reader: { sha256: sha256("key-of-reader"), roles: ["reader"] } } };
  const gateway = await serve({ upstreams: { up }, roles, auth });
  t.after(gateway.stop);
  const { page, faults } = await open(t, gateway.admin);
  await page.locator(".notice.bad", { hasText: /up__delte_db.*up__delete_db/ }).waitFor();
  await page.getByText("<b>gone</b>").waitFor();
  await shoot(page, "restrictions");
  assert.deepEqual(faults, []);
});

test("on a phone a long name leaves room for the other columns, and options follow the address", async (t) => {
  const tools = [{ ...tool("w".repeat(44), "Reads a record."), annotations: { readOnlyHint: true } }];
  const gateway = await serve({ upstreams: { up: await upstream(t, { result: { tools } }) } });
  t.after(gateway.stop);
  const { page } = await open(t, gateway.admin, { viewport: { width: 390, height: 800 } });
  await visit(page, "Tools");
  await shoot(page, "phone-long");
  const last = await rows(page, "Tools").locator("td").last().boundingBox();
  assert.ok(last && last.x + last.width <= 390, JSON.stringify(last));

  await page.goto(`${gateway.admin}/#view?readonly=false&search=1`);
  assert.equal(await page.getByRole("checkbox", { name: "readonly" }).isChecked(), false);
  assert.equal(await page.getByRole("checkbox", { name: "search" }).isChecked(), true);
});

test("a thousand tools can be paged, filtered and viewed as a key, behind the admin key", async (t) => {
  const things = ["issue", "branch", "invoice", "page", "ticket", "build", "event", "order", "host", "photo"];
  const tools = Array.from({ length: 1000 }, (_, n) => {
    const [verb, thing] = [n < 250 ? "get" : "update", things[n % 10]];
    return tool(`${verb}_${thing}_${n}`, `${verb} the ${thing} record in region ${n}.`);
  });
  const gateway = await serve({
    admin: { listen: "0.0.0.0:0", sha256: sha256("admin key") },
    upstreams: { big: await upstream(t, { result: { tools } }) },
    auth: { keys: { ci: { sha256: sha256("ci key"), roles: ["reader"] } } },
    roles: { reader: { allow: ["big__get_*"] } },
  });
  t.after(gateway.stop);
  const { page, faults } = await open(t, gateway.admin.replace("0.0.0.0", "127.0.0.1"), {
    httpCredentials: { username: "me", password: "admin key" },
  });

  await visit(page, "Tools");
  await until(page, "Tools", 100);
  await page.getByRole("button", { name: "Show more (900 left)" }).click();
  await until(page, "Tools", 200);
  await page.getByRole("searchbox").fill("PHOTO 999");
  await until(page, "Tools", 1);

  await visit(page, "View as");
  await page.getByRole("combobox", { name: "Caller" }).selectOption("key:ci");
  await page.getByText("750 tools", { exact: true }).waitFor();
  await page.reload();
  await page.getByText("Bearer YOUR_KEY").waitFor();
  await shoot(page, "thousand");
  await page.getByRole("searchbox").fill("get_invoice_242");
  await until(page, "Shown", 1);
  assert.match(await rows(page, "Shown").innerText(), /reader/);

  await page.setViewportSize({ width: 390, height: 800 });
  for (const title of ["Overview", "Groups", "View as"]) {
    await visit(page, title);
    await shoot(page, `phone-${title}`);
    assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), title);
  }
  assert.deepEqual(faults, []);
});

/** `faults` collects script errors, breaches of the content security policy, and requests to other sites. */
async function open(t: TestContext, url: string, options: BrowserContextOptions = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
  t.after(() => page.close());
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  await page.goto(url);
  return { page, faults };
}

async function visit(page: Page, title: string) {
  await page.getByRole("navigation").getByRole("link", { name: title }).click();
  const heading = { Overview: "Upstreams", "View as": "This view" }[title] ?? title;
  await page.getByRole("heading", { name: heading, exact: true }).waitFor();
}

async function shoot(page: Page, name: string) {
  const folder = process.env.SCREENSHOTS;
  if (!folder) return;
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`) });
  }
}

/** A legacy server that answers `tools/list` with `reply`, however wrong that is. */
async function upstream(t: TestContext, reply: object) {
  const protocol = "2025-11-25";
  const hello = { protocolVersion: protocol, capabilities: { tools: {} }, serverInfo: { name: "raw", version: "1" } };
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method } = (await json(request)) as { id?: number; method: string };
    if (id === undefined) return response.writeHead(202).end();
    const body = { jsonrpc: "2.0", id, ...(method === "initialize" ? { result: hello } : reply) };
    return response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`, protocol };
}
