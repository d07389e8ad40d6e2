// Real clients of each era use an upstream of each era, over HTTP, through `toolcrib stdio`, and across replicas.

import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { connect, type Peer, textOf } from "./clients/peer.ts";
import { fleet } from "./support/fleet.ts";
import { FRONTS, through, transparent } from "./support/gateway.ts";
import { eventually } from "./support/process.ts";
import { ERAS, fixture } from "./support/servers.ts";

for (const upstreamEra of ERAS) {
  test(`control: the ${upstreamEra} fixture serves its own era alone`, async (t) => {
    const upstream = await fixture(upstreamEra);
    t.after(upstream.stop);
    const other = upstreamEra === "legacy" ? "modern" : "legacy";
    await assert.rejects(connect(other, upstream), /fell back|Unsupported protocol version/);
    const peer = await connect(upstreamEra, upstream);
    t.after(peer.close);
    await exercise(t, peer);
  });

  for (const era of ERAS) {
    test(`a ${era} client, through replicas in turn to a ${upstreamEra} upstream`, async (t) => {
      const upstream = await fixture(upstreamEra);
      t.after(upstream.stop);
      const replicas = await fleet(transparent(upstream));
      t.after(replicas.stop);
      const peer = await connect(era, replicas);
      t.after(peer.close);
      await exercise(t, peer);
    });
  }

  for (const front of FRONTS) {
    for (const era of ERAS) {
      test(`a ${era} client, through toolcrib ${front} to a ${upstreamEra} upstream`, async (t) => {
        const upstream = await fixture(upstreamEra);
        t.after(upstream.stop);
        const peer = await through(t, front, era, upstream);
        await exercise(t, peer);
        if (upstreamEra === "legacy") return;
        await t.test("a task that asks is driven for a client without the tasks extension", async () => {
          const { first, second } = answers(textOf(await peer.call("multi_input")));
          assert.deepEqual([first.content, second.content], [{ confirm: true }, { confirm: true }]);
        });
      });
    }
  }
}

async function exercise(t: TestContext, { client, call, setLogLevel, watch, user }: Peer) {
  await t.test("several questions at once", async () => {
    const { user_name, greeting, client_roots } = answers(
      textOf(await call("test_input_required_result_multiple_inputs")),
    );
    assert.deepEqual(user_name.content, { name: "my name" });
    assert.equal(greeting.content.text, "sampled words");
    assert.deepEqual(client_roots, user.roots());
  });

  await t.test("questions over two rounds, each asked once", async () => {
    user.questions = [];
    const { step1, step2 } = answers(textOf(await call("test_input_required_result_multi_round")));
    assert.deepEqual([step1.content, step2.content], [{ name: "my name" }, { color: "my color" }]);
    assert.equal(user.questions.length, 2);
  });

  await t.test("a prompt that asks", async () => {
    assert.match(JSON.stringify(await client.getPrompt({ name: "test_input_required_result_prompt" })), /my context/);
  });

  await t.test("progress", async () => {
    const steps: unknown[] = [];
    await call("test_tool_with_progress", {}, (step) => steps.push(step));
    assert.deepEqual(steps[0], { progress: 0, total: 100 });
  });

  await t.test("log messages, at the chosen level and above", async () => {
    for (const level of ["warning", "info"] as const) {
      await setLogLevel(level);
      await call("test_tool_with_logging");
    }
    await eventually("the last message", () => user.heard("message").length >= 3);
    assert.deepEqual(
      user.heard("message").map(({ data }) => data),
      ["Tool execution started", "Tool processing data", "Tool execution completed"],
    );
  });

  await t.test("a tool that is added later is announced, and can be called", async () => {
    await watch();
    user.notices = [];
    const name = textOf(await call("test_trigger_tool_change"));
    await eventually("the notice", () => user.heard("tools/list_changed")[0]);
    assert.ok((await client.listTools()).tools.some((tool) => tool.name === name));
    assert.equal(textOf(await call(name)), name);
  });
}

const answers = (text: string) => JSON.parse(text.split("\n")[0]);
