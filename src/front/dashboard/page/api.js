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
 *
 * @typedef {object} Call
 * @property {number} age
 * @property {number} seconds
 * @property {string} caller
 * @property {string} caller_name
 * @property {string} method
 * @property {string | null} tool
 * @property {string} outcome
 *
 * @typedef {{ age: number, outcome: string, reason: string | null }} Trouble
 *
 * @typedef {object} Row The counts of a tool, a caller or a limit.
 * @property {string} id
 * @property {string} [name] A caller's own name, or that of the caller whom a limit last refused.
 * @property {string[]} [roles] A caller's.
 * @property {number} calls
 * @property {number} failures
 * @property {number} refusals
 * @property {Trouble | null} last_failure
 * @property {Trouble | null} last_refusal
 *
 * @typedef {object} Budget
 * @property {string} limit
 * @property {string} owner
 * @property {string | null} caller
 * @property {string | null} role It is empty for the callers who have none.
 * @property {"rate" | "daily" | "monthly"} measure
 * @property {number} left
 * @property {number} of
 * @property {number} refills_in_seconds
 *
 * @typedef {object} Activity
 * @property {Row} totals
 * @property {Row[]} tools
 * @property {Row[]} callers
 * @property {Row[]} limits
 * @property {boolean} has_dropped_tools
 * @property {boolean} has_dropped_callers
 * @property {{ budgets: Budget[], total: number, is_local: boolean }} budgets The most spent come first.
 *
 * @typedef {object} Status
 * @property {string} version
 * @property {string} url
 * @property {number} serial It changes whenever the catalog may have.
 * @property {string[]} faults What is wrong with the gateway itself.
 * @property {{ text: string, is_near_miss: boolean }[]} restrictions Those that match nothing as they are written.
 * @property {number} tools
 * @property {number} groups
 * @property {number} skills
 * @property {number} calls
 * @property {number} errors
 * @property {Row[]} failing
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
 * @property {{ tool: number, name: string | null, description: string | null, tokens: number }[]} changes
 * @property {string[]} unresolved
 *
 * @typedef {{ tools: Tool[], groups: Bundle[], skills: Bundle[], problems: string[], callers: string[] }} Catalog
 *
 * @typedef {{ id: string, name: string }} Person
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
 * @property {Person & { roles: string[], basis: "config" | "sign_in" | "last_request" }} caller
 * @property {{ title: string, reasons: string[] } | null} refusal Set if the gateway would refuse to list anything.
 *
 * @typedef {object} Withheld
 * @property {string} upstream
 * @property {string} name As its upstream calls it.
 * @property {string} shown As callers would.
 * @property {string | null} description
 * @property {string[]} groups
 * @property {string} reason
 * @property {string | null} diff
 *
 * @typedef {object} Endpoints
 * @property {Status} status
 * @property {Activity} activity
 * @property {Catalog} catalog
 * @property {Person[]} people
 * @property {View} view
 * @property {Withheld[]} withheld
 */

const PATIENCE_MS = 10_000;

/** The gateway answers, and does not let the page in. */
export class RefusedError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** The query names what does not exist. */
export class BadRequestError extends Error {}

/**
 * @template {keyof Endpoints} Name
 * @param {Name} name
 * @param {URLSearchParams} [query]
 * @returns {Promise<Endpoints[Name]>}
 */
export async function get(name, query) {
  // `fetch` refuses a base that holds a user and a password, as the page's own address may.
  const url = new URL(`api/${name}?${query ?? ""}`, location.origin + location.pathname);
  // With this header a missing key is an error for the page to show, and no prompt that holds the request.
  const headers = { "X-Requested-With": "dashboard" };
  const response = await fetch(url, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.ok) return response.json();
  if (response.status === 400) throw new BadRequestError((await response.json()).error);
  const text = await response.text();
  throw [401, 403].includes(response.status) ? new RefusedError(response.status, text.trim()) : new Error(text);
}

/** @type {Map<string, { serial: number, answer: unknown }>} */
const kept = new Map();

/**
 * As `get`, for the large answers that change only with the catalog.
 * @template {"catalog" | "withheld"} Name
 * @param {Name} name
 * @param {Status} status
 */
export async function ofCatalog(name, { serial }) {
  const known = kept.get(name);
  const answer = known?.serial === serial ? known.answer : await get(name);
  kept.set(name, { serial, answer });
  return /** @type {Endpoints[Name]} */ (answer);
}
