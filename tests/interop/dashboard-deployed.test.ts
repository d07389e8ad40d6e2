// The dashboard as a team runs it: off loopback, behind the admin key, on Redis, and with people who sign in.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { banner, open, pick, rows, shoot, until, visit } from "./dashboard/browser.ts";
import { editable, sha256, tool, upstream } from "./dashboard/servers.ts";
import { App, call } from "./people/app.ts";
import { openId } from "./people/providers.ts";
import { Visitor } from "./people/visitor.ts";
import { redis } from "./support/fleet.ts";
import { freeAddress, listen } from "./support/http.ts";

const TOOLS = { result: { tools: [tool("read", "Reads a record."), tool("write", "Writes a record.")] } };

// They mostly wait for the page's next poll.
describe("a deployed dashboard", { concurrency: true }, () => {
  test("off loopback it is closed until there is an admin key, and asks to sign in when that changes", async (t) => {
    const admin = (key?: string) => ({ admin: { listen: "0.0.0.0:0", ...(key && { sha256: sha256(key) }) } });
    const gateway = await editable(t, { upstreams: { up: await upstream(t, TOOLS) }, ...admin() });
    const httpCredentials = { username: "me", password: "first" };
    const { page } = await open(t, gateway.admin, { httpCredentials });
    await page.getByText("toolcrib key admin").waitFor();

    gateway.configure(admin("first"));
    while ((await page.reload())?.status() === 403);
    await visit(page, "Tools");
    await until(page, "Tools", 2);

    gateway.configure(admin("second"));
    await banner(page, /needs the admin key/).waitFor();
    await page.context().setHTTPCredentials({ ...httpCredentials, password: "second" });
    await page.getByRole("button", { name: "Sign in" }).click();
    await page.getByText("1 upstream up").waitFor();
  });

  test("an open page asks to sign in once an admin key is set", async (t) => {
    const gateway = await editable(t, { upstreams: { up: await upstream(t, TOOLS) } });
    const { page } = await open(t, gateway.admin);
    await page.getByText("1 upstream up").waitFor();
    const refusal = page.waitForResponse((response) => response.status() === 401);
    gateway.configure({ admin: { listen: "127.0.0.1:0", sha256: sha256("new") } });
    await page.getByRole("button", { name: "Sign in" }).waitFor();
    await shoot(page, "sign-in");
    assert.doesNotMatch(await page.locator("body").innerText(), /does not answer/);
    // A browser with a window would hold a request that is challenged for a password.
    assert.match((await (await refusal).headerValue("www-authenticate")) ?? "", /^Bearer/);
  });

  test("an unreachable replica, a stranger and a Redis that is down each have a banner", async (t) => {
    const { cluster, stop } = await redis();
    const config = {
      upstreams: { up: await upstream(t, TOOLS) },
      limits: { shared: { per: [], daily: 10 } },
    };
    const start = (more = {}) => editable(t, { ...config, cluster: { ...cluster, ...more } });
    t.after(stop);
    const { page, faults } = await open(t, `${(await start()).admin}/#activity`);
    const nowhere = await listen((request) => request.destroy());
    t.after(nowhere.stop);
    const [hidden] = await Promise.all([
      start({ listen: await freeAddress(), advertise: new URL(nowhere.url).host }),
      start({ secret: "the secret of some other replicas" }),
    ]);
    await hidden.call("", "up__read");
    await banner(page, /alive but cannot be reached from this one: 1/).waitFor();
    await banner(page, /another cluster\.secret: 1/).waitFor();
    await rows(page, "Quota left").getByText("9 of 10").waitFor();
    await stop();
    await banner(page, /Redis is down/).waitFor();
    await page.getByText("may lack what other replicas have used").waitFor();
    await shoot(page, "cluster");
    assert.deepEqual(faults, []);
  });

  test("a caller's row has its role's quota, when that is the most spent", async (t) => {
    const gateway = await editable(t, {
      upstreams: { up: await upstream(t, TOOLS) },
      auth: { keys: { ci: { sha256: sha256("ci"), roles: ["team"] } } },
      roles: { team: { allow: ["*"] } },
      limits: { own: { daily: 5000 }, teams: { per: ["role"], monthly: 1 } },
    });
    await gateway.call("ci", "up__read");
    const { page, faults } = await open(t, `${gateway.admin}/#activity`);
    await rows(page, "By caller").getByText("0 of 1").waitFor();
    await page.getByText("is listed from its next call").waitFor();
    assert.deepEqual(faults, []);
  });

  test("a person who has signed in is counted and can be viewed by name", async (t) => {
    const [provider, back, address] = [
      await openId({ registers: false }),
      await listen((_, it) => it.end()),
      await freeAddress(),
    ];
    for (const service of [provider, back]) t.after(service.stop);
    const base = `http://${address}`;
    const login = { issuer: provider.url, ...(await provider.register(`${base}/oauth/callback`)), roles: ["reader"] };
    const gateway = await editable(t, {
      server: { listen: address, state_dir: "state" },
      upstreams: { up: await upstream(t, TOOLS) },
      auth: { login },
      roles: { reader: { allow: ["up__read"] } },
    });
    const { page, faults } = await open(t, gateway.admin);
    const alice = await Visitor.start(page.context().browser() ?? assert.fail(), "alice", base, [provider]);
    t.after(() => alice.page.context().close());
    const app = new App("modern", base, `${back.url}/callback`, alice);
    t.after(app.closeClients);
    await app.getCode();
    await app.redeemCode();
    await call(await app.connect(), "up__read");

    await visit(page, "Activity");
    assert.match(await rows(page, "By caller").innerText(), /^alice\s+jwt:http\S+#alice\s+1\s+0\s+0/);
    await visit(page, "View as");
    await pick(page, "Caller", "alice");
    await page.getByText("Roles: reader. They come from the person's sign-in.").waitFor();
    await shoot(page, "person");
    assert.deepEqual(await rows(page, "Shown").locator("td.name").allTextContents(), ["up__read"]);
    assert.deepEqual(faults, []);
  });
});
