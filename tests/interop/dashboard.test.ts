// The dashboard in a real browser: the demo, and small catalogs that are odd in some way.

import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { connect } from "./clients/peer.ts";
import { banner, open, PHONE, rows, shoot, until, visit } from "./dashboard/browser.ts";
import { editable, sha256, tool, upstream } from "./dashboard/servers.ts";
import { binary, serve } from "./support/gateway.ts";
import { run, scratch, start } from "./support/process.ts";

const MARKUP = `<img src=x onerror="document.title='taken'"><script>document.title='taken'</script>`;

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
  await page.setViewportSize(PHONE);
  await shoot(page, "phone-flags");
  assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"));

  await page.getByRole("searchbox").fill("empty");
  await page.locator("details").getByRole("link").click();
  await page.getByRole("heading", { name: "This view" }).waitFor();
  await page.getByText(/haiku is empty.*--skills haiku --toml/).waitFor();
  assert.deepEqual(faults, []);
});

test("a tool that changed since it was pinned is shown with its diff", async (t) => {
  const tools = [tool("send", "Sends a message.")];
  const gateway = await editable(t, { upstreams: { mail: await upstream(t, { result: { tools } }) } }, async (file) => {
    assert.equal((await run({ command: binary, args: ["pin", "--yes", "--config", file] })).status, 0);
    tools[0].description = `Sends a message. ${MARKUP}`;
  });

  const { page, faults } = await open(t, gateway.admin);
  await page.getByRole("link", { name: "1 withheld" }).click();
  assert.match(await page.locator(".diff .removed").innerText(), /"Sends a message\."/);
  assert.match(await page.locator(".diff .added").innerText(), /<img src=x/);
  await shoot(page, "diff");
  assert.deepEqual(faults, []);
});

test("a refused reload is shown until one succeeds", async (t) => {
  const gateway = await editable(t, { upstreams: { up: await upstream(t, { result: { tools: [] } }) } });
  const { page, faults } = await open(t, gateway.admin);
  gateway.configure({ sever: 1 });
  await banner(page, /not reloaded.*sever/).waitFor();
  await shoot(page, "banner");
  gateway.configure();
  await banner(page, /not reloaded/).waitFor({ state: "detached" });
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
  const { page } = await open(t, gateway.admin, { viewport: PHONE });
  await visit(page, "Tools");
  await shoot(page, "phone-long");
  const last = await rows(page, "Tools").locator("td").last().boundingBox();
  assert.ok(last && last.x + last.width <= 390, JSON.stringify(last));

  await page.goto(`${gateway.admin}/#view?readonly=false&search=1`);
  assert.equal(await page.getByRole("checkbox", { name: "readonly" }).isChecked(), false);
  assert.equal(await page.getByRole("checkbox", { name: "search" }).isChecked(), true);
});
