// What works: signing in, connecting accounts with each kind of client, and disconnecting.

import assert from "node:assert/strict";
import * as v2 from "@modelcontextprotocol/client";
import * as v1 from "@modelcontextprotocol/sdk/types.js";
import { connect } from "../clients/peer.ts";
import { eventually } from "../support/process.ts";
import { ERAS } from "../support/servers.ts";
import { answerOf, call, linkOf, toolsOf } from "./app.ts";
import { wikiKey } from "./upstreams.ts";
import { assertConnected, connectAt, GATEWAY_KEY, type World } from "./world.ts";

export async function signIn({ alice, bob, gateway }: World) {
  for (const app of [alice.modern, bob.legacy, alice.legacy, bob.modern]) {
    await app.getCode();
    assert.equal(app.account.callback.get("iss"), gateway.url);
    await app.redeemCode();
    assert.deepEqual(await toolsOf(await app.connect()), ["forge__connect", "notes__connect", "wiki__connect"]);
  }
}

export async function byElicitation({ alice }: World) {
  const client = await alice.modern.connect({ opensLinks: true });
  assert.ok(client instanceof v2.Client);
  const visits: Promise<void>[] = [];
  // It accepts as soon as the browser opens, so the gateway must hold the retry.
  client.setRequestHandler("elicitation/create", ({ params }) => {
    assert.ok(params.mode === "url");
    visits.push(connectAt(alice.browser, params.url));
    return { action: "accept" };
  });
  assert.equal(await answerOf(client, "notes__read"), "the notes of alice");
  assert.equal((await Promise.all(visits)).length, 1);
}

export async function byErrorCode({ bob }: World) {
  const client = await bob.legacy.connect({ opensLinks: true });
  const completed: unknown[] = [];
  client.fallbackNotificationHandler = async ({ method, params }) => {
    if (method === "notifications/elicitation/complete") completed.push(params?.elicitationId);
  };
  const error = await call(client, "notes__connect").catch((error) => error);
  assert.ok(error instanceof v1.UrlElicitationRequiredError, JSON.stringify(error));
  assert.equal(error.code, -32042);
  const [{ url, elicitationId }] = error.elicitations;
  assert.deepEqual(completed, []);
  await connectAt(bob.browser, url);
  await eventually("the notice", () => completed.length > 0);
  assert.deepEqual(completed, [elicitationId]);
  assert.match(await answerOf(client, "notes__connect"), /is connected/);
  assert.equal(await answerOf(client, "notes__read"), "the notes of bob");
}

export async function byToolError({ alice, bob }: World) {
  for (const [{ name, browser }, app] of [
    [alice, alice.legacy],
    [bob, bob.modern],
  ] as const) {
    const client = await app.connect();
    await connectAt(browser, await linkOf(client, "forge__connect"));
    assert.equal(await answerOf(client, "forge__read"), `${name}/diary`);
  }
}

export async function byPersonalKey({ alice, bob }: World) {
  for (const { name, browser, modern } of [alice, bob]) {
    const client = await modern.connect();
    await browser.open(await linkOf(client, "wiki__connect"));
    await browser.paste(wikiKey(name));
    await assertConnected(browser);
    assert.ok(!(await browser.page.content()).includes(wikiKey(name)));
    assert.equal(await answerOf(client, "wiki__read"), `the pages of ${name}`);
  }
}

export async function asKeyHolder({ gateway, visitor }: World) {
  const { client, close } = await connect("modern", { url: `${gateway.url}/mcp`, key: GATEWAY_KEY });
  assert.ok(client instanceof v2.Client);
  const browser = await visitor("bob");
  client.setRequestHandler("elicitation/create", async ({ params }) => {
    assert.ok(params.mode === "url");
    await browser.open(params.url);
    await browser.paste("not the key");
    assert.equal(browser.status, 403);
    await browser.paste(GATEWAY_KEY);
    await connectAt(browser, browser.page.url());
    return { action: "accept" };
  });
  assert.equal(await answerOf(client, "notes__read").finally(close), "the notes of bob");
}

/** Everything is asked twice running, which takes it to both replicas. */
export async function ownData({ alice, bob, notesProvider }: World) {
  for (const [person, other] of [
    [alice, bob],
    [bob, alice],
  ]) {
    const own = {
      forge__read: `${person.name}/diary`,
      [`notes__only_for_${person.name}`]: `hello, ${person.name}`,
      notes__read: `the notes of ${person.name}`,
      wiki__read: `the pages of ${person.name}`,
    };
    for (const era of ERAS) {
      const client = await person[era].connect();
      const twice = async (check: () => Promise<void>) => check().then(check);
      await twice(async () => assert.deepEqual(await toolsOf(client), Object.keys(own)));
      for (const [tool, text] of Object.entries(own))
        await twice(async () => assert.equal(await answerOf(client, tool), text));
      const refusal = async (tool: string) =>
        JSON.stringify(await call(client, tool).catch(String))
          .replaceAll(tool, "")
          .replace(/trace id [0-9a-f]{32}/, "trace id");
      const [theirs, absent] = [`notes__only_for_${other.name}`, "notes__only_for_nobody"];
      assert.equal(await refusal(theirs), await refusal(absent));
    }
  }
  assert.equal(notesProvider.registered.length, 1);
}

export async function disconnect({ alice, bob, gateway, notes, notesProvider }: World) {
  const client = await alice.modern.connect();
  await answerOf(client, "notes__read");
  const token = notes.tokens.get("alice") ?? "";
  assert.ok(await notesProvider.findToken(token));
  await alice.browser.open(`${gateway.url}/connections`);
  await alice.browser.press(/Disconnect.*notes/);
  assert.equal(await notesProvider.findToken(token), undefined);
  await linkOf(client, "notes__read");
  await linkOf(client, "notes__read");
  assert.equal(await answerOf(client, "forge__read"), "alice/diary");
  assert.equal(await answerOf(await bob.modern.connect(), "notes__read"), "the notes of bob");
}
