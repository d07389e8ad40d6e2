// What is refused, and leaves nothing in the store.

import assert from "node:assert/strict";
import type { Account } from "../clients/account.ts";
import { eventually } from "../support/process.ts";
import { type App, answerOf, call, linkOf, toolsOf } from "./app.ts";
import type { Visitor } from "./visitor.ts";
import type { World } from "./world.ts";

export async function swappedLink({ alice, bob, gitea, notesProvider, storingNothing }: World) {
  const client = await alice.legacy.connect();
  for (const [upstream, provider] of [
    ["notes", notesProvider],
    ["forge", gitea],
  ] as const) {
    const link = await linkOf(client, `${upstream}__connect`);
    await storingNothing(async () => {
      await bob.browser.open(link);
      await bob.browser.assertRefused(/This link is not yours/);
      assert.equal(await bob.browser.page.getByRole("button", { name: /^Connect/ }).count(), 0);
    });

    const address = await providerAddress(alice.browser, link, /^Connect/);
    assert.equal(address.origin, provider.url);
    const requests = provider.tokenRequests();
    await storingNothing(async () => {
      await bob.browser.open(address);
      await bob.browser.passProvider();
      assert.ok(new URL(bob.browser.page.url()).searchParams.has("code"));
      await bob.browser.assertRefused(/Nothing was connected/);
    });
    assert.equal(provider.tokenRequests(), requests);
    await linkOf(client, `${upstream}__connect`);
    await linkOf(await bob.modern.connect(), `${upstream}__connect`);
  }
}

export async function swappedSignIn({ alice, bob, gateway, login, storingNothing }: World) {
  const requests = login.tokenRequests();
  await storingNothing(async () => {
    const request = alice.browser.visited(`${gateway.url}/oauth/authorize`);
    await bob.browser.open(await providerAddress(alice.browser, request, "Allow"));
    await bob.browser.passProvider();
    assert.ok(new URL(bob.browser.page.url()).searchParams.has("code"));
    await bob.browser.assertRefused(/browser/);
  });
  assert.equal(login.tokenRequests(), requests);
}

export async function replayedCode({ alice, bob, gateway, app, storingNothing }: World) {
  for (const path of ["/oauth/callback", "/connections/notes/callback", "/connections/forge/callback"]) {
    const callback = alice.browser.visited(gateway.url + path);
    assert.ok(callback.searchParams.has("code"));
    await storingNothing(async () => {
      for (const { browser } of [alice, bob]) {
        await browser.open(callback);
        await browser.assertRefused(/You are not signed in|Nothing was connected/);
      }
    });
  }

  // The gateway's own code. Its second use also ends what the first one gave.
  const own = app("modern", alice.browser);
  await own.getCode();
  await own.redeemCode();
  await assertInvalidGrant(own.trade(redemption(own.account)));
  await storingNothing(() => assertInvalidGrant(own.refresh()));
}

export async function wrongRedirect({ alice, gateway, elsewhere, app, storingNothing }: World) {
  const own = app("legacy", alice.browser);
  await own.getCode();
  const request = alice.browser.visited(`${gateway.url}/oauth/authorize`);
  await storingNothing(async () => {
    for (const redirect_uri of [
      `${elsewhere.url}/other`,
      `${elsewhere.url}/callback/other`,
      `${elsewhere.url}/callback?other`,
    ]) {
      request.searchParams.set("redirect_uri", redirect_uri);
      await alice.browser.open(request);
      await alice.browser.assertRefused(/redirect/);
      assert.equal(await alice.browser.page.locator("form, a[href*=other]").count(), 0);
      await assertInvalidGrant(own.trade({ ...redemption(own.account), redirect_uri }));
    }
  });
  assert.equal((await own.trade(redemption(own.account))).status, 200);
}

