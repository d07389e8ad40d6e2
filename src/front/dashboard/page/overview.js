// Restrictions that match nothing, charts, upstream health and recent calls.

import { chart } from "./chart.js";
import { ago, card, count, duration, empty, h, link, number, refresh, table } from "./dom.js";

/** @import { Call, Sample, Status, Upstream } from "./api.js" */

/** @type {Record<string, string>} */
const TONES = { ok: "up", failed: "down", tool_error: "down", refused: "starting", rate_limited: "starting" };
const WORST_FIRST = ["down", "starting", "up", "idle"];

/** @type {import("./main.js").Open} */
export async function overview({ url, version }) {
  const [figures, health, calls] = [h("div", "charts"), h("div", "scroll"), h("div", "scroll")];
  const idle = h("div");
  const content = [
    idle,
    figures,
    h(
      "div",
      "columns",
      card("Upstreams", null, health),
      card("Recent calls", "Arguments and results are never kept", calls),
    ),
    h("p", "footer muted", `toolcrib ${version} at `, h("code", "", url), ". Figures are this replica's alone."),
  ];
  const update = (/** @type {Status} */ status) => {
    const rank = (/** @type {Upstream} */ one) => WORST_FIRST.indexOf(one.state);
    idle.hidden = status.restrictions.length === 0;
    refresh(idle, restrictions(status));
    refresh(figures, ...charts(status));
    refresh(health, ...status.upstreams.toSorted((a, b) => rank(a) - rank(b)).map(upstream));
    refresh(calls, status.recent.length ? recent(status.recent) : empty(`No calls yet. Point an MCP client at ${url}`));
  };
  return { content, update };
}

/** @param {Status} status */
function restrictions({ restrictions }) {
  const notices = restrictions.map(({ text, is_near_miss }) => h("p", is_near_miss ? "notice bad" : "notice", text));
  return card("Restrictions that match nothing", count(notices.length, "warning"), h("div", "scroll", ...notices));
}

/** @param {Status} status */
function charts({ history, step, calls, errors }) {
  const line = (/** @type {keyof Sample} */ key) => ({ tone: key, values: history.map((sample) => sample[key]) });
  const figure = (/** @type {string} */ value, /** @type {string} */ unit, tone = "") =>
    h("span", "figure", h("strong", "", value), h("span", tone && `key ${tone}`, unit));
  const now = history.at(-1);
  const timed = history.findLast((sample) => sample.p50 !== null);
  const latency = (/** @type {"p50" | "p95"} */ key) => figure(timed?.[key] ? duration(timed[key]) : "–", key, key);
  return [
    card(
      "Tool calls",
      `${number(calls)} since start`,
      h("p", "figures", figure(number(now?.calls ?? 0), "a second")),
      chart([line("calls")], step, number),
    ),
    card(
      "Errors",
      `${number(calls && (100 * errors) / calls)}% since start`,
      h("p", "figures", figure(number(now?.errors ?? 0), "a second")),
      chart([line("errors")], step, number),
    ),
    card(
      "Latency",
      null,
      h("p", "figures", latency("p50"), latency("p95")),
      chart([line("p95"), line("p50")], step, duration),
    ),
  ];
}

/** @param {Upstream} one */
function upstream(one) {
  const { name, state, error, problems, transport, revision, tools, withheld, sessions } = one;
  const size = h("span", "muted", ` · ${count(tools, "tool")}`, withheld > 0 && ", ");
  if (withheld) size.append(link("#withheld", `${number(withheld)} withheld`));
  return h(
    "div",
    "upstream",
    h("div", "spread", h("span", "", h("strong", "", name), size), h("span", `state ${state}`, state)),
    h("p", "muted", [transport, revision, count(sessions, "session")].filter(Boolean).join(" · ")),
    one.is_for_accounts_only && h("p", "muted", "Each caller's own account lists its tools."),
    error && h("p", state === "down" ? "notice bad" : "notice past", `Last error, ${ago(error.age)}: ${error.text}`),
    ...problems.map((problem) => h("p", "notice", problem)),
  );
}

/** @param {Call[]} calls */
function recent(calls) {
  return table(calls, [
    ["Call", "name", (call) => call.tool ?? h("span", "muted", call.method)],
    ["Caller", "muted", (call) => call.caller],
    ["Outcome", "", (call) => h("span", `state ${TONES[call.outcome] ?? ""}`, call.outcome.replace("_", " "))],
    ["Took", "number", (call) => duration(call.seconds)],
    ["Ended", "number muted", (call) => ago(call.age)],
  ]);
}
