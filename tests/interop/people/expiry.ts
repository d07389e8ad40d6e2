// Many calls at the moment when a token has expired.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../support/process.ts";
import { answerOf, type Client, linkOf } from "./app.ts";
import { connectAt, type World } from "./world.ts";

const CALLS = 50;

async function callAtOnce(clients: Client[], tool: string, expected: string) {
  const calls = Array.from({ length: CALLS }, (_, number) => answerOf(clients[number % clients.length], tool));
  assert.deepEqual(await Promise.all(calls), Array(CALLS).fill(expected));
}

/** Alice has no account there at the start. A second refresh with one token would end her grant. */
export async function ofUpstreamToken({ alice, notes, notesProvider }: World) {
  const clients = [await alice.modern.connect(), await alice.legacy.connect()];
  const { settings } = notesProvider;
  const usual = settings.tokenSeconds;
  settings.tokenSeconds = 4;
  await connectAt(alice.browser, await linkOf(clients[0], "notes__connect"));
  settings.tokenSeconds = usual;
  const requests = notesProvider.tokenRequests();
  // Both replicas now hold the token that is about to expire.
  for (const client of clients) await answerOf(client, "notes__read");
  const token = notes.tokens.get("alice") ?? "";
  await eventually("the token to expire", async () => !(await notesProvider.findToken(token)));
  assert.equal(notesProvider.tokenRequests(), requests);

  await callAtOnce(clients, "notes__read", "the notes of alice");
  assert.equal(notesProvider.tokenRequests(), requests + 1);
  assert.notEqual(notes.tokens.get("alice"), token);
}

/** Only the tokens from between two restarts are short, so that a slow machine cannot outlast their successors. */
export async function ofGatewayToken({ alice, bob, login, restart }: World) {
  await restart({ token_lifetime: "1s" });
  const cases = [];
  for (const [name, app] of [
    ["alice", alice.modern],
    ["bob", bob.legacy],
  ] as const) {
    cases.push({ name, app, short: (await app.refresh()).body });
  }
  await Promise.all([restart(), sleep(1000)]);

  for (const { name, app, short } of cases) {
    const [issued, allRefused] = [new Set<string>(), Promise.withResolvers<void>()];
    let refusals = 0;
    const client = await app.connect({
      // No refresh goes out until each call has been refused, so all come with the same refresh token.
      async fetch(url, init) {
        const isRefresh = `${url}`.endsWith("/oauth/token");
        if (isRefresh) await allRefused.promise;
        const response = await fetch(url, init);
        if (response.status === 401 && init?.method === "POST" && ++refusals === CALLS) allRefused.resolve();
        if (isRefresh) issued.add(`${response.status} ${await response.clone().text()}`);
        return response;
      },
    });
    app.account.saveTokens({ ...app.account.tokens(), ...short });
    const requests = login.tokenRequests();
    await callAtOnce([client], "forge__read", `${name}/diary`);
    assert.deepEqual([refusals, issued.size, login.tokenRequests() - requests], [CALLS, 1, 1]);
    assert.equal((await app.refresh()).status, 200);
  }
}
