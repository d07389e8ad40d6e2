// Two real providers, each with an account for alice and for bob.

import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import type { RequestListener } from "node:http";
import { join } from "node:path";
import OpenId from "oidc-provider";
import type { Page } from "playwright-core";
import { balancer, freeAddress, listen } from "../support/http.ts";
import { eventually, run, type Service, scratch, start, writeFiles } from "../support/process.ts";

export const NAMES = ["alice", "bob"] as const;
export type Name = (typeof NAMES)[number];
export const NOTES_SCOPE = "notes";
const PASSWORD = "the password of a test account";

export interface Provider extends Service {
  /** Registers a client by hand. */
  register(redirect: string): Promise<{ client_id: string; client_secret: string }>;
  /** Fills in and sends the provider's form on this page. */
  answer(page: Page, name: Name): Promise<void>;
  subject(name: Name): string;
  /** How many requests its token endpoint has had. */
  tokenRequests(): number;
}

/** `oidc-provider`, whose refresh tokens work once. A second use ends the grant. */
export async function openId({ registers }: { registers: boolean }) {
  let [handle, tokenRequests]: [RequestListener, number] = [() => {}, 0];
  const server = await listen((request, response) => {
    if (request.url === "/token") tokenRequests++;
    handle(request, response);
  });
  const settings = { tokenSeconds: 3600 };
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new OpenId(server.url, {
    jwks: { keys: [key] },
    // A browser sends a host's cookies to all its ports.
    cookies: { names: { session: `session-${new URL(server.url).port}` } },
    scopes: ["openid", "offline_access", NOTES_SCOPE],
    ttl: { AccessToken: () => settings.tokenSeconds },
    clockTolerance: 0,
    rotateRefreshToken: true,
    features: {
      registration: { enabled: registers },
      revocation: { enabled: true },
      resourceIndicators: { getResourceServerInfo: (_, audience) => ({ scope: NOTES_SCOPE, audience }) },
    },
  });
  handle = provider.callback();
  const registered: string[] = [];
  provider.on("registration_create.success", (_, client) => registered.push(client.clientId));

  const common: Provider = {
    ...server,
    async register(redirect) {
      const client = { client_id: `client-${new URL(redirect).port}`, client_secret: "the secret of a test client" };
      const metadata = { ...client, redirect_uris: [redirect], grant_types: ["authorization_code", "refresh_token"] };
      await provider.Client.adapter.upsert(client.client_id, metadata);
      return client;
    },
    answer: (page, name) => submit(page, name, "[name=login]", "button[type=submit]"),
    subject: (name) => name,
    tokenRequests: () => tokenRequests,
  };
  return { ...common, settings, registered, findToken: (token: string) => provider.AccessToken.find(token) };
}

/** Gitea, in which each account has one private repository. */
export async function gitea(): Promise<Provider> {
  const [front, address, folder] = [await balancer(), await freeAddress(), scratch()];
  front.targets = [`http://${address}`];
  writeFiles(folder, { "app.ini": giteaSettings(front.url, address.split(":")[1], folder) });
  const command = (...args: string[]) => ({
    command: "gitea",
    args: [...args, "--work-path", folder, "--config", join(folder, "app.ini")],
    env: { HOME: folder },
  });
  const child = await start(command("web"), /Starting new Web server/);
  const stop = async () => void (await Promise.all([child.stop(), front.stop()]));
  const create = async (name: string, path: string, body: object) => {
    const headers = { Authorization: `Basic ${btoa(`${name}:${PASSWORD}`)}`, "Content-Type": "application/json" };
    const response = await fetch(`${front.url}/api/v1${path}`, { method: "POST", headers, body: JSON.stringify(body) });
    assert.equal(response.status, 201, await response.clone().text());
    return (await response.json()) as { id: number; client_id: string; client_secret: string };
  };

  const ids = new Map<Name, number>();
  try {
    await eventually("Gitea", () => fetch(`${front.url}/api/healthz`).catch(() => undefined));
    const admin = ["--admin", "--username", "operator", "--password", PASSWORD, "--email", "operator@example.com"];
    const made = await run(command("admin", "user", "create", ...admin));
    assert.equal(made.status, 0, made.stdout + made.stderr);
    for (const name of NAMES) {
      const user = { username: name, password: PASSWORD, email: `${name}@example.com`, must_change_password: false };
      ids.set(name, (await create("operator", "/admin/users", user)).id);
      await create(name, "/user/repos", { name: "diary", private: true });
    }
  } catch (error) {
    await stop();
    throw error;
  }
  return {
    url: front.url,
    stop,
    async register(redirect) {
      const application = { name: redirect, redirect_uris: [redirect], confidential_client: true };
      const { client_id, client_secret } = await create("operator", "/user/applications/oauth2", application);
      return { client_id, client_secret };
    },
    answer: (page, name) => submit(page, name, "[name=user_name]", "#authorize-app, form button.primary"),
    subject: (name) => `${ids.get(name)}`,
    tokenRequests: () => front.seen.filter((request) => request === "POST /login/oauth/access_token").length,
  };
}

/** Signs in if the page asks for that, and otherwise agrees. */
async function submit(page: Page, name: Name, nameField: string, button: string) {
  if (await page.locator(nameField).count()) {
    await page.fill(nameField, name);
    await page.fill("[name=password]", PASSWORD);
  }
  assert.ok(await page.locator(button).count(), `${page.url()} says: ${await page.innerText("body")}`);
  await page.locator(button).first().press("Enter");
}

const giteaSettings = (url: string, port: string, folder: string) => `
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
ROOT_URL = ${url}/
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
DISABLE_SSH = true
OFFLINE_MODE = true
GRACEFUL_HAMMER_TIME = 0
[database]
DB_TYPE = sqlite3
PATH = ${folder}/gitea.db
SQLITE_JOURNAL_MODE = MEMORY
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = bcrypt$4
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[cron.update_checker]
ENABLED = false
`;