/** Bob has a form's fields from his own browser, and gets alice to send them. */
export async function forgedConsent({ alice, bob, gateway, elsewhere, storingNothing }: World) {
  const pages = [bob.browser.visited(`${gateway.url}/oauth/authorize`), `${gateway.url}/connections/notes`];
  const showElsewhere = (page: string) => alice.browser.open(`${elsewhere.url}/?${new URLSearchParams({ page })}`);
  for (const [url, button] of [
    [pages[0], /^Allow/],
    [pages[1], /^Connect/],
  ] as const) {
    await bob.browser.open(url);
    const form = bob.browser.page.locator("form", { has: bob.browser.page.getByRole("button", { name: button }) });
    const [html, token] = [
      await form.evaluate((form) => form.outerHTML),
      await form.locator("[name=csrf]").inputValue(),
    ];
    await storingNothing(async () => {
      await showElsewhere(`<base href="${url}">${html}`);
      await alice.browser.press(button);
      await alice.browser.assertRefused(/form was refused/);

      // The token must count by itself too, since an older browser does not say where a form is from.
      await alice.browser.open(url);
      await alice.browser.page.locator("[name=csrf]").evaluateAll((fields, value) => {
        for (const field of fields) field.setAttribute("value", value);
      }, token);
      await alice.browser.press(button);
      await alice.browser.assertRefused(/form was refused/);

      await showElsewhere(`<iframe src="${url}"></iframe>`);
      assert.deepEqual(
        alice.browser.page
          .mainFrame()
          .childFrames()
          .map((frame) => frame.url()),
        ["chrome-error://chromewebdata/"],
      );
    });
  }
}

export async function revokedPerson({ alice, bob, gateway, login, notes, notesProvider, storingNothing }: World) {
  const client = await bob.modern.connect();
  await answerOf(client, "notes__read");
  const upstreamToken = notes.tokens.get("bob") ?? "";
  const logins = async () => (await gateway.stored()).filter((record) => /(notes|forge|wiki)@/.test(record));
  const before = await logins();
  await gateway.command("revoke", `jwt:${login.url}#${login.subject("bob")}`);

  const isRefused = async (token?: string) => {
    const headers = { Authorization: `Bearer ${token}` };
    return (await fetch(`${gateway.url}/v1/tools`, { headers })).status === 401;
  };
  const token = bob.modern.account.tokens()?.access_token;
  await eventually("both replicas to refuse", async () => (await isRefused(token)) && isRefused(token));
  await storingNothing(async () => {
    assert.ok(await isRefused(bob.legacy.account.tokens()?.access_token));
    for (const app of [bob.modern, bob.legacy]) await assertInvalidGrant(app.refresh());
    await bob.browser.open(`${gateway.url}/connections`);
    assert.doesNotMatch(await bob.browser.text(), /Signed in as|notes/);
  });
  assert.equal(await notesProvider.findToken(upstreamToken), undefined);
  assert.equal(await answerOf(await alice.legacy.connect(), "forge__read"), "alice/diary");

  // The provider still knows him, so he can sign in anew. His accounts have gone.
  await assert.rejects(call(client, "notes__read"), /Unauthorized/);
  await bob.modern.redeemCode();
  assert.deepEqual(await toolsOf(await bob.modern.connect()), ["forge__connect", "notes__connect", "wiki__connect"]);
  assert.equal(before.length - (await logins()).length, 3);
}

/** The provider's address to which a button leads. The browser does not go there, so the sign-in stays unused. */
async function providerAddress(visitor: Visitor, page: string | URL, button: string | RegExp) {
  await visitor.open(page);
  let address = "";
  await visitor.page.route(
    "**",
    async (route) => {
      address = (await route.fetch({ maxRedirects: 0, headers: await route.request().allHeaders() })).headers()
        .location;
      await route.fulfill({ contentType: "text/html", body: "" });
    },
    { times: 1 },
  );
  await visitor.press(button);
  return new URL(address);
}

const redemption = (account: Account) => ({
  grant_type: "authorization_code",
  code: account.callback.get("code") ?? "",
  code_verifier: account.codeVerifier(),
  redirect_uri: account.redirectUrl,
});

async function assertInvalidGrant(answer: ReturnType<App["trade"]>) {
  const { status, body } = await answer;
  assert.deepEqual([status, body.error], [400, "invalid_grant"]);
}
