// Approvals in Chromium, with the official clients and people who sign in at a real provider. Then the example hook.

import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import { connect, textOf } from "./clients/peer.ts";
import { App } from "./people/app.ts";
import { deployment } from "./people/deployment.ts";
import { type Name, openId } from "./people/providers.ts";
import { Visitor } from "./people/visitor.ts";
import { launch } from "./support/browser.ts";
import { serve } from "./support/gateway.ts";
import { listen } from "./support/http.ts";
import { eventually, local, python, scratch } from "./support/process.ts";
import { ERAS, filesystem, listening } from "./support/servers.ts";

const KEY = "the-gateway-key-of-a-script-0123456789";
const [browser, identity] = await Promise.all([launch(), openId({ registers: false })]);
after(() => Promise.all([browser.close(), identity.stop()]));

function linkIn(result: CallToolResult) {
  const link = textOf(result).match(/http:\S+\/approvals\/\S+/)?.[0];
  assert.ok(result.isError && link, textOf(result));
  return link;
}

test("approvals on two replicas, in a browser", async (t) => {
  const [gateway, folder, chat] = [await deployment(t, 2), scratch(), [] as { url: string }[]];
  const elsewhere = await listen(async (request, response) => {
    if (request.method === "POST") chat.push(JSON.parse(Buffer.concat(await request.toArray()).toString()));
    response.end();
  });
  t.after(elsewhere.stop);
  const client = await identity.register(`${gateway.url}/oauth/callback`);
  const byName = { roles_claim: "sub", claim_roles: { alice: ["dev"], bob: ["lead"] } };
  await gateway.start({
    upstreams: { fs: filesystem(folder) },
    auth: {
      login: { issuer: identity.url, ...client, ...byName },
      keys: { script: { sha256: hash("sha256", KEY), roles: ["dev"] } },
    },
    roles: {
      dev: { allow: ["*"], confirm: ["destructive:*write*"], approve: { tools: ["fs__create_*"], by: ["lead"] } },
      lead: { allow: ["readonly:*"] },
    },
    approvals: { webhook: { url: elsewhere.url } },
  });
  const signedIn = async (name: Name) => {
    const visitor = await Visitor.start(browser, name, gateway.url, [identity]);
    t.after(() => visitor.page.context().close());
    await visitor.open(`${gateway.url}/approvals`);
    await visitor.press(/^Continue with/);
    await visitor.passProvider();
    assert.match(await visitor.text(), /No call waits/);
    return visitor;
  };
  const [alice, bob] = [await signedIn("alice"), await signedIn("bob")];

  for (const era of ERAS) {
    await t.test(`a ${era} client's user confirms in a form, and a lead approves while it waits`, async (t) => {
      const peer = await connect(era, { url: `${gateway.url}/mcp`, key: KEY });
      t.after(peer.close);
      const path = join(folder, `${era}.txt`);
      assert.ok(!(await peer.call("fs__write_file", { path, content: "one" })).isError);
      assert.ok(!(await peer.call("fs__read_text_file", { path })).isError);
      assert.equal(peer.user.questions.length, 1);
      assert.match(JSON.stringify(peer.user.questions), /fs__write_file.*content.*one/);

      chat.length = 0;
      const [made, progress] = [join(folder, era), [] as unknown[]];
      const calling = peer.call("fs__create_directory", { path: made }, (notice) => progress.push(notice));
      await bob.open((await eventually("the webhook", () => chat.at(0))).url);
      assert.ok(!existsSync(made) && (await bob.text()).includes(made));
      await bob.press("Approve");
      assert.ok(!(await calling).isError && existsSync(made));
      assert.match(JSON.stringify(progress[0]), /role lead/);
    });

    await t.test(`a ${era} client that can be asked nothing gets links, and retries`, async (t) => {
      const app = new App(era, gateway.url, `${elsewhere.url}/callback`, alice);
      t.after(app.closeClients);
      await app.getCode();
      await app.redeemCode();
      const client = await app.connect();
      const call = (name: string, args: Record<string, string>) =>
        client.callTool({ name, arguments: args }) as Promise<CallToolResult>;

      const file = { path: join(folder, `${era}-link.txt`), content: `<script>${"long".repeat(100)}</script>` };
      const link = linkIn(await call("fs__write_file", file));
      await bob.open(link);
      await bob.assertRefused(/not for the account/);
      await alice.open(link);
      assert.ok((await alice.text()).includes(file.content));
      await alice.press("Confirm");
      assert.ok(!(await call("fs__write_file", file)).isError);
      assert.equal(readFileSync(file.path, "utf8"), file.content);

      const denied = { path: join(folder, `${era}-denied`) };
      await alice.open(linkIn(await call("fs__create_directory", denied)));
      assert.equal(await alice.page.getByRole("button", { name: "Approve" }).count(), 0);
      await bob.open(`${gateway.url}/approvals`);
      await bob.press("Review");
      await bob.page.getByLabel("Reason to deny it").fill("Not there");
      await Promise.all([bob.page.waitForEvent("load"), bob.page.keyboard.press("Enter")]);
      assert.match(textOf(await call("fs__create_directory", denied)), /"bob" denied.*Not there/);
      assert.ok(!existsSync(denied.path));
    });
  }
});

test("the example hook masks secrets and card numbers both ways, and nothing else", async (t) => {
  const [hook, folder] = [await listening(python(local("../../examples/mask-hook/mask.py"), "0"), "/"), scratch()];
  t.after(hook.stop);
  const gateway = await serve({ upstreams: { fs: filesystem(folder) }, hooks: { mask: { url: hook.url } } });
  t.after(gateway.stop);
  const peer = await connect("modern", gateway);
  t.after(peer.close);

  const kept =
    "order 4111111111111112, at 1700000000000, 20270104150242,0.4111111111111111, café, task-management-dashboard-v2";
  const lines = [
    ["4111111111111111", "[card]"],
    ["pay 5555 5555 5555 4444 12/30", "pay [card] 12/30"],
    ["3782-822463-10005", "[card]"],
    [`AKIA${"EXAMPLE7".repeat(2)}`, "[secret]"],
    [`aws_secret_access_key = ${"abc/+".repeat(8)}`, "aws_secret_access_key = [secret]"],
    [`token ghp_${"a1".repeat(18)}`, "token [secret]"],
    [JSON.stringify(`id:\nASIA${"EXAMPLE7".repeat(2)}\n4111111111111111`), JSON.stringify("id:\n[secret]\n[card]")],
    [["BEGIN", "END"].map((edge) => `-----${edge} RSA PRIVATE KEY-----`).join("\nProc-Type: 4\nMIIE\n"), "[secret]"],
    [kept, kept],
  ];
  const [content, masked] = [0, 1].map((side) => lines.map((line) => line[side]).join("\n"));
  const [written, read] = [join(folder, "written.txt"), join(folder, "read.txt")];
  await peer.call("fs__write_file", { path: written, content });
  assert.equal(readFileSync(written, "utf8"), masked);

  const filler = "plain text\n".repeat(300_000);
  writeFileSync(read, filler + content);
  const result = await peer.call("fs__read_text_file", { path: read });
  assert.ok(textOf(result) === filler + masked && result.structuredContent?.content === filler + masked);
});
