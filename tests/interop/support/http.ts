// HTTP servers on loopback, within the test's own process.

import { once } from "node:events";
import { createServer, type RequestListener, request } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";
import type { Service } from "./process.ts";

export interface Balancer extends Service {
  /** Each request goes to the next of these. */
  targets: string[];
  /** Every request so far, as `METHOD /path?query`. */
  seen: string[];
}

export async function listen(handle: RequestListener): Promise<Service> {
  const server = createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  const stop = async () => {
    server.close().closeAllConnections();
  };
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, stop };
}

/** For a program that must know its port before it starts. */
export async function freeAddress(): Promise<string> {
  const { url, stop } = await listen(() => {});
  await stop();
  return new URL(url).host;
}

export async function balancer(): Promise<Balancer> {
  const server = await listen((incoming, outgoing) => {
    const { method, headers, url: path = "/" } = incoming;
    const turn = self.seen.push(`${method} ${path}`);
    const target = new URL(path, self.targets[turn % self.targets.length]);
    const onward = request(target, { method, headers }, (answer) => {
      outgoing.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
      pipeline(answer, outgoing, () => {});
    });
    outgoing.on("close", () => outgoing.writableFinished || onward.destroy());
    incoming.pipe(onward).on("error", () => outgoing.destroy());
  });
  const self: Balancer = { ...server, targets: [], seen: [] };
  return self;
}
