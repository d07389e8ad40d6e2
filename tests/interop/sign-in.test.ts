// The official clients start with a URL and no token, and sign in by following the gateway's challenge.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import * as v2 from "@modelcontextprotocol/client";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as HttpV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { Account } from "./clients/account.ts";
import { serve, toolcrib } from "./support/gateway.ts";
import { freeAddress } from "./support/http.ts";
import { local, scratch } from "./support/process.ts";
import { CALLBACK, provider, REGISTERED_CLIENT, SCOPE, signIn } from "./support/provider.ts";
import { ERAS, type Era, everythingOverStdio } from "./support/servers.ts";

const PROVIDERS = {
  "that registers clients and honours `resource`": { registers: true, audience: undefined },
  "with OpenID discovery alone, a client registered by hand and its own audience": {
    registers: false,
    audience: "api://toolcrib",
  },
};

const VIEWS = {
  "": ["up__echo", "up__get-sum"],
  "/talk": ["up__echo"],
  "?skills=word-count": ["up__echo"],
  "/talk/?groups=talk,up": ["up__echo"],
};

for (const [kind, options] of Object.entries(PROVIDERS)) {
  test(`signing in with a provider ${kind}`, async (t) => {
    const issuer = await provider(options);
    t.after(issuer.stop);
    const listen = await freeAddress();
    const gateway = await serve({
      server: { listen, state_dir: scratch() },
      upstreams: { up: { ...everythingOverStdio, isolation: "shared" } },
      groups: { talk: { tools: ["up__echo"] } },
      skills: { dirs: [local("fixtures/skills")], map: { "word-count": { groups: ["talk"] } } },
      roles: { talker: { allow: ["up__echo"] }, adder: { allow: ["up__get-sum"] } },
      auth: {
        jwt: {
          issuer: issuer.url,
          audience: options.audience ?? `http://${listen}/mcp`,
          scopes: [SCOPE],
          scope_roles: { [SCOPE]: ["talker"] },
          roles_claim: "groups",
          claim_roles: { Staff: ["adder"] },
        },
      },
    });
    t.after(gateway.stop);

    for (const era of ERAS) {
      for (const [view, tools] of Object.entries(VIEWS)) {
        await t.test(`a ${era} client at /mcp${view}`, async (t) => {
          const client = await signedIn(era, new URL(gateway.url + view), options.registers);
          t.after(() => client.close());
          assert.deepEqual((await client.listTools()).tools.map((tool) => tool.name).sort(), tools);
          const result = await client.callTool({ name: "up__echo", arguments: { message: "hello" } });
          assert.deepEqual(result.content, [{ type: "text", text: "Echo: hello" }]);
        });
      }
    }
  });
}

test("`toolcrib login` gets a refresh token from a provider that wants a prompt for it", async (t) => {
  const issuer = await provider({ registers: true });
  t.after(issuer.stop);
  const listen = await freeAddress();
  const upstream = await serve({
    server: { listen, state_dir: scratch() },
    upstreams: { up: everythingOverStdio },
    auth: { jwt: { issuer: issuer.url, audience: `http://${listen}/mcp`, scopes: [SCOPE] } },
  });
  t.after(upstream.stop);

  const { command, args } = toolcrib("serve", { upstreams: { up: { url: `${upstream.url}?search=true` } } });
  const child = spawn(command, ["login", "up", ...args.slice(1)]);
  t.after(() => child.kill());
  const [closed, notes] = [once(child, "close"), text(child.stderr)];
  const [address] = await once(createInterface({ input: child.stdout }), "line");
  const start = new URL(address);
  await fetch(`${start.searchParams.get("redirect_uri")}?${await signIn(start)}`);
  assert.equal((await closed)[0], 0, await notes);
  assert.doesNotMatch(await notes, /no refresh token/);
});

async function signedIn(era: Era, url: URL, registers: boolean): Promise<ClientV1 | v2.Client> {
  const authProvider = new Account(CALLBACK, signIn, registers ? undefined : { client_id: REGISTERED_CLIENT });
  const info = { name: "interop", version: "1.0.0" };
  if (era === "legacy") {
    const first = new HttpV1(url, { authProvider });
    await assert.rejects(new ClientV1(info).connect(first), /Unauthorized/);
    await first.finishAuth(authProvider.callback.get("code") ?? "");
    const client = new ClientV1(info);
    await client.connect(new HttpV1(url, { authProvider }));
    return client;
  }
  const modern = () => new v2.Client(info, { versionNegotiation: { mode: "auto" } });
  const first = new v2.StreamableHTTPClientTransport(url, { authProvider });
  await assert.rejects(modern().connect(first), /Unauthorized/);
  await first.finishAuth(authProvider.callback);
  const client = modern();
  await client.connect(new v2.StreamableHTTPClientTransport(url, { authProvider }));
  return client;
}
