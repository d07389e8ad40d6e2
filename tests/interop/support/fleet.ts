// Replicas on a real Redis, behind a balancer that sends each request to the next one.

import { join } from "node:path";
import { type Config, type Gateway, serve } from "./gateway.ts";
import { balancer } from "./http.ts";
import { eventually, type Service, scratch, start } from "./process.ts";

const REPLICAS = 3;

/** Starts a Redis, and gives the `[cluster]` table for it. */
export async function redis() {
  const socket = join(scratch(), "redis.sock");
  const args = ["--port", "0", "--unixsocket", socket, "--save", ""];
  const { stop } = await start({ command: "redis-server", args }, /ready to accept connections/i);
  return { stop, socket, cluster: { redis_url: `redis+unix://${socket}`, secret: "the secret of these replicas" } };
}

export async function fleet(config: Config): Promise<Service> {
  const { cluster, ...store } = await redis();
  const replicas = await Promise.all(Array.from({ length: REPLICAS }, () => serve({ ...config, cluster })));
  await untilMet(replicas);
  const front = await balancer();
  front.targets = replicas.map((replica) => replica.url);

  const stop = async () => {
    await front.stop();
    await Promise.all(replicas.map((replica) => replica.stop()));
    await store.stop();
  };
  return { url: `${front.url}/mcp`, stop };
}

export async function untilMet(replicas: Gateway[]) {
  const hasMetAll = async ({ admin }: Gateway) => {
    const metrics = await (await fetch(new URL("/metrics", admin))).text();
    return metrics.includes(`toolcrib_cluster_replicas{state="connected"} ${replicas.length - 1}`);
  };
  await Promise.all(replicas.map((replica) => eventually("the replicas to meet", () => hasMetAll(replica))));
}
