// The gateway behind a balancer: one process with a state folder, or two replicas on Redis.

import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { redis, untilMet } from "../support/fleet.ts";
import { type Config, type Gateway, serve, toolcrib } from "../support/gateway.ts";
import { balancer } from "../support/http.ts";
import { run, scratch } from "../support/process.ts";

/** Records that change by themselves, and say nothing of who may do what. */
const HOUSEKEEPING = /\block$|:replicas$|:home:|:secrets:|\bkey-use-/;
/** A login that is removed leaves a hash with an empty text, which counts as absent here. */
const DIGESTS = `local all = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  if redis.pcall('HGET', key, 'text') ~= '' then
    all[#all + 1] = key .. ' ' .. redis.sha1hex(redis.call('DUMP', key))
  end
end
return all`;

export async function deployment(t: TestContext, replicas: 1 | 2) {
  const [front, state] = [await balancer(), scratch()];
  const store = replicas > 1 ? await redis() : undefined;
  let [gateways, config]: [Gateway[], Config] = [[], {}];
  const stopGateways = () => Promise.all(gateways.map((gateway) => gateway.stop()));
  t.after(async () => {
    await front.stop();
    await stopGateways();
    await store?.stop();
  });
  const own = () => ({
    ...config,
    server: { listen: "127.0.0.1:0", public_url: front.url, state_dir: store ? scratch() : state },
    ...(store && { cluster: store.cluster }),
  });

  return {
    front,
    url: front.url,

    /** Stops every process, if any runs, and then starts new ones. */
    async start(settings: Config) {
      await stopGateways();
      config = settings;
      gateways = await Promise.all(Array.from({ length: replicas }, () => serve(own())));
      if (store) await untilMet(gateways);
      front.targets = gateways.map((gateway) => `http://${gateway.address}`);
    },

    async command(...words: string[]) {
      const { command, args } = toolcrib("serve", own());
      const { status, stdout, stderr } = await run({ command, args: [...words, ...args.slice(1)] });
      assert.equal(status, 0, stdout + stderr);
    },

    /** A line for each stored record, with its name and what stands for its content. */
    async stored(): Promise<string[]> {
      const records = store ? await inRedis(store.socket) : onDisk(state);
      return records.filter((record) => !HOUSEKEEPING.test(record.split(" ")[0]));
    },
  };
}

async function inRedis(socket: string) {
  const { status, stdout, stderr } = await run({
    command: "redis-cli",
    args: ["-e", "-s", socket, "EVAL", DIGESTS, "0"],
  });
  assert.equal(status, 0, stdout + stderr);
  return stdout.trim().split("\n");
}

function onDisk(folder: string) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map((file) => join(file.parentPath, file.name));
  return paths.map((path) => `${decodeURIComponent(path.slice(folder.length))} ${hash("sha1", readFileSync(path))}`);
}
