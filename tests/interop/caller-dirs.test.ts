// The recipes of docs/access.md keep two callers' data apart, and keep it across a restart.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { parse } from "smol-toml";
import { type Arguments, connect, textOf } from "./clients/peer.ts";
import { chromiumPath, site } from "./support/browser.ts";
import { serve } from "./support/gateway.ts";
import { local, node, scratch } from "./support/process.ts";
import { type Era, official } from "./support/servers.ts";

/** The upstream as the docs give it, run from the installed package in place of `npx -y PACKAGE`. */
function recipe(name: string, program: string) {
  const blocks = readFileSync(local("../../docs/access.md"), "utf8").split("```");
  const block = blocks.find((text) => text.startsWith(`toml\n[upstreams.${name}]`));
  assert.ok(block, `the docs have no recipe for ${name}`);
  const { upstreams } = parse(block.slice("toml".length)) as { upstreams: Record<string, { args: string[] }> };
  return { ...upstreams[name], ...node(program, ...upstreams[name].args.slice(2)) };
}

/** A gateway for alice and bob, each of whom calls through a client of another era. */
async function start(t: TestContext, upstream: object, state: string) {
  const key = (name: string) => ({ sha256: createHash("sha256").update(name).digest("hex"), roles: ["all"] });
  const gateway = await serve({
    server: { listen: "127.0.0.1:0", state_dir: join(state, "state") },
    upstreams: { subject: { ...upstream, prefix: "" } },
    auth: { keys: { alice: key("alice"), bob: key("bob") } },
    roles: { all: { allow: ["*"] } },
  });
  t.after(gateway.stop);
  const caller = async (era: Era, key: string) => {
    const peer = await connect(era, { url: gateway.url, key });
    t.after(peer.close);
    return async (tool: string, args?: Arguments) => {
      const result = await peer.call(tool, args);
      assert.ok(!result.isError, textOf(result));
      return textOf(result);
    };
  };
  return { alice: await caller("modern", "alice"), bob: await caller("legacy", "bob"), stop: gateway.stop };
}

const remember = (name: string) => ({ entities: [{ name, entityType: "note", observations: [] }] });
const memory = recipe("memory", official("server-memory"));

test("server-memory gives each caller a graph of its own", async (t) => {
  const state = scratch();
  const first = await start(t, memory, state);
  await first.alice("create_entities", remember("note of alice"));
  await first.bob("create_entities", remember("note of bob"));
  await first.stop();
  const { alice, bob } = await start(t, memory, state);
  assert.deepEqual((await alice("read_graph")).match(/note of \w+/g), ["note of alice"]);
  assert.deepEqual((await bob("read_graph")).match(/note of \w+/g), ["note of bob"]);
});

test("with one file in place of the caller's folder, the graph is shared", async (t) => {
  const state = scratch();
  const { alice, bob } = await start(t, { ...memory, env: { MEMORY_FILE_PATH: join(scratch(), "all.jsonl") } }, state);
  await alice("create_entities", remember("note of alice"));
  assert.match(await bob("read_graph"), /note of alice/);
});

test("a browser keeps each caller's cookies to that caller", async (t) => {
  const page = await site(t);
  const browser = recipe("browser", local("node_modules/@playwright/mcp/cli.js"));
  // Chromium's sandbox does not start as root, which CI may be.
  browser.args = [...browser.args.map((arg) => (arg.includes("CHROMIUM") ? chromiumPath() : arg)), "--no-sandbox"];
  const state = scratch();
  const first = await start(t, browser, state);
  await first.alice("browser_navigate", page("/login/alice"));
  assert.match(await first.bob("browser_navigate", page("/")), /visitor unknown/);
  await first.bob("browser_navigate", page("/login/bob"));
  assert.match(await first.alice("browser_navigate", page("/")), /visitor alice/);
  await Promise.all([first.alice("browser_close"), first.bob("browser_close")]);
  await first.stop();
  const { bob } = await start(t, browser, state);
  assert.match(await bob("browser_navigate", page("/")), /visitor bob/);
});
