// People sign in at the gateway and connect their own accounts, in Chromium and against real providers.

import { after, test } from "node:test";
import * as connecting from "./people/connecting.ts";
import * as expiry from "./people/expiry.ts";
import { gitea, openId } from "./people/providers.ts";
import * as refusals from "./people/refusals.ts";
import { type World, world } from "./people/world.ts";
import { launch } from "./support/browser.ts";

/** Each step builds on those before it. */
const STEPS: Record<string, (world: World) => Promise<unknown>> = {
  "two people sign in with clients of both eras": connecting.signIn,
  "a link in another person's browser connects nothing": refusals.swappedLink,
  "a sign-in cannot be finished in another person's browser": refusals.swappedSignIn,
  "a forged consent is refused": refusals.forgedConsent,
  "a wrong redirect is refused": refusals.wrongRedirect,
  "a modern client gets a URL elicitation, and its retry works": connecting.byElicitation,
  "a legacy client gets -32042, and a notice when the account is connected": connecting.byErrorCode,
  "a client that cannot open links gets one in a tool's error": connecting.byToolError,
  "each person pastes their own API key": connecting.byPersonalKey,
  "the holder of a gateway key proves it with the key": connecting.asKeyHolder,
  "a replayed code is refused": refusals.replayedCode,
  "each person gets only their own tools and data": connecting.ownData,
  "fifty calls with an expired gateway token cause one refresh": expiry.ofGatewayToken,
  "after a restart, each person still gets their own": (world) => world.restart().then(() => connecting.ownData(world)),
  "disconnecting revokes the upstream's token": connecting.disconnect,
  "fifty calls with an expired upstream token cause one refresh": expiry.ofUpstreamToken,
  "a revoked person is refused, and their accounts are deleted": refusals.revokedPerson,
};

const [browser, forge, identity] = await Promise.all([launch(), gitea(), openId({ registers: false })]);
after(() => Promise.all([browser.close(), forge.stop(), identity.stop()]));

const SETUPS = [
  ["two replicas on Redis, and oidc-provider with registration off", identity, 2],
  ["one gateway with a state folder, and Gitea", forge, 1],
] as const;

for (const [title, login, replicas] of SETUPS) {
  test(title, async (t) => {
    const made = await world(t, browser, forge, login, replicas);
    for (const [name, step] of Object.entries(STEPS)) {
      await t.test(name, { timeout: 60_000 }, async () => void (await step(made).finally(made.closeClients)));
    }
  });
}
