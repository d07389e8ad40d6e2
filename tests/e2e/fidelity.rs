//! What passes through the gateway arrives as it was sent.

use crate::support::*;

/// JSON that any typed round trip would change.
const DELICATE: &str =
    r#"{"z":9007199254740993,"a":123456789012345678901234567890,"f":1.10,"e":1E3,"s":"\u00e9\/"}"#;

#[tokio::test]
async fn arguments_and_results_keep_their_bytes_and_unknown_fields() {
    each(&Wire::ALL, async |wire| {
        let (mock, gateway) = Gateway::over(wire, "").await;
        for era in Era::BOTH {
            let client = gateway.connect(era).await;
            let meta = json!({"example.com/trace": {"hop": 1}});
            let params = json!({"name": "up__echo", "arguments": "ARGS", "future": [1], "_meta": meta});
            client.send_edited(&client.message("tools/call", params), r#""ARGS""#, DELICATE).await.text();
            let call = mock.calls().pop().unwrap();
            assert_has(&call.raw, DELICATE);
            assert_eq!(call.json["params"]["future"], json!([1]));
            assert_eq!(call.json["params"]["_meta"]["example.com/trace"], json!({"hop": 1}));

            let content = r#"[{"type":"text","text":"x","annotations":{"priority":0.50},"future":null}]"#;
            let unknown = r#""future":{"id":1},"_meta":{"a/b":2}"#;
            let result = format!(r#"{{"structuredContent":{DELICATE},"content":{content},{unknown}}}"#);
            let id_last = format!(r#"{{"result":{result},"jsonrpc":"2.0","id":$ID}}"#);
            let answer = client.provoke(&[&id_last]).await;
            assert_has(&answer.raw, DELICATE);
            assert_has(&answer.raw, content);
            assert_eq!(answer.result()["future"], json!({"id": 1}));
            assert_eq!(answer.result()["_meta"]["a/b"], 2);
        }
    })
    .await;
}

#[tokio::test]
async fn definitions_keep_every_field() {
    let mut definition = json!({
        "name": "rich", "title": "Rich", "description": "Line one\n\"two\" <b>",
        "inputSchema": {"type": "object", "properties": {"n": {"maximum": 9007199254740993u64}}},
        "outputSchema": {"type": "object", "$defs": {"n": {"type": "null"}}, "x-vendor": true},
        "annotations": {"readOnlyHint": true, "futureHint": 1},
        "icons": [{"src": "data:image/png;base64,AAAA"}],
        "_meta": {"example.com/a": [1]}, "future": {"name": "x"},
    });
    let mocks = [("a", ModernJson), ("b", LegacyStdio)]
        .map(|(name, wire)| Mock::scripted(name, wire, |s| s.tools = vec![definition.clone()]));
    let gateway = Gateway::start(&mocks.each_ref(), "").await;
    for era in Era::BOTH {
        for name in ["a__rich", "b__rich"] {
            definition["name"] = name.into();
            assert_eq!(gateway.connect(era).await.tool(name).await, definition);
        }
    }
}

#[tokio::test]
async fn request_ids_come_back_exactly() {
    let (_mock, gateway) = Gateway::over(LegacyStdio, "").await;
    for era in Era::BOTH {
        let client = gateway.connect(era).await;
        for id in [json!(0), json!(-1), json!(9007199254740993u64), json!(""), json!("1"), json!("a\"\né")] {
            for method in ["tools/call", "tools/list"] {
                let mut message = client.message(method, json!({"name": "up__echo"}));
                message["id"] = id.clone();
                if method == "tools/list" {
                    message["params"].as_object_mut().unwrap().remove("name");
                }
                let answer = client.send(&message).finish().await;
                answer.result();
                assert_eq!(answer.json["id"], id);
            }
        }
    }
}

#[tokio::test]
async fn an_upstreams_own_errors_pass_through() {
    each_pair(&Wire::ERAS, async |wire, era| {
        let (_mock, gateway) = Gateway::over(wire, "").await;
        let client = gateway.connect(era).await;
        let error = format!(r#"{{"code":4711,"message":"no","data":{DELICATE}}}"#);
        let answer = client.provoke(&[&format!(r#"{{"jsonrpc":"2.0","id":$ID,"error":{error}}}"#)]).await;
        assert_has(&answer.raw, &error);
        let failed =
            r#"{"jsonrpc":"2.0","id":$ID,"result":{"isError":true,"content":[{"type":"text","text":"no"}]}}"#;
        assert_eq!(client.provoke(&[failed]).await.failure(), "no");
    })
    .await;
}

#[tokio::test]
async fn streams_may_open_with_empty_events_or_comments_and_end_lines_with_crlf() {
    let quirks = [("id: 0\ndata:\n\n", "\n"), ("\u{feff}: hello\n\nretry: 500\n\n", "\r\n")];
    for (preamble, line_end) in quirks {
        each(&[ModernSse, LegacySse, OldSse, LegacyStdio], async |wire| {
            let mock = Mock::scripted("up", wire, |s| (s.preamble, s.line_end) = (preamble, line_end));
            let gateway = Gateway::start(&[&mock], "").await;
            mock.release();
            for era in Era::BOTH {
                let (call, _) = gateway.connect(era).await.hold(json!(1), "tidy").await;
                assert_eq!(call.finish().await.text(), "tidy");
            }
        })
        .await;
    }
}

#[tokio::test]
async fn a_request_on_many_lines_does_not_break_an_upstreams_framing() {
    each_pair(&Wire::STDIO, async |wire, era| {
        let (_mock, gateway) = Gateway::over(wire, "").await;
        let client = gateway.connect(era).await;
        let message =
            client.message("tools/call", json!({"name": "up__echo", "arguments": {"text": "a\nb"}}));
        let pretty = format!("\n{message:#}\n").replace('\n', "\r\n");
        assert_eq!(client.send_as(&message, pretty).finish().await.text(), "a\nb");
    })
    .await;
}

#[tokio::test]
async fn a_result_on_many_lines_does_not_break_a_clients_framing() {
    each_pair(&[ModernJson, ModernSse, LegacyJson, OldSse], async |wire, era| {
        let (_mock, gateway) = Gateway::over(wire, "").await;
        let result = format!("{:#}", json!({"content": [{"type": "text", "text": "tall"}]}));
        let response = format!("{{\n\"jsonrpc\": \"2.0\",\n\"id\": $ID,\n\"result\": {result}\n}}");
        let client = gateway.connect(era).await.meta(LOG_LEVEL, json!("debug"));
        assert_eq!(client.provoke(&[&response]).await.text(), "tall");
        let params = json!({"level": "error", "data": 1});
        let log = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": params});
        let answer = client.provoke(&[&format!("{log:#}"), &response]).await;
        assert_eq!((answer.text(), &answer.earlier[..]), ("tall", &[log][..]));
    })
    .await;
}

#[tokio::test]
async fn progress_arrives_with_the_clients_token_before_the_result_exists() {
    each_pair(&Wire::ALL, async |wire, era| {
        let (mock, gateway) = Gateway::over(wire, "").await;
        let (call, progress) = gateway.connect(era).await.hold(json!(1), "working").await;
        assert_eq!(progress["params"], json!({"progressToken": "t", "progress": 1, "message": "working"}));
        mock.release();
        assert_eq!(call.finish().await.text(), "working");
    })
    .await;
}

#[tokio::test]
async fn a_result_of_eight_megabytes_arrives_intact() {
    let expected = "0123456789".repeat(800_000);
    // One at a time: reading these keeps the test's thread busy.
    for (wire, era) in [(ModernJson, Legacy), (LegacyTls, Modern), (LegacySse, Legacy), (ModernStdio, Modern)]
    {
        let (_mock, gateway) = Gateway::over(wire, "").await;
        let answer = gateway.connect(era).await.call("up__big", json!({"size": expected.len()})).await;
        assert!(answer.text() == expected, "it changed over {wire:?}");
    }
}

#[tokio::test]
async fn large_arguments_arrive_intact() {
    let text = "0123456789".repeat(100_000);
    each(&Wire::TRANSPORTS, async |wire| {
        let (_mock, gateway) = Gateway::over(wire, "").await;
        assert!(gateway.connect(Modern).await.call("up__echo", json!({"text": text})).await.text() == text);
    })
    .await;
}

#[tokio::test]
async fn a_result_past_the_limit_names_the_limit_and_harms_no_other_call() {
    each(&Wire::ALL, async |wire| {
        let (mock, gateway) = Gateway::over(wire, "server.max_message_size = '64KiB'").await;
        let (held, _) = gateway.connect(Modern).await.hold(json!(1), "bystander").await;
        for era in Era::BOTH {
            let client = gateway.connect(era).await;
            assert_has(client.call("up__big", json!({"size": 500_000})).await.failure(), "max_message_size");
            assert_eq!(client.run("up__echo").await.text(), "echo");
        }
        mock.release();
        assert_eq!(held.finish().await.text(), "bystander");
    })
    .await;
}

#[tokio::test]
async fn messages_that_are_moved_in_turns_arrive_whole() {
    let text: String = (0..300_000).map(|row| format!("é{row}\n")).collect();
    for wire in [ModernJson, ModernTls, LegacySse, LegacyStdio, OldSse] {
        let (mock, gateway) = Gateway::over(wire, "").await;
        let client = gateway.connect(Modern).await;
        assert!(client.call("up__echo", json!({"text": text})).await.text() == text, "{wire:?} as JSON");
        mock.release();
        let (streamed, _) = client.hold(json!(1), &text).await;
        assert!(streamed.finish().await.text() == text, "{wire:?} as an event");
    }
}
