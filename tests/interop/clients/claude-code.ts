// Claude Code in an empty home folder, with a scripted model on loopback in place of a real one.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";
import { local, scratch } from "../support/process.ts";
import type { Arguments } from "./peer.ts";

export type Call = [name: string, input: Arguments];

/** The calls that the model makes, one a turn, by the prompt that starts its conversation. */
export type Script = Record<string, Call[]>;

/** What the model was sent in one conversation. */
export interface Seen {
  /** The MCP tools that it was offered at first. Claude Code names them in a message, and defines them on request. */
  tools: string[];
  results: string[];
  /** The system prompt and every message, as JSON. */
  context: string;
}

interface Block {
  type: string;
  text?: string;
  content?: string | Block[];
}

interface Request {
  system?: unknown;
  tools?: { name: string }[];
  messages: { content: string | Block[] }[];
}

const textOf = (content: string | Block[] = ""): string =>
  typeof content === "string" ? content : content.map((block) => block.text ?? "").join("\n");

/** Gives the script's first prompt to Claude Code, in a trusted project that holds `files`. */
export async function claudeCode(files: Record<string, string>, allowed: string[], script: Script) {
  const [home, project] = [scratch(), scratch()];
  writeFileSync(
    join(home, ".claude.json"),
    JSON.stringify({ projects: { [project]: { hasTrustDialogAccepted: true } } }),
  );
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(project, name)), { recursive: true });
    writeFileSync(join(project, name), text);
  }
  const model = await scriptedModel(script);
  const env = {
    PATH: process.env.PATH,
    HOME: home,
    ANTHROPIC_BASE_URL: model.url,
    ANTHROPIC_API_KEY: "scripted",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    DISABLE_AUTOUPDATER: "1",
    // Whatever else it tries to reach ends at the scripted model, which refuses it.
    HTTPS_PROXY: model.url,
    HTTP_PROXY: model.url,
    NO_PROXY: "127.0.0.1",
  };
  const program = local("node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs");
  const args = [
    program,
    "--print",
    Object.keys(script)[0],
    "--permission-mode",
    "default",
    "--allowedTools",
    ...allowed,
  ];
  try {
    const running = promisify(execFile)(process.execPath, args, { cwd: project, env, timeout: 120_000 });
    running.child.stdin?.end();
    assert.equal((await running).stdout.trim(), "Done.");
    return model.seen;
  } finally {
    model.stop();
  }
}

/** As much of Anthropic's Messages API as Claude Code needs. */
async function scriptedModel(script: Script) {
  const seen: Record<string, Seen> = {};
  const server = createServer(async (request, response) => {
    if (request.url?.split("?")[0] !== "/v1/messages") return response.writeHead(404).end();
    const { system, tools = [], messages } = (await json(request)) as Request;
    const prompt = Object.keys(script).find((prompt) => textOf(messages[0].content).includes(prompt));
    if (!prompt) return reply(response);
    const blocks = messages.flatMap(({ content }) => (typeof content === "string" ? [] : content));
    const results = blocks.filter(({ type }) => type === "tool_result").map(({ content }) => textOf(content));
    const named = [tools.map(({ name }) => name), messages.map(({ content }) => textOf(content))].flat().join("\n");
    const offered = seen[prompt]?.tools ?? [...new Set(named.match(/^mcp__\w+/gm))].toSorted();
    seen[prompt] = { tools: offered, results, context: JSON.stringify([system, messages]) };
    return reply(response, script[prompt][results.length]);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, seen, stop: () => server.close().closeAllConnections() };
}

/** Streams a message that makes `call`, or else ends the conversation. */
function reply(response: ServerResponse, call?: Call) {
  const [id, usage] = [crypto.randomUUID(), { input_tokens: 1, output_tokens: 1 }];
  const [content_block, delta] = call
    ? [
        { type: "tool_use", id, name: call[0], input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(call[1]) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text: "Done." },
      ];
  const events = [
    {
      type: "message_start",
      message: { id, type: "message", role: "assistant", model: "scripted", content: [], usage },
    },
    { type: "content_block_start", index: 0, content_block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
}
