// The gateway's JSON endpoints, and their types. Ages and durations are in seconds.

/**
 * @typedef {object} Upstream
 * @property {string} name
 * @property {"up" | "idle" | "down" | "starting"} state
 * @property {boolean} is_for_accounts_only Whether only callers' own accounts can list it.
 * @property {{ age: number, text: string } | null} error The last one, also after it has recovered.
 * @property {string[]} problems
 * @property {string} transport
 * @property {string | null} revision
 * @property {number} tools
 * @property {number} withheld
 * @property {number} sessions
 *
 * @typedef {{ calls: number, errors: number, p50: number | null, p95: number | null }} Sample
 * @typedef {{ age: number, seconds: number, caller: string, method: string, tool: string | null, outcome: string }} Call
 *
 * @typedef {object} Status
 * @property {string} version
 * @property {string} url
 * @property {string[]} faults What is wrong with the gateway itself.
 * @property {{ text: string, is_near_miss: boolean }[]} restrictions Those that match nothing as they are written.
 * @property {number} tools
 * @property {number} groups
 * @property {number} skills
 * @property {number} calls
 * @property {number} errors
 * @property {Upstream[]} upstreams
 * @property {number} step The time between samples.
 * @property {Sample[]} history
 * @property {Call[]} recent
 *
 * @typedef {{ name: string, description: string, tokens: number, read_only: boolean }} Tool
 * @typedef {{ skill: string, kind: "empty" | "doubtful", reason: string, next_step: string }} Flag
 *
 * @typedef {object} Bundle A group or a skill.
 * @property {string} name
 * @property {string} description
 * @property {string | null} note
 * @property {Flag | null} flag
 * @property {number[]} tools
 * @property {string[]} unresolved
 *
 * @typedef {{ tools: Tool[], groups: Bundle[], skills: Bundle[], problems: string[], callers: string[] }} Catalog
 *
 * @typedef {{ name: string, tokens: number, reason: string }} Explained
 * @typedef {object} View
 * @property {Explained[]} tools
 * @property {Explained[]} hidden
 * @property {string[]} unresolved
 * @property {Flag[]} flagged
 * @property {number} tokens
 * @property {number} catalog_tools
 * @property {number} catalog_tokens
 * @property {boolean} needs_key
 *
 * @typedef {{ upstream: string, name: string, reason: string, diff: string | null }} Withheld
 * @typedef {{ status: Status, catalog: Catalog, view: View, withheld: Withheld[] }} Endpoints
 */

const PATIENCE_MS = 10_000;

/**
 * @template {keyof Endpoints} Name
 * @param {Name} name
 * @param {URLSearchParams} [query]
 * @returns {Promise<Endpoints[Name]>}
 */
export async function get(name, query) {
  // `fetch` refuses a base that holds a user and a password, as the page's own address may.
  const url = new URL(`api/${name}?${query ?? ""}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.ok) return response.json();
  throw new Error(response.status === 400 ? (await response.json()).error : await response.text());
}
