//! An agent as tools.

use super::*;

fn accept(answer: &str) -> Value {
    json!({"action": "accept", "content": {"answer": answer}})
}

/// Has the agent ask its question, and gives `reply` in the way of the client's era.
async fn answer_with(client: &Client, era: Era, reply: Value) -> Answer {
    let mut params = json!({"name": "up__send", "arguments": {"message": "ask"}});
    let mut call = client.send(&client.message("tools/call", params.clone()));
    let first = call.next().await;
    if era == Legacy {
        assert_eq!(first["params"]["message"], "Which city?");
        client.send(&json!({"jsonrpc": "2.0", "id": first["id"], "result": reply})).finish().await;
        return call.finish().await;
    }
    let (key, question) = first["result"]["inputRequests"].as_object().unwrap().iter().next().unwrap();
    assert_eq!(question["params"]["message"], "Which city?");
    (params["requestState"], params["inputResponses"]) =
        (first["result"]["requestState"].clone(), json!({key: reply}));
    client.request("tools/call", params).await
}

#[tokio::test]
async fn a_cards_skills_describe_the_tool_feed_search_and_stay_fresh() {
    each(&Kind::VERSIONS, async |kind| {
        let (agent, gateway) = over(kind, "upstreams.up.refresh = '200ms'").await;
        let client = gateway.connect(Legacy).await;
        assert_eq!(client.tools().await, ["up__cancel_task", "up__get_task", "up__send"]);
        assert_has(client.tool("up__send").await["description"].as_str().unwrap(), "Predicts rain and wind");
        assert_eq!(gateway.client(Modern).at("?readonly=true").tools().await, ["up__get_task"]);
        let found = gateway
            .client(Modern)
            .at("?search=true")
            .call("find_tools", json!({"query": "meteorology"}))
            .await;
        assert_eq!(found.string_at("/result/structuredContent/tools/0/name"), "up__send");

        agent.world.send_modify(|world| world.card["skills"][0]["description"] = "Predicts snow".into());
        until("the new card", async || client.tool("up__send").await.to_string().contains("snow")).await;
    })
    .await;
}

