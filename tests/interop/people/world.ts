// Two people, their browsers and applications, and a gateway with three upstreams that each want an account.

import assert from "node:assert/strict";
import { hash } from "node:crypto";
import type { TestContext } from "node:test";
import type { Browser } from "playwright-core";
import { listen } from "../support/http.ts";
import type { Era } from "../support/servers.ts";
import { App } from "./app.ts";
import { deployment } from "./deployment.ts";
import { type Name, openId, type Provider } from "./providers.ts";
import * as servers from "./upstreams.ts";
import { Visitor } from "./visitor.ts";

export const GATEWAY_KEY = "the-gateway-key-of-a-script-0123456789";

export type World = Awaited<ReturnType<typeof world>>;

export async function world(t: TestContext, browser: Browser, gitea: Provider, login: Provider, replicas: 1 | 2) {
  const apps: App[] = [];
  const closeClients = () => Promise.all(apps.map((app) => app.closeClients()));
  t.after(closeClients);
  const gateway = await deployment(t, replicas);
  const notesProvider = await openId({ registers: true });
  const [notes, forge, wiki] = [await servers.notes(notesProvider), await servers.forge(gitea), await servers.wiki()];
  /** Where the applications take their codes. It also shows the HTML in `?page=`, as another site might. */
  const elsewhere = await listen((request, response) => {
    response
      .setHeader("Content-Type", "text/html")
      .end(new URL(request.url ?? "", elsewhere.url).searchParams.get("page"));
  });
  for (const service of [notesProvider, notes, forge, wiki, elsewhere]) t.after(service.stop);

  const upstreams = {
    notes: { url: notes.url },
    forge: {
      url: forge.url,
      oauth: { issuer: gitea.url, ...(await gitea.register(`${gateway.url}/connections/forge/callback`)) },
    },
    wiki: { url: wiki.url, user_key: { header: "Authorization", format: "Bearer {key}" } },
  };
  const [roles, client] = [["staff"], await login.register(`${gateway.url}/oauth/callback`)];
  const start = async (settings: object = {}) => {
    await closeClients();
    const keys = { script: { sha256: hash("sha256", GATEWAY_KEY), roles } };
    const auth = { login: { issuer: login.url, ...client, roles, ...settings }, keys };
    await gateway.start({ upstreams, auth, roles: { staff: { allow: ["*"] } } });
  };
  await start();

  const visitor = async (name: Name) => {
    const visitor = await Visitor.start(browser, name, gateway.url, [login, gitea, notesProvider]);
    t.after(() => visitor.page.context().close());
    return visitor;
  };
  const app = (era: Era, user: Visitor) => {
    const app = new App(era, gateway.url, `${elsewhere.url}/callback`, user);
    apps.push(app);
    return app;
  };
  const person = async (name: Name) => {
    const browser = await visitor(name);
    return { name, browser, modern: app("modern", browser), legacy: app("legacy", browser) };
  };

  /** Fails if `work` adds or changes a record in the gateway's store. */
  const storingNothing = async (work: () => Promise<void>) => {
    const before = await gateway.stored();
    await work();
    assert.deepEqual(
      (await gateway.stored()).filter((record) => !before.includes(record)),
      [],
    );
  };

  const [alice, bob] = [await person("alice"), await person("bob")];
  const parts = { gateway, login, gitea, notes, notesProvider, elsewhere };
  return { ...parts, alice, bob, restart: start, closeClients, visitor, app, storingNothing };
}

/** Takes a link from the gateway to its end. */
export async function connectAt(visitor: Visitor, link: string) {
  await visitor.open(link);
  await visitor.press(/^Connect/);
  await visitor.passProvider();
  await assertConnected(visitor);
}

export async function assertConnected(visitor: Visitor) {
  assert.equal(visitor.status, 200, await visitor.text());
  assert.match(await visitor.text(), /Your account is connected/);
}
