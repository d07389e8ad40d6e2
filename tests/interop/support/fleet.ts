// Replicas on a real Redis, behind a balancer that sends each request to the next one.

import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { type Config, type Gateway, serve } from "./gateway.ts";
import { eventually, type Service, scratch, start } from "./process.ts";

const REPLICAS = 3;

/** Starts a Redis, and gives the `[cluster]` table for it. */
export async function redis() {
  const socket = join(scratch(), "redis.sock");
  const args = ["--port", "0", "--unixsocket", socket, "--save", ""];
  const { stop } = await start({ command: "redis-server", args }, /ready to accept connections/i);
  return { stop, cluster: { redis_url: `redis+unix://${socket}`, secret: "the secret of these replicas" } };
}

export async function fleet(config: Config): Promise<Service> {
  const { cluster, ...store } = await redis();
  const replicas = await Promise.all(Array.from({ length: REPLICAS }, () => serve({ ...config, cluster })));
  await Promise.all(replicas.map((replica) => eventually("the replicas to meet", () => hasMetAll(replica))));

  let turn = 0;
  const balancer = createServer((incoming, outgoing) => {
    const { method, headers } = incoming;
    const target = new URL(incoming.url ?? "/", replicas[turn++ % REPLICAS].url);
    const onward = request(target, { method, headers }, (answer) => {
      outgoing.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
      pipeline(answer, outgoing, () => {});
    });
    outgoing.on("close", () => outgoing.writableFinished || onward.destroy());
    incoming.pipe(onward).on("error", () => outgoing.destroy());
  }).listen(0, "127.0.0.1");
  await once(balancer, "listening");

  const stop = async () => {
    balancer.close().closeAllConnections();
    await Promise.all(replicas.map((replica) => replica.stop()));
    await store.stop();
  };
  return { url: `http://127.0.0.1:${(balancer.address() as AddressInfo).port}/mcp`, stop };
}

async function hasMetAll({ admin }: Gateway) {
  const metrics = await (await fetch(new URL("/metrics", admin))).text();
  return metrics.includes(`toolcrib_cluster_replicas{state="connected"} ${REPLICAS - 1}`);
}
