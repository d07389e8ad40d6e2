// What the Helm chart renders, and what the binary does with it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { createServer, get, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { after, test } from "node:test";
import { parse, stringify } from "yaml";
import { redis } from "../support/fleet.ts";
import { eventually, local, scratch } from "../support/process.ts";
import { fixture } from "../support/servers.ts";
import { runPod, type Secrets } from "./pod.ts";
import { byKind, deploy, digest, manifests, output, saved } from "./support.ts";

const CHART = deploy("helm/toolcrib");
const HOST = "mcp.example.com";

const remote = await fixture("modern");
after(remote.stop);

const configWith = (more = "", sha256 = digest("first")) => `${more}
  log.format = "json"
  upstreams.up.url = "${remote.url}"
  auth.keys.agent = { sha256 = "${sha256}", roles = ["all"] }
  roles.all.allow = ["*"]`;
const reference = (name: string) => `\${${name}}`;

function template(values: object, chart = CHART, ...more: string[]) {
  const all = { image: { repository: "toolcrib" }, config: configWith(), ...values };
  const file = saved("values.json", JSON.stringify(all));
  return output("helm", ["template", "mcp", chart, "--kube-version=1.30.0", "--values", file, ...more]);
}
const render = async (values: object, ...more: string[]) => byKind(await template(values, CHART, ...more));
/** The pods roll when this changes. */
const podOf = async (values: object, ...more: string[]) => (await render(values, ...more)).Deployment.spec.template;

async function ask(url: string, headers: Record<string, string>): Promise<IncomingMessage> {
  const [response] = await once(get(url, { headers, agent: false }), "response");
  return response.resume();
}
const admits = async (url: string, key: string) =>
  (await ask(`${url}/v1/tools`, { authorization: `Bearer ${key}` })).statusCode === 200;

test("the challenge names the URL of the ingress, unless the operator has set another", async (t) => {
  const issuer = `auth.jwt = { issuer = "${new URL(remote.url).origin}", audience = "mcp" }\n`;
  const other = "https://api.example.com/tools";
  const cases: [object, string][] = [
    [{}, `https://${HOST}`],
    [{ ingress: { host: HOST, tlsSecret: "tls" } }, `https://${HOST}`],
    [{ ingress: { host: HOST, scheme: "http" } }, `http://${HOST}`],
    [{ config: configWith(`${issuer}# server.public_url = "${other}"`) }, `https://${HOST}`],
    [{ config: configWith(`${issuer}server.public_url = "${other}"`) }, other],
    [{ env: [{ name: "TOOLCRIB__SERVER__PUBLIC_URL", value: other }] }, other],
    [{ secrets: { TOOLCRIB__SERVER__PUBLIC_URL: other } }, other],
  ];
  for (const [values, base] of cases) {
    const { url } = await runPod(t, await render({ ingress: { host: HOST }, config: configWith(issuer), ...values }));
    for (const host of [HOST, "mcp-toolcrib.default.svc:8750"]) {
      const { statusCode, headers } = await ask(`${url}/mcp`, { host });
      assert.equal(statusCode, 401);
      assert.ok(headers["www-authenticate"]?.includes(`"${base}/.well-known/`), headers["www-authenticate"]);
    }
  }
});

test("a changed key rolls no pod and takes effect, in the config or in either kind of Secret", async (t) => {
  const config = configWith("", reference("KEY"));
  const ways: ((key: string) => [object, Secrets])[] = [
    (key) => [{ config: configWith("", digest(key)) }, {}],
    (key) => [{ config, secrets: { KEY: digest(key) } }, {}],
    (key) => [{ config, envSecret: "own" }, { own: { KEY: digest(key) } }],
  ];
  for (const way of ways) {
    const [[before, old], [later, changed]] = [way("first"), way("second")];
    assert.deepEqual(await podOf(later), await podOf(before));
    const { url, sync } = await runPod(t, await render(before), old);
    assert.ok(await admits(url, "first"));
    sync(await render(later), changed);
    await eventually("the new key", () => admits(url, "second"));
    assert.ok(!(await admits(url, "first")));
  }
});

