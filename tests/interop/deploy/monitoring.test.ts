// A real Prometheus scrapes the gateway, and runs every shipped query.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parse, stringify } from "yaml";
import { connect } from "../clients/peer.ts";
import { redis } from "../support/fleet.ts";
import { serve } from "../support/gateway.ts";
import { eventually, scratch, start } from "../support/process.ts";
import { fixture } from "../support/servers.ts";
import { deploy, output } from "./support.ts";

const read = (path: string) => parse(readFileSync(deploy(path), "utf8"));
const expressions = (items: { expr: string }[]) => items.map(({ expr }) => expr);

test("promtool accepts the config, and each alert fires on its fault", async () => {
  assert.match(await output("promtool", ["check", "config", deploy("prometheus/prometheus.yml")]), /SUCCESS/);
  assert.match(await output("promtool", ["test", "rules", deploy("prometheus/alerts.test.yml")]), /SUCCESS/);
});

test("every query of the Grafana dashboard and of the alerts finds series", async (t) => {
  const upstream = await fixture("legacy");
  t.after(upstream.stop);
  const { cluster, stop } = await redis();
  t.after(stop);
  const gateway = await serve({
    cluster,
    upstreams: { up: { url: upstream.url } },
    auth: { keys: { ci: { sha256: createHash("sha256").update("key").digest("hex"), roles: ["all"] } } },
    roles: { all: { allow: ["*"] } },
    // An MCP server's reply is no answer of a hook's.
    hooks: { unfit: { url: upstream.url, fail_open: true } },
    limits: { few: { rate: "2/h" } },
  });
  t.after(gateway.stop);
  const peer = await connect("legacy", { url: gateway.url, key: "key" });
  t.after(peer.close);
  await peer.call("up__test_simple_text");
  await upstream.stop();
  // The first fails, and the second is past the limit.
  for (const _ of [1, 2]) await Promise.allSettled([peer.call("up__test_simple_text")]);
  await assert.rejects(connect("legacy", { url: gateway.url, key: "wrong" }));

  const folder = scratch();
  const job = { job_name: "kubernetes-pods", static_configs: [{ targets: [new URL(gateway.admin).host] }] };
  const config = join(folder, "prometheus.yml");
  writeFileSync(config, stringify({ global: { scrape_interval: "500ms" }, scrape_configs: [job] }));
  const args = [`--config.file=${config}`, `--storage.tsdb.path=${folder}`, "--web.listen-address=127.0.0.1:0"];
  const prometheus = await start({ command: "prometheus", args }, /"Listening on"/);
  t.after(prometheus.stop);
  const address = /address=(\S+)/.exec(prometheus.line)?.[1];
  const finds = async (query: string) => {
    const response = await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`);
    return response.ok && ((await response.json()) as { data: { result: unknown[] } }).data.result.length > 0;
  };
  await eventually("two scrapes", () => finds("sum_over_time(up[1m]) >= 2"));

  const panels: { targets: { expr: string }[] }[] = read("grafana/toolcrib.json").panels;
  const charts = expressions(panels.flatMap(({ targets }) => targets)).map((query) =>
    query.replaceAll("$job", job.job_name).replace(/\$__(rate_interval|range)/g, "5m"),
  );
  // With `bool`, a comparison gives its series whether or not it holds.
  const alerts = expressions(read("prometheus/alerts.yml").groups[0].rules).map((query) =>
    query.replace(/ or absent.*/, "").replace(/ (>|==) /, " $1 bool "),
  );
  assert.ok(charts.length > 0 && alerts.length > 0);
  for (const query of [...charts, ...alerts]) assert.ok(await finds(query), query);
  assert.ok(!(await finds("sum(toolcrib_no_such_metric) > bool 0")));
});
