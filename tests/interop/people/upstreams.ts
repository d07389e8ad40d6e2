// Servers on the official SDKs that demand a credential, and answer with the data of whoever owns it.

import type { IncomingMessage, ServerResponse } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer as ServerV1 } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { info } from "../clients/peer.ts";
import { listen } from "../support/http.ts";
import { NAMES, NOTES_SCOPE, type openId, type Provider } from "./providers.ts";

const METADATA = "/.well-known/oauth-protected-resource/mcp";

type Serve = (request: IncomingMessage, response: ServerResponse, owner: string, token: string) => Promise<void>;

export const wikiKey = (name: string) => `the-wiki-key-of-${name}`;

/** Modern, behind `oidc-provider`. Each account has a tool that the other lacks. */
export function notes(provider: Awaited<ReturnType<typeof openId>>) {
  const ownerOf = async (token: string, url: string) => {
    const found = await provider.findToken(token);
    return found?.aud === url ? found.accountId : undefined;
  };
  const serve = modern((owner) => ({ read: `the notes of ${owner}`, [`only_for_${owner}`]: `hello, ${owner}` }));
  return guarded(ownerOf, serve, { authorization_servers: [provider.url], scopes_supported: [NOTES_SCOPE] });
}

/** Legacy, behind Gitea. It reads Gitea's API with the token that it is given. */
export function forge(gitea: Provider) {
  const api = (path: string, token: string) =>
    fetch(`${gitea.url}/api/v1${path}`, { headers: { Authorization: `Bearer ${token}` } });
  const ownerOf = async (token: string) => ((await (await api("/user", token)).json()) as { login?: string }).login;
  const serve: Serve = async (request, response, _, token) => {
    const server = new ServerV1(info);
    server.registerTool("read", {}, async () => {
      const repositories = (await (await api("/user/repos", token)).json()) as { full_name: string }[];
      return text(repositories.map((repository) => repository.full_name).join());
    });
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    response.on("close", () => server.close());
    await server.connect(transport);
    await transport.handleRequest(request, response);
  };
  const scopes_supported = ["read:user", "read:repository"];
  return guarded(ownerOf, serve, { authorization_servers: [gitea.url], scopes_supported });
}

/** Takes a personal API key. */
export function wiki() {
  const serve = modern((owner) => ({ read: `the pages of ${owner}` }));
  return guarded(async (key) => NAMES.find((name) => wikiKey(name) === key), serve);
}

const text = (text: string) => ({ content: [{ type: "text" as const, text }] });

/** `tools` gives each tool's answer by its name. */
function modern(tools: (owner: string) => Record<string, string>): Serve {
  return async (request, response, owner) => {
    const server = new McpServer(info, { capabilities: { tools: { listChanged: false } } });
    for (const [name, answer] of Object.entries(tools(owner))) server.registerTool(name, {}, () => text(answer));
    await toNodeHandler(createMcpHandler(() => server, { legacy: "reject" }))(request, response);
  };
}

async function guarded(
  ownerOf: (token: string, url: string) => Promise<string | undefined>,
  serve: Serve,
  metadata?: object,
) {
  /** The token that each owner's last request had. */
  const tokens = new Map<string, string>();
  const server = await listen(async (request, response) => {
    if (metadata && request.url === METADATA) {
      return response.setHeader("Content-Type", "application/json").end(JSON.stringify({ resource: url, ...metadata }));
    }
    if (request.url !== "/mcp") return response.writeHead(404).end();
    const token = request.headers.authorization?.match(/^Bearer (.+)$/)?.[1];
    const owner = token && (await ownerOf(token, url));
    if (!owner) {
      const challenge = metadata ? `Bearer resource_metadata="${server.url}${METADATA}"` : "Bearer";
      return response.writeHead(401, { "WWW-Authenticate": challenge }).end();
    }
    tokens.set(owner, token);
    await serve(request, response, owner, token);
  });
  const url: string = `${server.url}/mcp`;
  return { url, stop: server.stop, tokens };
}