test("exactly the settings that the gateway cannot reload roll the pods", async () => {
  const source = readFileSync(local("../../src/config/reload.rs"), "utf8");
  const kept = [...source.matchAll(/keep!\((.*)\);/g)].flatMap(([, names]) => names.split(", "));
  assert.ok(kept.includes("server.threads"));
  const checksum = async (config: string) => (await podOf({ config })).metadata.annotations["checksum/config"];
  const usual = await checksum("# nothing");
  for (const key of [...kept, "cluster.name", "cluster.ca_file"]) {
    assert.notEqual(await checksum(key.includes(".") ? `${key} = "x"` : `${key}.any = "x"`), usual, key);
  }
  const reloaded = ["server.max_requests", "admin.sha256", "cluster.secret", "limits.a.rate", "upstreams.a.url"];
  assert.equal(await checksum(reloaded.map((key) => `${key} = "x"`).join("\n")), usual);
  assert.equal(await checksum('{"mcpServers": {}}'), usual);
  // Helm cannot parse these, so any change may need a restart.
  assert.notEqual(await checksum("// one\n{}"), await checksum("// two\n{}"));
});

test("a secret that is read only at the start rolls the pods", async (t) => {
  const existing: Secrets = {};
  const api = await kubernetes(existing);
  t.after(api.stop);
  const config = configWith(`traces.endpoint = "${reference("TRACES")}"`, reference("KEY"));
  const pod = async (entries: Record<string, string>, redis_url = "redis://one") => {
    Object.assign(existing, { own: entries, fleet: { redis_url, secret: entries.KEY ?? "" } });
    return JSON.stringify(await podOf({ config, envSecret: "own", cluster: { secret: "fleet" } }, ...api.flags));
  };
  const usual = await pod({});
  assert.equal(await pod({ KEY: "new" }), usual);
  assert.notEqual(await pod({}, "redis://two"), usual);
  for (const name of ["TRACES", "HTTPS_PROXY"]) {
    assert.notEqual(await pod({ [name]: "new" }), usual);
    const made = (value: string) => podOf({ config, secrets: { [name]: value } });
    assert.notDeepEqual(await made("old"), await made("new"));
  }
});

test("the secret of the replicas is changed with no restart", async (t) => {
  const { cluster, stop } = await redis();
  const rendered = await render({ replicas: 2, cluster: { secret: "fleet" } });
  const [old, next] = [cluster.secret, digest("next")];
  const running = await runPod(t, rendered, { fleet: cluster });
  const joining = await runPod(t, rendered, { fleet: { ...cluster, secret: next, other_secrets: `["${old}"]` } });
  t.after(stop);
  const has = async ({ admin }: { admin: string }, sample: string) =>
    (await (await fetch(new URL("/metrics", admin))).text()).includes(sample);
  await eventually("a stranger", () => has(running, 'toolcrib_cluster_replicas{state="stranger"} 1'));
  running.sync(rendered, { fleet: { ...cluster, other_secrets: `["${next}"]` } });
  for (const pod of [running, joining]) {
    await eventually("the replicas to meet", () => has(pod, 'toolcrib_cluster_replicas{state="connected"} 1'));
  }
});

test("the audit log is written to the volume of state", async (t) => {
  const documented = readFileSync(local("../../docs/audit.md"), "utf8").match(/\[audit\]\nfile = "(.*)"/)?.[1];
  for (const file of [documented, "audit.jsonl", "./audit.jsonl"]) {
    const { url, root } = await runPod(t, await render({ config: configWith(`audit.file = "${file}"`) }));
    assert.ok(!(await admits(url, "wrong")));
    await eventually("a line", () => readFileSync(`${root}/var/lib/toolcrib/audit.jsonl`, "utf8").includes("refused"));
  }
  for (const file of ["a", "~/a"]) {
    const shared = { config: `audit.file = "${file}"`, stateClaim: "state", cluster: { secret: "fleet" } };
    assert.match(await template(shared), /name: TOOLCRIB_POD,.*"\/var\/lib\/toolcrib\/\$\(TOOLCRIB_POD\)-a"/s);
  }
  assert.doesNotMatch(await template({ config: 'audit.file = "/mnt/audit.jsonl"' }), /AUDIT__FILE/);
});

test("the default network policy lets in clients, probes and replicas, and limits nothing that goes out", async () => {
  const { NetworkPolicy, Deployment, ServiceAccount } = await manifests(await template({}));
  const { metadata, spec } = Deployment.spec.template;
  const own = { matchLabels: metadata.labels };
  assert.deepEqual(NetworkPolicy.spec, {
    podSelector: own,
    policyTypes: ["Ingress"],
    ingress: [{ ports: [{ port: 8750 }] }, { ports: [{ port: 8751 }] }, { from: [{ podSelector: own }] }],
  });
  assert.equal(spec.serviceAccountName, ServiceAccount.metadata.name);
});

