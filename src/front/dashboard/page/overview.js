// Restrictions that match nothing, charts, failing tools, upstream health and recent calls.

import { COUNTS, lastTrouble } from "./activity.js";
import { chart } from "./chart.js";
import { address, attributed, card, figure, h, keyed, link } from "./dom.js";
import { ago, count, duration, number } from "./format.js";
import { table } from "./lists.js";

/** @import { Sample, Status, Upstream } from "./api.js" */

/** @type {Record<string, string>} */
const TONES = { ok: "up", failed: "down", tool_error: "down", refused: "starting", rate_limited: "starting" };
const WORST_FIRST = ["down", "starting", "up", "idle"];

/** @type {import("./main.js").Load} */
export async function overview({ status }) {
  const { url, version } = status;
  const rank = (/** @type {Upstream} */ one) => WORST_FIRST.indexOf(one.state);
  const upstreams = status.upstreams.toSorted((a, b) => rank(a) - rank(b));
  return (lag) => [
    status.restrictions.length > 0 && restrictions(status),
    h("div", "charts", ...charts(status, lag)),
    status.failing.length > 0 && failing(status, lag),
    h(
      "div",
      "columns",
      card("Upstreams", null, h("div", "scroll", ...upstreams.map((one) => upstream(one, lag)))),
      card("Recent calls", "Arguments and results are never kept", h("div", "scroll", recent(status, lag))),
    ),
    h("p", "footer muted", `toolcrib ${version} at `, h("code", "", url), ". Figures are this replica's alone."),
  ];
}

/** @param {Status} status */
function restrictions({ restrictions }) {
  const notices = restrictions.map(({ text, is_near_miss }) => h("p", is_near_miss ? "notice bad" : "notice", text));
  return card("Restrictions that match nothing", count(notices.length, "warning"), h("div", "scroll", ...notices));
}

/**
 * @param {Status} status
 * @param {number} lag
 */
function charts({ history, step, calls, errors }, lag) {
  const plot = (/** @type {(keyof Sample)[]} */ keys, /** @type {(value: number) => string} */ format) => {
    const lines = keys.map((key) => ({ tone: key, values: history.map((sample) => sample[key]) }));
    return chart(lines, step, format, lag);
  };
  const rate = (/** @type {"calls" | "errors"} */ key) =>
    h("p", "figures", figure(lag ? "–" : number(history.at(-1)?.[key] ?? 0), "a second"));
  const timed = history.findLast((sample) => sample.p50 !== null);
  const latency = (/** @type {"p50" | "p95"} */ key) => figure(timed?.[key] ? duration(timed[key]) : "–", key, key);
  return [
    card("Tool calls", `${number(calls)} since start`, rate("calls"), plot(["calls"], number)),
    card("Errors", `${number(calls && (100 * errors) / calls)}% since start`, rate("errors"), plot(["errors"], number)),
    card("Latency", null, h("p", "figures", latency("p50"), latency("p95")), plot(["p95", "p50"], duration)),
  ];
}

/**
 * @param {Status} status
 * @param {number} lag
 */
function failing(status, lag) {
  const list = table(
    "failing",
    status.failing,
    [["Tool", "name", ({ id }) => link(address("activity", { filter: id }), id)], ...COUNTS, lastTrouble(lag)],
    { id: ({ id }) => id },
  );
  return card("Failing tools", link("#activity", "All activity"), list);
}

/**
 * @param {Upstream} one
 * @param {number} lag
 */
function upstream(one, lag) {
  const { name, state, error, problems, transport, revision, tools, withheld, sessions } = one;
  const size = h("span", "muted", ` · ${count(tools, "tool")}`, withheld > 0 && ", ");
  if (withheld) size.append(link("#withheld", `${number(withheld)} withheld`));
  const health = lag ? h("span", "state", `was ${state}`) : h("span", `state ${state}`, state);
  const tone = state === "down" ? "notice bad" : "notice past";
  const entry = h(
    "div",
    "upstream",
    h("div", "spread", h("span", "", h("strong", "", name), size), health),
    h("p", "muted", [transport, revision, count(sessions, "session")].filter(Boolean).join(" · ")),
    one.is_for_accounts_only && h("p", "muted", "Each caller's own account lists its tools."),
    error && h("p", tone, `Last error, ${ago(error.age + lag)}: ${error.text}`),
    ...problems.map((problem) => h("p", "notice", problem)),
  );
  return keyed(name, entry);
}

/**
 * @param {Status} status
 * @param {number} lag
 */
function recent({ recent, url }, lag) {
  return table(
    "recent",
    recent,
    [
      ["Call", "name", (call) => call.tool ?? h("span", "muted", call.method)],
      ["Caller", "caller muted", (call) => attributed(h("span", "", call.caller_name), { title: call.caller })],
      ["Outcome", "", (call) => h("span", `state ${TONES[call.outcome] ?? ""}`, call.outcome.replace("_", " "))],
      ["Took", "number", (call) => duration(call.seconds)],
      ["Ended", "number muted", (call) => ago(call.age + lag)],
    ],
    { none: `No calls yet. Point an MCP client at ${url}` },
  );
}
