// A client's config for a view, with a button that copies it.

import { button, h } from "./dom.js";
import { remember } from "./screen.js";

/**
 * @param {string} base The gateway's MCP endpoint.
 * @param {URLSearchParams} query
 * @param {boolean} needsKey
 */
export function snippet(base, query, needsKey) {
  const declared = new URLSearchParams([...query].filter(([key]) => key !== "as" && key !== "path"));
  const url = new URL(query.has("path") ? `${base}/${encodeURIComponent(query.get("path") ?? "")}` : base);
  if (["0.0.0.0", "[::]"].includes(url.hostname)) url.hostname = location.hostname;
  url.search = String(declared).replaceAll("%2C", ",");
  const headers = needsKey ? { Authorization: "Bearer YOUR_KEY" } : undefined;
  const text = JSON.stringify({ mcpServers: { toolcrib: { type: "http", url, headers } } }, null, 2);
  const [copied, setCopied] = remember("copied", "");
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(text);
    } catch {
      // Browsers offer the clipboard only over HTTPS and on loopback. Elsewhere the selection has to do.
      getSelection()?.selectAllChildren(/** @type {Element} */ (document.querySelector(".snippet pre")));
    }
  };
  return h("div", "snippet", h("pre", "", text), button("", copied === text ? "Copied" : "Copy", copy));
}
