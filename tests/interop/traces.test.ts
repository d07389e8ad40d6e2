// OpenTelemetry's Python decoder reads what the gateway exports.

import assert from "node:assert/strict";
import { test } from "node:test";
import { connect } from "./clients/peer.ts";
import { serve } from "./support/gateway.ts";
import { local, python, start } from "./support/process.ts";
import { fixture } from "./support/servers.ts";

interface Described {
  attributes: { key: string; value: unknown }[];
}

interface Span extends Described {
  name: string;
  kind: string;
  traceId: string;
  spanId: string;
  parentSpanId?: string;
  endTimeUnixNano: string;
}

interface Export {
  resourceSpans: { resource: Described; scopeSpans: { spans: Span[] }[] }[];
}

const attribute = (of: Described | undefined, name: string) => of?.attributes.find(({ key }) => key === name)?.value;

test("a call's spans are read by opentelemetry-proto", async (t) => {
  const collector = await start(python(local("fixtures/collector.py")), /^http:/);
  t.after(collector.stop);
  const upstream = await fixture("legacy");
  t.after(upstream.stop);
  const gateway = await serve({ upstreams: { up: { url: upstream.url } }, traces: { endpoint: collector.line } });
  t.after(gateway.stop);
  const began = Date.now();
  const peer = await connect("modern", gateway);
  await peer.call("up__test_simple_text");
  await peer.close();
  await gateway.stop();

  const { resourceSpans } = (await (await fetch(collector.line)).json()) as Export;
  assert.deepEqual(attribute(resourceSpans[0]?.resource, "service.name"), { stringValue: "toolcrib" });
  const spans = resourceSpans.flatMap(({ scopeSpans }) => scopeSpans).flatMap(({ spans }) => spans);
  const served = spans.find(({ name }) => name === "tools/call up__test_simple_text");
  const sent = spans.find(({ name }) => name === "tools/call test_simple_text");
  assert.ok(served && sent);
  assert.deepEqual([served.kind, sent.kind], ["SPAN_KIND_SERVER", "SPAN_KIND_CLIENT"]);
  assert.deepEqual([sent.traceId, sent.parentSpanId], [served.traceId, served.spanId]);
  assert.deepEqual(attribute(sent, "server.port"), { intValue: new URL(upstream.url).port });
  const ended = Math.floor(Number(served.endTimeUnixNano) / 1e6);
  assert.ok(began <= ended && ended <= Date.now());
});
