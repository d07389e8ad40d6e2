// Calls, failures and refusals by tool, by caller and by limit, and the quota that is left.

import { get } from "./api.js";
import { address, attributed, bar, card, chip, h, link, notices } from "./dom.js";
import { ago, count, number, span } from "./format.js";
import { filter, table } from "./lists.js";
import { remember } from "./screen.js";

/**
 * @import { Activity, Budget, Row } from "./api.js"
 * @import { Column } from "./lists.js"
 * @typedef {"calls" | "failures" | "refusals"} Measure
 */

/** @type {[Measure, string, string][]} Each with its heading, and its tone where it is not 0. */
const MEASURES = [
  ["calls", "Calls", ""],
  ["failures", "Failures", "toned down"],
  ["refusals", "Refusals", "toned starting"],
];
const FIRST_ROWS = 10;
const DROPPED = "There were too many to keep all. The busiest, and those with the most failures and refusals, stay.";
const UNLISTED =
  "After a restart, the budget of a person, a certificate, an upstream, a tool or a group is listed from its next call. " +
  "What it has used still counts.";

/** @type {Column<Row>[]} */
export const COUNTS = MEASURES.map(([measure, heading, tone]) => [
  heading,
  "number",
  (row) => h("span", row[measure] ? tone : "muted", number(row[measure])),
]);

/**
 * @param {number} lag
 * @returns {Column<Row>}
 */
export function lastTrouble(lag) {
  const line = (/** @type {Row["last_failure"]} */ last) => {
    if (!last) return null;
    return h("div", "", `${ago(last.age + lag)}: ${last.reason ?? last.outcome.replace("_", " ")}`);
  };
  const cell = (/** @type {Row} */ { last_failure, last_refusal }) =>
    (last_failure || last_refusal) && h("div", "", line(last_failure), line(last_refusal));
  return ["Last error", "remark muted", cell];
}

/** @type {import("./main.js").Load} */
export async function activity({ query }) {
  const all = await get("activity");
  return (lag) => {
    const { box, matches } = filter("Filter by tool, caller or limit", query.get("filter"));
    const [order, setOrder] = remember("order", /** @type {Measure} */ ("failures"));
    const orders = MEASURES.map(([measure, label]) =>
      chip("radio", label, measure === order, () => setOrder(measure), "order"),
    );
    const sorter = h("div", "chips", h("span", "muted", "Sort by"), ...orders);
    const found = (/** @type {Row[]} */ rows) =>
      rows
        .filter((row) => matches(row.id, row.name))
        .sort((a, b) => b[order] - a[order] || b.calls - a.calls || a.id.localeCompare(b.id));
    const names = new Map(all.callers.map(({ id, name }) => [id, name]));
    const budgets = all.budgets.budgets.filter((one) => matches(one.limit, one.owner, names.get(one.caller ?? "")));
    return [
      h("div", "toolbar", box, attributed(sorter, { role: "radiogroup", "aria-label": "Sort by" })),
      byTool(all, found(all.tools), lag),
      byCaller(all, found(all.callers), lag),
      byLimit(all, found(all.limits), lag),
      all.limits.length > 0 && quotas(all.budgets, budgets, names),
      h("p", "footer muted", "Calls are counted by this replica alone, since it started."),
    ];
  };
}

/**
 * @param {string} kind
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 */
const rowTable = (kind, rows, columns) =>
  table(kind, rows, columns, { none: `No ${kind}s to show.`, first: FIRST_ROWS, id: ({ id }) => id });

/**
 * @param {Activity} all
 * @param {Row[]} rows
 * @param {number} lag
 */
function byTool({ totals, tools, has_dropped_tools }, rows, lag) {
  const [calls, failures, refusals] = MEASURES.map(([key]) => tools.reduce((sum, row) => sum - row[key], totals[key]));
  const others = `Other calls: ${number(calls)}, with ${count(failures, "failure")} and ${count(refusals, "refusal")}.`;
  const remark = `${others} They named a built-in tool, or one that ${has_dropped_tools ? "has no row" : "is not served"}.`;
  return card(
    "By tool",
    count(rows.length, "tool"),
    ...notices(has_dropped_tools ? [DROPPED] : []),
    rowTable("tool", rows, [["Tool", "name", ({ id }) => id], ...COUNTS, lastTrouble(lag)]),
    calls > 0 && h("p", "entry footer muted", remark),
  );
}

