//! What spans say.

use super::*;

#[tokio::test]
async fn a_call_joins_its_caller_to_its_upstream() {
    each_pair(&Wire::TRANSPORTS, async |wire, era| {
        let (collector, mock, gateway) = traced(wire, "").await;
        let client = gateway.connect(era).await.header("traceparent", OTHER);
        let meta = json!({"traceparent": PARENT, "tracestate": "a=1"});
        client.request("tools/call", json!({"name": "up__count", "_meta": meta})).await.text();

        let [sent, served] = collector.spans(gateway, "tools/call").await.try_into().unwrap();
        for span in [&sent, &served] {
            assert_span(span, json!({
                "trace": TRACE, "failed": false, "error.type": null, "service.name": "toolcrib",
                "mcp.method.name": "tools/call", "gen_ai.operation.name": "execute_tool", "toolcrib.upstream": "up",
            }));
            assert!(span["jsonrpc.request.id"].is_string());
        }
        assert_span(&served, json!({
            "name": "tools/call up__count", "kind": "SERVER", "parent": PARENT[36..52], "links": [OTHER[36..52]],
            "gen_ai.tool.name": "up__count", "network.transport": "tcp", "client.address": "127.0.0.1",
            "mcp.protocol.version": if era == Modern { MODERN } else { "2025-11-25" },
            "toolcrib.api": "mcp", "toolcrib.outcome": "ok",
        }));
        assert_eq!(served["mcp.session.id"].as_str().map(str::len), (era == Legacy).then_some(32));
        assert_span(&sent, json!({
            "name": "tools/call count", "kind": "CLIENT", "parent": served["id"], "gen_ai.tool.name": "count",
            "mcp.protocol.version": mock.script().revision,
            "network.transport": if wire.is_stdio() { "pipe" } else { "tcp" },
            "server.port": (!wire.is_stdio()).then(|| mock.address.port()),
        }));
        let passed = traceparent(&sent);
        assert_eq!(received(&mock, "traceparent"), [Some(passed.clone()), (!wire.is_stdio()).then_some(passed)]);
        assert_eq!(received(&mock, "tracestate")[0].as_deref(), Some("a=1"));
    })
    .await;
}

#[tokio::test]
async fn names_hold_only_known_tools_and_prompts() {
    let (collector, _mock, gateway) = traced(ModernJson, "").await;
    let client = gateway.client(Modern);
    client.tools().await;
    client.request("prompts/get", json!({"name": "up__greet"})).await.result();
    client.read("mock://up/readme").await.result();
    client.run("made_up").await.code();
    let searching = client.at("?search=true");
    searching.run("find_tools").await.result();
    searching.call("call_tool", json!({"name": "up__count"})).await.text();

    let mut spans = collector.spans(gateway, "").await;
    spans.retain(|span| span["kind"] == "SERVER");
    assert_eq!(
        column(&json!(spans), "name"),
        [
            "tools/list",
            "prompts/get up__greet",
            "resources/read",
            "tools/call",
            "tools/call find_tools",
            "tools/call up__count",
        ]
    );
    assert_span(&spans[1], json!({"gen_ai.prompt.name": "up__greet", "gen_ai.operation.name": null}));
    assert_span(&spans[2], json!({"mcp.resource.uri": "mock://up/readme", "parent": ""}));
    assert_span(&spans[3], json!({"gen_ai.tool.name": "made_up", "error.type": "-32602", "failed": true}));
}

