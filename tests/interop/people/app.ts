// An application on an official client, which signs its user in through their browser.

import assert from "node:assert/strict";
import * as v2 from "@modelcontextprotocol/client";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as HttpV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import { Account } from "../clients/account.ts";
import { info, textOf } from "../clients/peer.ts";
import { type Era, REVISIONS } from "../support/servers.ts";
import type { Visitor } from "./visitor.ts";

export type Client = ClientV1 | v2.Client;

interface Options {
  /** Whether it tells the server that it can open a link for its user. */
  opensLinks?: boolean;
  fetch?: v2.FetchLike;
}

export class App {
  account: Account;
  era: Era;
  #url: URL;
  #clients: Client[] = [];

  constructor(era: Era, gateway: string, callback: string, user: Visitor) {
    [this.era, this.#url] = [era, new URL("/mcp", gateway)];
    this.account = new Account(callback, async (url) => {
      await user.open(url);
      await user.press("Allow");
      await user.passProvider();
      assert.ok(user.page.url().startsWith(`${callback}?`), `${user.page.url()} says: ${await user.text()}`);
      return new URL(user.page.url()).searchParams;
    });
  }

  /** Follows the gateway's challenge until the browser has brought a code. */
  async getCode() {
    await assert.rejects(this.connect(), /Unauthorized/);
  }

  async redeemCode() {
    const [transport, { callback }] = [this.#transport(), this.account];
    await (transport instanceof HttpV1
      ? transport.finishAuth(callback.get("code") ?? "")
      : transport.finishAuth(callback));
  }

  async connect({ opensLinks, fetch }: Options = {}): Promise<Client> {
    const capabilities = opensLinks ? { elicitation: { url: {} } } : {};
    const client =
      this.era === "legacy"
        ? new ClientV1(info, { capabilities })
        : new v2.Client(info, { capabilities, versionNegotiation: { mode: "auto" } });
    this.#clients.push(client);
    await client.connect(this.#transport(fetch) as HttpV1 & v2.StreamableHTTPClientTransport);
    if (client instanceof v2.Client) assert.equal(client.getNegotiatedProtocolVersion(), REVISIONS.modern);
    return client;
  }

  /** Asks the token endpoint by hand, as this client. */
  async trade(form: Record<string, string>) {
    const body = new URLSearchParams({ client_id: this.account.clientInformation()?.client_id ?? "", ...form });
    const response = await fetch(new URL("/oauth/token", this.#url), { method: "POST", body });
    return { status: response.status, body: (await response.json()) as v2.OAuthTokens & { error?: string } };
  }

  refresh = () =>
    this.trade({ grant_type: "refresh_token", refresh_token: this.account.tokens()?.refresh_token ?? "" });

  closeClients = () => Promise.all(this.#clients.splice(0).map((client) => client.close()));

  #transport(fetch?: v2.FetchLike) {
    const options = { authProvider: this.account, fetch };
    return this.era === "legacy"
      ? new HttpV1(this.#url, options)
      : new v2.StreamableHTTPClientTransport(this.#url, options);
  }
}

export const call = (client: Client, name: string) =>
  client.callTool({ name, arguments: {} }) as Promise<CallToolResult>;

/** The text of a call that succeeds. */
export async function answerOf(client: Client, name: string) {
  const result = await call(client, name);
  assert.ok(!result.isError, textOf(result));
  return textOf(result);
}

/** The link in the error of a call that needs an account. */
export async function linkOf(client: Client, name: string) {
  const result = await call(client, name);
  const link = textOf(result).match(/http:\S+\/connections\/\S+/)?.[0];
  assert.ok(result.isError && link, textOf(result));
  return link;
}

export const toolsOf = async (client: Client) => (await client.listTools()).tools.map((tool) => tool.name).sort();