/**
 * @param {Activity} all
 * @param {Row[]} rows
 * @param {number} lag
 */
function byCaller({ budgets: { budgets }, has_dropped_callers }, rows, lag) {
  const owned = budgets.filter((one) => one.measure !== "rate" && (one.caller ?? one.role) !== null);
  const tightest = (/** @type {Row} */ { id, roles = [] }) => {
    const held = roles.length > 0 ? roles : [""];
    return owned.find(({ caller, role }) => (caller === null ? role !== null && held.includes(role) : caller === id));
  };
  /** @type {Column<Row>[]} */
  const quota = [["Quota left", "quota", (row) => left(tightest(row), "limit")]];
  return card(
    "By caller",
    count(rows.length, "caller"),
    ...notices(has_dropped_callers ? [DROPPED] : []),
    rowTable("caller", rows, [
      ["Caller", "caller", ({ id, name = id }) => named(link(address("view", { as: id }), name), id !== name && id)],
      ...COUNTS,
      ...(owned.length > 0 ? quota : []),
      lastTrouble(lag),
    ]),
  );
}

/**
 * @param {Activity} all
 * @param {Row[]} rows
 * @param {number} lag
 */
function byLimit({ budgets: { budgets } }, rows, lag) {
  const last = (/** @type {Row} */ { last_refusal, name }) => last_refusal && `${ago(last_refusal.age + lag)}: ${name}`;
  const tightest = (/** @type {Row} */ { id }) => budgets.find((one) => one.limit === id);
  return card(
    "By limit",
    count(rows.length, "limit"),
    rowTable("limit", rows, [
      ["Limit", "name", ({ id }) => id],
      COUNTS[2],
      ["Least left", "quota", (row) => left(tightest(row), "owner")],
      ["Last refused", "remark muted", last],
    ]),
  );
}

/**
 * @param {Activity["budgets"]} all
 * @param {Budget[]} found
 * @param {Map<string, string | undefined>} names Of callers, by id.
 */
function quotas({ budgets, total, is_local }, found, names) {
  const owner = (/** @type {Budget} */ { caller, owner }) => {
    const name = names.get(caller ?? "") ?? owner;
    return named(name, name !== owner && owner);
  };
  const list = table(
    "budgets",
    found,
    [
      ["Limit", "name", (one) => one.limit],
      ["For", "caller", owner],
      ["Kind", "", (one) => h("span", "tag", one.measure)],
      ["Used", "number", (one) => number(one.of - one.left)],
      ["Left", "quota", (one) => left(one)],
      ["Full again in", "number muted", (one) => one.refills_in_seconds > 0 && span(one.refills_in_seconds)],
    ],
    { none: "No budgets to show.", first: FIRST_ROWS },
  );
  const size = total > budgets.length ? `The ${number(budgets.length)} most spent of ` : "";
  const remarks = notices(
    is_local ? ["Redis does not answer, so these figures may lack what other replicas have used."] : [],
  );
  return card("Quota left", size + count(total, "budget"), ...remarks, list, h("p", "entry footer muted", UNLISTED));
}

/**
 * @param {import("./dom.js").Child} name
 * @param {string | false} id
 */
const named = (name, id) => h("div", "", name, id && h("small", "muted", id));

/**
 * @param {Budget | undefined} budget
 * @param {"limit" | "owner"} [detail]
 */
function left(budget, detail) {
  if (!budget) return null;
  const amount = h("span", budget.left ? "" : "toned down", `${number(budget.left)} of ${number(budget.of)}`);
  return h("div", "", amount, bar(budget.left / budget.of), detail ? h("small", "muted", budget[detail]) : null);
}