#[tokio::test]
async fn failures_are_marked_and_no_argument_result_or_credential_is_exported() {
    let (collector, mock) = (Collector::start().await, Mock::start("up", ModernJson));
    let gateway = Gateway::start(&[&mock], &(collector.config("") + &two_callers())).await;
    let client = gateway.connect_as(Legacy, "alice").await;
    client.call("up__echo", json!({"text": "private words"})).await.text();
    client.provoke(&[&responding(r#"{"content":[{"type":"text","text":"private"}],"isError":true}"#)]).await;
    client.provoke(&[r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32050,"message":"private"}}"#]).await;
    client.run("up__drop").await.failure();
    client.read("mock://user:private@up/notes/1?token=private").await;

    let spans = collector.spans(gateway, "tools/call").await;
    let kinds =
        json!([null, null, "tool_error", "tool_error", "-32050", "-32050", "interrupted", "tool_error"]);
    assert_eq!(Value::from_iter(spans.iter().map(|span| span["error.type"].clone())), kinds);
    assert!(spans.iter().all(|span| span["failed"] == span["error.type"].is_string()));
    assert_span(&spans[5], json!({"rpc.response.status_code": "-32050", "toolcrib.caller": "key:alice"}));
    assert_span(&spans[7], json!({"rpc.response.status_code": null, "toolcrib.outcome": "failed"}));
    let raw = &collector.state.lock().raw;
    assert_has(raw, "mock://up/notes/1");
    ["private", "key-of-"].iter().for_each(|secret| assert_lacks(raw, secret));
}

#[tokio::test]
async fn a_cancelled_call_has_both_spans() {
    let (collector, mock, gateway) = traced(ModernSse, "").await;
    drop(gateway.client(Modern).hold(json!(1), "tag").await);
    mock.cancellations().await;
    let spans = collector.spans(gateway, "tools/call").await;
    assert_eq!(column(&json!(spans), "toolcrib.outcome"), ["cancelled", "cancelled"]);
}

#[tokio::test]
async fn a_function_call_has_the_same_spans() {
    let (collector, mock, gateway) = traced(ModernJson, "").await;
    let client = functions::at(&gateway, "/v1/tools/up__count").header("traceparent", PARENT);
    assert_eq!(functions::post(client, "{}").await.status, 200);
    assert_eq!(functions::post(functions::at(&gateway, "/v1/tools/made_up"), "{}").await.status, 404);

    let [sent, served, refused] = collector.spans(gateway, "").await.try_into().unwrap();
    assert_span(
        &served,
        json!({
            "name": "tools/call up__count", "trace": TRACE, "parent": PARENT[36..52], "links": [],
            "toolcrib.api": "function", "jsonrpc.request.id": null, "mcp.protocol.version": null,
        }),
    );
    assert_eq!(received(&mock, "traceparent")[0], Some(traceparent(&sent)));
    assert_span(&refused, json!({"error.type": "refused", "rpc.response.status_code": null}));
}

#[tokio::test]
async fn a_new_trace_has_one_id_in_the_log_and_the_audit_line_and_in_any_spans() {
    each(&[true, false], async |exports| {
        let collector = Collector::start().await;
        let config = if exports { collector.config("") } else { String::new() };
        let (mock, gateway) =
            Gateway::over(ModernJson, &(config + crate::identities::AUDIT + "log.level = 'debug'")).await;
        gateway.client(Modern).run("up__drop").await.failure();
        gateway.until_logged(r#""message":"request""#).await;
        let (log, setup) = (gateway.log(), gateway.setup.clone());
        let spans = collector.spans(gateway, "").await;

        let ids = column(&json!(crate::identities::written_lines(&setup)), "trace_id");
        let id = &*ids[0];
        assert_eq!(ids, [id; 2]);
        let logged = log.lines().filter(|line| line.contains(id)).map(|line| line.parse::<Value>().unwrap());
        assert_eq!(column(&logged.collect(), "message"), ["request failed", "request"]);
        assert_eq!(column(&json!(spans), "trace"), vec![id; if exports { 2 } else { 0 }]);
        assert_eq!(received(&mock, "traceparent")[0], spans.first().map(traceparent));
    })
    .await;
}

#[tokio::test]
async fn the_caller_or_else_the_trace_id_decides_what_is_sampled() {
    let parent = |tail: &str, flags: &str| format!("00-{}{tail}-b7ad6b7169203331-{flags}", &TRACE[..18]);
    let (low, high) = (parent("3fffffffffffff", "00"), parent("40000000000000", "01"));
    for (more, kept, left) in [("", &high, &low), (", follow_parent = false", &low, &high)] {
        let (collector, mock, gateway) = traced(ModernJson, &format!(", sample = 0.25{more}")).await;
        for parent in [kept, left] {
            gateway.client(Modern).header("traceparent", parent).run("up__count").await.text();
        }
        assert_eq!(received(&mock, "traceparent")[0].as_ref(), Some(left));
        assert_eq!(column(&json!(collector.spans(gateway, "").await), "trace"), [&kept[3..35]; 2]);
    }

    let (collector, mock, gateway) = traced(ModernJson, ", sample = 0").await;
    gateway.client(Modern).run("up__count").await.text();
    assert!(received(&mock, "traceparent")[0].as_ref().unwrap().ends_with("-00"));
    assert!(collector.spans(gateway, "").await.is_empty());
}
