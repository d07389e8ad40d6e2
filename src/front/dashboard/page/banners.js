// What the frame says on every page: the gateway's faults, its health, and whether the page is up to date.

import { RefusedError } from "./api.js";
import { button, h } from "./dom.js";
import { ago, clock, count } from "./format.js";
import { patch } from "./patch.js";

/** @import { Status } from "./api.js" */

const [health, banner, pause] = ["#health", "#banner", "#pause"].map(
  (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)),
);

/** @param {Status} status */
export function showHealth({ faults, upstreams }) {
  const state = ["down", "starting"].find((state) => upstreams.some((one) => one.state === state)) ?? "up";
  const inState = upstreams.filter((upstream) => upstream.state === state).length;
  document.body.classList.remove("stale");
  patch(banner, ...faults.map((fault) => h("p", "notice bad", fault)));
  patch(health, h("span", `state ${state}`, `${count(inState, "upstream")} ${state}`));
}

/**
 * @param {unknown} error Why the gateway could not be read.
 * @param {number} [readAt] When the figures on the page were, if it has any.
 */
export function showOutage(error, readAt) {
  const dated = readAt ? ` The figures below are from ${clock(readAt)}, ${ago((Date.now() - readAt) / 1000)}.` : "";
  const refusal = error instanceof RefusedError ? error : null;
  const needsKey = refusal?.status === 401;
  const [state, text] = needsKey
    ? ["Signed out", "The dashboard now needs the admin key, or a newer one. Sign in with it as the password."]
    : refusal
      ? ["Closed", refusal.message]
      : ["Offline", "The gateway does not answer. This page keeps trying."];
  // Loading the page again has the browser ask for the key.
  const signIn = needsKey && button("action", "Sign in", () => location.reload());
  document.body.classList.add("stale");
  patch(banner, h("p", "notice bad", text, dated, signIn));
  patch(health, h("span", "state down", state));
}

/** @param {number | null} since When the page stopped taking new figures, if it has. */
export function showPause(since) {
  const resume = button("action", "Resume", () => getSelection()?.removeAllRanges());
  patch(pause, since !== null && h("p", "", `Paused at ${clock(since)}, while text is selected.`, resume));
}
