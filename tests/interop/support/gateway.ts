// Runs the toolcrib binary under test.

import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { TestContext } from "node:test";
import { promisify } from "node:util";
import { stringify } from "smol-toml";
import { connect, type Peer, type Target } from "../clients/peer.ts";
import { type Command, eventually, local, type Service, scratch, start } from "./process.ts";
import type { Era } from "./servers.ts";

export interface Gateway extends Service {
  admin: string;
  /** Where it listens. `url` is its public URL, if it has one. */
  address: string;
}

export type Config = Record<string, unknown>;

export const binary = resolve(process.env.TOOLCRIB_BIN ?? local("../../target/debug/toolcrib"));

export const FRONTS = ["serve", "stdio"] as const;
type Front = (typeof FRONTS)[number];

/** Connects a client to one upstream through a gateway that lasts as long as the test. */
export async function through(t: TestContext, front: Front, era: Era, upstream: Target): Promise<Peer> {
  const config = transparent(upstream);
  const gateway = front === "serve" ? await serve(config) : undefined;
  if (gateway) t.after(gateway.stop);
  const peer = await connect(era, gateway ?? toolcrib("stdio", config));
  t.after(peer.close);
  return peer;
}

/** Starts `toolcrib serve` on free ports, and waits until its upstreams have settled. */
export async function serve(config: Config): Promise<Gateway> {
  const child = await start(toolcrib("serve", config), /"message":"listening"/);
  const { url, admin, address } = JSON.parse(child.line);
  await eventually("/readyz", async () => (await fetch(new URL("/readyz", admin))).ok);
  return { ...child, url, admin, address };
}

export function toolcrib(subcommand: Front, config: Config): Command {
  const folder = scratch();
  const file = join(folder, "config.toml");
  const listen = "127.0.0.1:0";
  const base = { server: { listen, state_dir: join(folder, "state") }, admin: { listen }, log: { format: "json" } };
  writeFileSync(file, stringify({ ...base, ...config }));
  return { command: binary, args: [subcommand, "--config", file] };
}

/** Runs `toolcrib init` as the owner of `home`, whose shell exports `env`. */
export async function init(home: string, env: Record<string, string> = {}) {
  const options = { cwd: home, env: { PATH: process.env.PATH, HOME: home, ...env }, timeout: 120_000 };
  await promisify(execFile)(binary, ["init", "--yes"], options);
}

/** A config that shows one upstream under its own names. */
export function transparent(upstream: Target, settings: Config = {}): Config {
  const endpoint = "url" in upstream ? { url: upstream.url } : upstream;
  return { upstreams: { subject: { ...endpoint, prefix: "", roots: true, ...settings } } };
}