#[tokio::test]
async fn artifacts_and_messages_become_content_and_failed_tasks_are_errors() {
    each(&Kind::ALL, async |kind| {
        let (_agent, gateway) = over(kind, "").await;
        for era in Era::BOTH {
            let client = gateway.connect(era).await;
            let done = send(&client, "in \"three\" chunks").await;
            assert_eq!((done.text(), state(&done)), ("in \"three\" chunks", "completed"));
            assert_eq!(done.result()["structuredContent"]["text"], done.text());
            let chat = send(&client, "chat").await;
            assert_eq!(
                (chat.text(), &chat.result()["structuredContent"]["task_id"]),
                ("hello", &Value::Null)
            );
            let mut content = json!([
                {"type": "text", "text": r#"{"rain":true}"#},
                {"type": "image", "data": "AAAA", "mimeType": "image/png"},
                {"type": "resource", "resource": {"uri": "attachment:a%20b.pdf", "blob": "BBBB"}},
                {"type": "resource_link", "uri": "https://example.com/map", "name": "map"},
            ]);
            for (at, name) in ["result", "result", "a b.pdf", "map"].into_iter().enumerate() {
                content[at]["_meta"] = json!({"toolcrib/artifact": name});
            }
            assert_eq!(send(&client, "files").await.result()["content"], content);
            for end in ["failed", "rejected"] {
                let failed = send(&client, end).await;
                assert_eq!((failed.failure(), state(&failed)), ("No sky today.", end));
            }
            assert_has(send(&client, "").await.failure(), "The agent refused: No. (code -32602)");
            assert_has(client.run("up__send").await.failure(), "`message` must be a string");
            assert_has(client.run("up__get_task").await.failure(), "`task_id` is missing");
        }
    })
    .await;
}

#[tokio::test]
async fn a_question_is_put_to_a_client_that_can_answer() {
    each(&Kind::ALL, async |kind| {
        let (_agent, gateway) = over(kind, "").await;
        for era in Era::BOTH {
            let client = gateway.connect(era).await;
            assert_eq!(answer_with(&client, era, accept("Oslo")).await.text(), "sunny in Oslo");
            let declined = answer_with(&client, era, json!({"action": "decline"})).await;
            assert_eq!((declined.text(), state(&declined)), ("Which city?", "input-required"));
        }
    })
    .await;
}

#[tokio::test]
async fn any_other_client_gets_the_question_as_a_result_and_goes_on_by_task_id() {
    each(&Kind::ALL, async |kind| {
        let (agent, gateway) = over(kind, "").await;
        for (era, task) in [(Modern, 0), (Legacy, 2)] {
            let client = gateway.client(era).capabilities(json!({})).connect().await;
            let asked = send(&client, "ask").await;
            assert_eq!((asked.text(), state(&asked)), ("Which city?", "input-required"));
            assert_has(asked.string_at("/result/content/1/text"), task_id(&asked));
            let go_on = async |text| {
                client.call("up__send", json!({"message": text, "task_id": task_id(&asked)})).await
            };
            let done = go_on("Oslo").await;
            assert_eq!((done.text(), task_id(&done)), ("sunny in Oslo", task_id(&asked)));

            // The task has ended, so this starts another in its context.
            assert_ne!(task_id(&go_on("more").await), task_id(&asked));
            let message = agent.seen().into_iter().rev().map(|seen| seen["params"]["message"].clone());
            let message = message.into_iter().find(Value::is_object).unwrap();
            assert_eq!(message["contextId"], format!("context-{task}"));
            assert_eq!(message["referenceTaskIds"], json!([format!("task-{task}")]));
        }
    })
    .await;
}

#[tokio::test]
async fn updates_are_progress_and_cancelling_the_call_cancels_the_task() {
    for era in Era::BOTH {
        each(&Kind::ALL, async |kind| {
            let (agent, gateway) = over(kind, "").await;
            let client = gateway.connect(era).await;
            let params = json!({"name": "up__send", "arguments": {"message": "hold"}, "_meta": {"progressToken": "t"}});
            let request = client.message("tools/call", params);
            let mut call = client.send(&request);
            for (progress, message) in [(1, "submitted"), (2, "thinking")] {
                let expected = json!({"progressToken": "t", "progress": progress, "message": message});
                assert_eq!(call.next().await["params"], expected);
            }
            match era {
                Modern => drop(call),
                Legacy => drop(client.notify("notifications/cancelled", json!({"requestId": request["id"]})).await),
            }
            agent.until_first_is("canceled").await;
        })
        .await;
    }
}

#[tokio::test]
async fn a_task_that_outlasts_the_call_comes_back_to_be_polled_or_cancelled() {
    each(&Kind::ALL, async |kind| {
        let (agent, gateway) = over(kind, "upstreams.up.wait = '100ms'").await;
        let client = gateway.connect(Modern).await;
        let (first, second) = (send(&client, "hold").await, send(&client, "hold").await);
        let about = async |tool, task| client.call(tool, json!({"task_id": task_id(task)})).await;
        assert_has(&first.raw, "still running");
        assert_eq!(state(&about("up__get_task", &first).await), "working");
        agent.release();
        assert_eq!(about("up__get_task", &first).await.text(), "released");
        assert_has(about("up__cancel_task", &first).await.failure(), "-32002");
        let cancelled = about("up__cancel_task", &second).await;
        assert_eq!((state(&cancelled), cancelled.failed()), ("canceled", false));
    })
    .await;
}

#[tokio::test]
async fn a_task_whose_stream_ends_early_is_polled_and_not_sent_again() {
    let (agent, gateway) = over(Kind::CURRENT, "").await;
    let client = gateway.connect(Modern).await;
    let (done, ()) = tokio::join!(send(&client, "hang up"), async {
        until("a poll", async || agent.seen().len() > 1).await;
        agent.release();
    });
    assert_eq!(done.text(), "released");
    assert!(agent.seen()[1..].iter().all(|seen| seen["method"] == "GetTask"));
}

#[tokio::test]
async fn tasks_and_contexts_belong_to_their_caller() {
    let (agent, gateway) = over(Kind::CURRENT, &two_callers()).await;
    let [alice, bob] = ["alice", "bob"].map(|caller| gateway.client(Modern).key(caller));
    let done = send(&alice, "secret").await;
    for tool in ["up__send", "up__get_task", "up__cancel_task"] {
        for id in [task_id(&done), "task-0"] {
            assert_has(
                bob.call(tool, json!({"message": "x", "task_id": id})).await.failure(),
                "Task not found",
            );
        }
    }
    assert_eq!(agent.seen().len(), 1);

    let context = done.string_at("/result/structuredContent/context_id");
    for (client, given, joins) in
        [(&alice, context, true), (&bob, context, false), (&bob, "context-0", false)]
    {
        let answer = client.call("up__send", json!({"message": "chat", "context_id": given})).await;
        assert_eq!(answer.string_at("/result/structuredContent/context_id"), given);
        assert_eq!(agent.seen().pop().unwrap()["params"]["message"]["contextId"] == "context-0", joins);
    }
}

#[tokio::test]
async fn a_card_cannot_send_the_gateways_credentials_to_another_origin() {
    let (agent, other) = (Agent::start(Kind::OLDER).await, Agent::start(Kind::OLDER).await);
    agent.world.send_modify(|world| world.card["url"] = format!("{}/rpc", other.origin).into());
    let gateway = Gateway::start(&[], &(agent.config("up") + "upstreams.up.headers.X-Token = 'ours'")).await;
    gateway.until_up("up", true).await;
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    assert_eq!(send(&gateway.client(Modern).meta("traceparent", trace.into()), "here").await.text(), "here");
    let headers = agent.world.borrow().seen[0].0.clone();
    assert_eq!(headers["x-token"], "ours");
    assert_has(headers["traceparent"].to_str().unwrap(), &trace[..35]);
    assert!(other.seen().is_empty());
}

#[tokio::test]
async fn check_names_what_is_wrong_with_a_card() {
    let agent = Agent::start(Kind::OLDER).await;
    let setup = Setup::new(&[], &agent.config("up"));
    agent.world.send_modify(|world| world.card["preferredTransport"] = "GRPC".into());
    assert_has(&setup.run(&["check"]).await.all, "names no JSON-RPC endpoint");
    agent.world.send_modify(|world| world.card_path = "/elsewhere.json");
    assert_has(&setup.run(&["check"]).await.all, "has no agent card");

    agent.world.send_modify(|world| world.card["preferredTransport"] = "JSONRPC".into());
    let named = Setup::new(&[], &format!("upstreams.up.a2a = '{}/elsewhere.json'", agent.origin));
    let output = named.run(&["check"]).await;
    assert!(output.success, "{}", output.all);
}

#[tokio::test]
async fn an_agent_gives_and_takes_references() {
    let (agent, gateway) = over(Kind::CURRENT, "results.inline_limit = '2KiB'").await;
    for era in Era::BOTH {
        let (client, data) = (gateway.connect(era).await, format!("{era:?} rain ").repeat(1000));
        let first = send(&client, &data).await;
        assert!(first.raw.len() < 2048 && !task_id(&first).is_empty(), "{}", first.raw);
        assert_eq!(state(&first), "completed");
        send(&client, first.string_at("/result/content/1/uri")).await;
        assert_eq!(agent.seen().iter().filter(|seen| seen.to_string().contains(&data)).count(), 2);
    }
}

fn chunk(name: &str, texts: &[&str]) -> Value {
    let parts: Vec<_> = texts.iter().map(|text| json!({"text": text})).collect();
    json!({"artifactId": name, "name": name, "parts": parts})
}

fn shown(answer: &Answer) -> &str {
    answer.string_at("/result/structuredContent/text")
}

#[tokio::test]
async fn parts_stay_apart_chunks_are_joined_and_artifacts_keep_their_names() {
    each(&Kind::ALL, async |kind| {
        let (_agent, gateway) = over(kind, "").await;
        let client = gateway.connect(Modern).await;
        let cut = |pieces: &[&str]| pieces.iter().map(|piece| chunk("a", &[piece])).collect();
        for (chunks, text) in [
            (vec![chunk("a", &["Total: 12", "34 rows"])], "Total: 12\n34 rows"),
            (cut(&["To", "tal:", " 12", "34"]), "Total: 1234"),
            (cut(&["12", "34"]), if kind.streams { "1234" } else { "12\n34" }),
            (cut(&["A", " <high>", "<low> and <high>"]), "A \u{1f600} and \u{fffd}"),
            (vec![chunk("revenue", &["12"]), chunk("cost", &["7"])], "revenue:\n12\ncost:\n7"),
        ] {
            assert_eq!(shown(&send(&client, &json!({"chunks": chunks}).to_string()).await), text);
        }
    })
    .await;
}

#[tokio::test]
async fn only_artifacts_are_stored_each_under_its_name() {
    let (_agent, gateway) = over(Kind::CURRENT, "results.inline_limit = '2KiB'").await;
    let client = gateway.client(Modern).capabilities(json!({}));
    let (rows, said) = (json!(vec![7; 3000]).to_string(), "Is that all? ".repeat(50));
    let file = |name| json!({"raw": "QUFB".repeat(1000), "filename": name});
    let files = json!({"artifactId": "f", "parts": [file("north.csv"), file("south.csv")]});
    for end in ["completed", "input-required", "failed"] {
        let script = json!({"chunks": [chunk("rows", &[&rows]), files], "state": end, "message": said});
        let answer = send(&client, &script.to_string()).await;
        let stored = &answer.result()["structuredContent"]["stored"];
        assert_eq!(column(stored, "name"), ["rows", "north.csv", "south.csv"]);
        let uris = column(stored, "uri");
        assert_eq!(uris, crate::references::links(&answer));
        assert_eq!(client.read(&uris[0]).await.string_at("/result/contents/0/text"), rows);
        for part in ["rows:\n[7,7,", &uris[0], "north.csv", &uris[2], &said] {
            assert_has(shown(&answer), part);
        }
        assert_eq!(shown(&answer).ends_with(task_id(&answer)), end != "completed");
        assert_has(&answer.result()["content"].to_string(), &said);
    }
}

#[tokio::test]
async fn a_failed_poll_never_cancels_the_task() {
    let (agent, gateway) = over(Kind { streams: false, ..Kind::CURRENT }, "").await;
    let client = gateway.connect(Modern).await;
    agent.world.send_modify(|world| world.failing_polls = vec![-32603, 503, -32603]);
    assert_eq!(send(&client, "fine").await.text(), "fine");

    agent.world.send_modify(|world| world.failing_polls = vec![-32602]);
    let lost = send(&client, "hold").await;
    assert_has(lost.failure(), "(code -32602)");
    assert_has(lost.failure(), task_id(&lost));
    assert_eq!(state(&client.call("up__get_task", json!({"task_id": task_id(&lost)})).await), "working");
    assert!(agent.seen().iter().all(|seen| seen["method"] != "CancelTask"));
}

#[tokio::test]
async fn a_task_whose_polls_keep_failing_comes_back_with_the_last_error() {
    let (agent, gateway) = over(Kind { streams: false, ..Kind::CURRENT }, "upstreams.up.wait = '2s'").await;
    let client = gateway.connect(Modern).await;
    agent.world.send_modify(|world| world.failing_polls = vec![401; 100]);
    let refused = send(&client, "hold").await;
    assert_has(refused.failure(), "HTTP 401");

    agent.world.send_modify(|world| (world.failing_polls, world.seen) = Default::default());
    let (dead, ()) = tokio::join!(send(&client, "hold"), async move {
        until("a poll", async || agent.seen().len() > 1).await;
        drop(agent);
    });
    for lost in [refused, dead] {
        assert_eq!((state(&lost), lost.failed()), ("unknown", true));
        assert_has(shown(&lost), "Upstream \"up\"");
        assert_has(shown(&lost), task_id(&lost));
    }
    gateway.until_logged("lost track of a task").await;
}

#[tokio::test]
async fn a_task_that_the_agent_has_forgotten_is_not_left_to_poll() {
    let (agent, gateway) = over(Kind { streams: false, ..Kind::CURRENT }, "").await;
    agent.world.send_modify(|world| world.failing_polls = vec![-32001]);
    let lost = send(&gateway.client(Modern), "hold").await;
    assert_eq!(state(&lost), "failed");
    assert_has(lost.failure(), "no longer knows the task");
}

#[tokio::test]
async fn a_dead_agent_trips_its_breaker_though_its_card_is_served() {
    each(&Kind::VERSIONS, async |kind| {
        let config = "upstreams.up.refresh = '200ms'\nupstreams.up.breaker.probe_interval = '50ms'";
        let (agent, gateway) = over(kind, config).await;
        let client = gateway.client(Modern);
        agent.world.send_modify(|world| world.is_dead = true);
        until("a refusal", async || send(&client, "hi").await.failure().contains("did not run")).await;
        agent.world.send_modify(|world| world.card["skills"][0]["description"] = "Predicts snow".into());
        until("a new card", async || client.tool("up__send").await.to_string().contains("snow")).await;
        assert_lacks(&gateway.log(), "breaker closed");

        // It need not take the probe well.
        agent.world.send_modify(|world| (world.is_dead, world.failing_polls) = (false, vec![500; 1000]));
        gateway.until_logged("breaker closed").await;
        assert_eq!(send(&client, "hi").await.text(), "hi");
    })
    .await;
}

#[tokio::test]
async fn a_long_message_is_stored_beside_a_longer_artifact() {
    let (_agent, gateway) = over(Kind::CURRENT, "results.inline_limit = '4KiB'").await;
    let script = json!({"chunks": [chunk("rows", &[&"7".repeat(40_000)])], "message": "8".repeat(20_000)});
    let answer = send(&gateway.client(Modern), &script.to_string()).await;
    assert!(answer.raw.len() < 4096 && crate::references::links(&answer).len() == 2, "{}", answer.raw);
}