test("sidecars, an account of the operator's and a narrow policy", async () => {
  const peers = [{ namespaceSelector: { matchLabels: { team: "agents" } } }];
  const sidecar = { name: "files", image: "files:1", volumeMounts: [{ name: "docs", mountPath: "/docs" }] };
  const values = {
    sidecars: [sidecar],
    volumes: [{ name: "docs", emptyDir: {} }],
    secrets: { TOKEN: "a: b\nc" },
    envSecret: "own",
    serviceAccount: { create: false, name: "own" },
    networkPolicy: { clients: peers, monitoring: peers, extraIngress: [{ from: peers }], egress: [{ to: peers }] },
  };
  const { Deployment, NetworkPolicy, ServiceAccount } = await manifests(await template(values));
  const { initContainers, serviceAccountName, volumes } = Deployment.spec.template.spec;
  assert.deepEqual(initContainers, [{ ...sidecar, restartPolicy: "Always" }]);
  assert.deepEqual([serviceAccountName, ServiceAccount, volumes.at(-1).name], ["own", undefined, "docs"]);
  const { ingress, egress, policyTypes } = NetworkPolicy.spec;
  assert.deepEqual([ingress[0].from, ingress[1].from, ingress[3].from, egress[2].to], Array(4).fill(peers));
  assert.deepEqual(policyTypes, ["Ingress", "Egress"]);
});

test("a part that is set to null is left out", async () => {
  const rendered = await render({ ingress: null, serviceAccount: null, networkPolicy: null });
  assert.deepEqual(Object.keys(rendered).sort(), ["ConfigMap", "Deployment", "Service"]);
});

test("the schema names a mistyped value", async () => {
  await assert.rejects(template({ replicaCount: 2 }), /replicaCount/);
  await assert.rejects(template({ ingress: { hosts: [HOST] } }), /hosts/);
  await assert.rejects(template({ ingress: { host: `https://${HOST}` } }), /ingress.host/);
  await assert.rejects(template({ replicas: "many" }), /replicas/);
  await assert.rejects(template({ sidecars: [{ name: "files" }] }), /image/);
});

test("an upgrade with --reuse-values, which has none of the newer defaults, works", async () => {
  const chart = join(scratch(), "toolcrib");
  cpSync(CHART, chart, { recursive: true });
  const defaults = parse(readFileSync(join(CHART, "values.yaml"), "utf8"));
  for (const newer of ["secrets", "serviceAccount", "networkPolicy", "sidecars"]) delete defaults[newer];
  delete defaults.ingress.scheme;
  writeFileSync(join(chart, "values.yaml"), stringify(defaults));
  const values = { image: { repository: "toolcrib", tag: 7 }, ingress: { host: HOST }, envSecret: "own", global: {} };
  const text = await template(values, chart);
  assert.deepEqual(Object.keys(await manifests(text)).sort(), ["ConfigMap", "Deployment", "Ingress", "Service"]);
  assert.ok(text.includes(`"https://${HOST}"`));
});

/** As much of Kubernetes' API as Helm needs for a dry run in which it looks up `secrets`. */
async function kubernetes(secrets: Secrets) {
  const kinds = ["Secret", "ConfigMap", "Service", "ServiceAccount", "Deployment", "NetworkPolicy"];
  const resources = kinds.map((kind) => ({ kind, name: `${kind.toLowerCase()}s`, namespaced: true }));
  const groups = ["apps", "networking.k8s.io"].map((name) => ({
    name,
    versions: [{ groupVersion: `${name}/v1`, version: "v1" }],
  }));
  const server = createServer(({ url = "" }, response) => {
    const secret = secrets[url.split("/secrets/")[1]];
    const data = Object.fromEntries(Object.entries(secret ?? {}).map(([name, value]) => [name, btoa(value)]));
    const discovery = { gitVersion: "v1.30.0", versions: ["v1"], groups, resources };
    if (!secret && url.includes("/namespaces/")) response.statusCode = 404;
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify(secret ? { apiVersion: "v1", kind: "Secret", data } : discovery));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const place = [`--kube-apiserver=${address}`, `--kubeconfig=${saved("kubeconfig", "")}`];
  return { flags: ["--dry-run=server", "--disable-openapi-validation", ...place], stop: () => void server.close() };
}
