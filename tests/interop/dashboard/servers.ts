// Upstreams and gateways for the dashboard to show.

import { hash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { stringify } from "smol-toml";
import { binary, type Config } from "../support/gateway.ts";
import { listen } from "../support/http.ts";
import { eventually, scratch, start } from "../support/process.ts";

/** A test, or else the whole file. */
export type Owner = { after(end: () => unknown): void };

export const sha256 = (key: string) => hash("sha256", key);
export const tool = (name: string, description: string) => ({ name, description, inputSchema: { type: "object" } });

/** A legacy server that answers `tools/list` with `reply`, however wrong that is. A call may ask to `fail` or `wait`. */
export async function upstream(owner: Owner, reply: object) {
  const protocol = "2025-11-25";
  const hello = { protocolVersion: protocol, capabilities: { tools: {} }, serverInfo: { name: "raw", version: "1" } };
  type Message = { id?: number; method: string; params?: { arguments?: { fail?: boolean; wait?: number } } };
  const server = await listen(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method, params } = (await json(request)) as Message;
    if (id === undefined) return response.writeHead(202).end();
    const { fail = false, wait } = params?.arguments ?? {};
    if (wait) await sleep(wait);
    const result = { initialize: hello, "tools/call": { content: [], isError: fail } }[method];
    const body = { jsonrpc: "2.0", id, ...(result ? { result } : reply) };
    return response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  owner.after(server.stop);
  return { url: `${server.url}/mcp`, protocol };
}

/** A gateway whose config and lock file a test can change. `prepare` runs before it starts. */
export async function editable(owner: Owner, config: Config, prepare?: (file: string) => Promise<void>) {
  const [folder, listen] = [scratch(), "127.0.0.1:0"];
  const file = join(folder, "config.toml");
  const base = { server: { listen, state_dir: "state" }, admin: { listen }, log: { format: "json" }, ...config };
  const configure = (changes: Config = {}) => writeFileSync(file, stringify({ ...base, ...changes }));
  configure();
  await prepare?.(file);
  const { line, stop } = await start({ command: binary, args: ["serve", "--config", file] }, /"message":"listening"/);
  owner.after(stop);
  const { url, admin }: Record<string, string> = JSON.parse(line.replaceAll("0.0.0.0", "127.0.0.1"));
  await eventually("/readyz", async () => (await fetch(new URL("/readyz", admin))).ok);

  /** With no client library, since there may be thousands. */
  const call = async (key: string, name: string, input: object = {}) => {
    const [method, version, prefix] = ["tools/call", "2026-07-28", "io.modelcontextprotocol/"];
    const _meta = { [`${prefix}protocolVersion`]: version, [`${prefix}clientCapabilities`]: {} };
    const headers = {
      Authorization: `Bearer ${key}`,
      Accept: "application/json, text/event-stream",
      "Content-Type": "application/json",
      "MCP-Protocol-Version": version,
      "Mcp-Method": method,
      "Mcp-Name": name,
    };
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { name, arguments: input, _meta } });
    await (await fetch(url, { method: "POST", headers, body })).text();
  };
  return { url, admin, stop, configure, call, lock: join(folder, "toolcrib.lock") };
}
