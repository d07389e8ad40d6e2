//! The audit log.

mod callers;
mod crashes;
mod errors;
mod events;
mod fields;
mod masking;
mod questions;

use std::fs;

use crate::identities::{of_event, whole_log, written_lines};
use crate::support::*;

const TRACES: [&str; 2] = ["0af7651916cd43dd8448eb211c80319c", "4bf92f3577b34da6a3ce929d0e0e4736"];

fn config(more: &str) -> String {
    key_table("alice", &["r"])
        + "roles.r = { allow = ['*'], deny = ['up__drop'], arguments.up__big.required = ['size'] }
           audit.file = 'audit.jsonl'\n"
        + more
}

/// Stops the gateway, which must first write all that it has.
async fn every_line(mut gateway: Gateway) -> Vec<Value> {
    gateway.terminate().await;
    let lines = written_lines(&gateway.setup);
    ["private words", "key-of-"].iter().for_each(|secret| assert_lacks(&json!(lines).to_string(), secret));
    lines
}

/// The same, with only the line that ends each request.
async fn lines(gateway: Gateway) -> Vec<Value> {
    of_event(&every_line(gateway).await, "request")
}

async fn kill(mut gateway: Gateway) {
    gateway.signal(rustix::process::Signal::KILL);
    gateway.exit().await;
}

async fn until_event(gateway: &Gateway, event: &str) {
    let text = || fs::read_to_string(gateway.setup.path("audit.jsonl")).unwrap();
    until(event, async || text().contains(&format!(r#""event":"{event}""#))).await;
}

/// A null in `expected` stands for a field that is null or absent.
#[track_caller]
fn assert_fields(line: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&line[key], value, "{key} of {line}");
    }
}

#[track_caller]
fn assert_lines<const N: usize>(lines: &[Value], expected: [Value; N]) {
    assert_eq!(lines.len(), N, "{}", json!(lines));
    lines.iter().zip(expected).for_each(|(line, expected)| assert_fields(line, expected));
}

fn traceparent(trace: &str) -> String {
    format!("00-{trace}-b7ad6b7169203331-01")
}

fn a2a_message(text: &str) -> Value {
    let message = crate::agents::mock::Kind::OLDER.message("user", text);
    json!({"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}})
}

#[tokio::test]
async fn each_call_has_one_line_and_connecting_has_none() {
    each(&Era::BOTH, async |era| {
        let (_mock, gateway) = Gateway::over(ModernJson, &config("")).await;
        let client = gateway.connect_as(era, "alice").await;
        client.tools().await;
        client.call("up__echo", json!({"text": "private words"})).await.text();
        client.read("mock://up/readme").await.result();
        let searching = gateway.client(era).key("alice").at("?search=true").connect().await;
        searching.call("call_tool", json!({"name": "up__count"})).await.text();

        let lines = lines(gateway).await;
        assert_eq!(column(&json!(lines), "name"), ["up__echo", "mock://up/readme", "up__count"]);
        assert_eq!(column(&json!(lines), "method"), ["tools/call", "resources/read", "tools/call"]);
        for line in &lines {
            let fields = ["caller", "address", "upstream", "outcome"].map(|key| line[key].as_str().unwrap());
            assert_eq!(fields, ["key:alice", "127.0.0.1", "up", "ok"]);
            assert!(
                line["duration_ms"].is_f64()
                    && humantime::parse_rfc3339(line["time"].as_str().unwrap()).is_ok()
            );
        }
    })
    .await;
}

#[tokio::test]
async fn each_refusal_has_one_line_with_its_reason() {
    let (_mock, gateway) = Gateway::over(ModernJson, &config("limits.l.rate = '1/h'")).await;
    let alice = || gateway.client(Modern).key("alice");
    gateway.client(Modern).key("nobody").run("up__echo").await;
    alice().header("host", "other.example").run("up__echo").await;
    alice().header("origin", "https://other.example").run("up__echo").await;
    alice().send_as(&alice().message("tools/list", json!({})), "private words").finish().await;
    alice().run("up__drop").await;
    alice().at("?search=true").call("call_tool", json!({"name": "up__drop"})).await;
    alice().run("up__nothing").await;
    alice().call("up__big", json!({"private words": 1})).await;
    alice().run("up__echo").await;
    alice().run("up__echo").await;

    let mut lines = lines(gateway).await;
    assert_eq!(lines.remove(8)["outcome"], "ok");
    let reasons = [
        "not valid",
        "Host",
        "Origin",
        "not JSON",
        "role r denies",
        "role r denies",
        "no such tool",
        "arguments",
        "\"l\"",
    ];
    assert_eq!(lines.len(), reasons.len());
    for (index, (line, reason)) in lines.iter().zip(reasons).enumerate() {
        assert_has(line["reason"].as_str().unwrap(), reason);
        assert_eq!(line["outcome"], if index == 8 { "rate_limited" } else { "refused" });
        assert_eq!((line["caller"].is_null(), &line["address"]), (index < 3, &json!("127.0.0.1")));
    }
}

#[tokio::test]
async fn the_trace_id_comes_from_meta_then_from_the_header_or_is_new() {
    let (_mock, gateway) = Gateway::over(ModernJson, &config("")).await;
    let [in_meta, in_header] = TRACES.map(traceparent);
    let plain = || gateway.client(Modern).key("alice");
    let traced = || plain().header("traceparent", &in_header);
    let (valid, invalid) =
        (traced().meta("traceparent", json!(in_meta)), traced().meta("traceparent", json!("00-x")));
    for client in [valid, invalid, traced().key("nobody"), plain(), plain()] {
        client.run("up__echo").await;
    }
    let ids = column(&json!(lines(gateway).await), "trace_id");
    assert_eq!(ids[..3], [TRACES[0], TRACES[1], TRACES[1]]);
    assert!(ids[3] != ids[4] && ids[3].len() == 32 && !TRACES.contains(&ids[3].as_str()));
}

#[tokio::test]
async fn arguments_are_kept_on_request_and_a_callers_text_stays_in_its_line() {
    let (_mock, gateway) = Gateway::over(ModernJson, &config("audit.arguments = true")).await;
    let client = gateway.connect_as(Legacy, "alice").await;
    client.call("up__echo", json!({"text": "a\nb ".repeat(10_000)})).await;
    client.call("up__echo", json!({"text": "x".repeat(100_000)})).await;
    client.run("x\"}\n{\"caller\":\"key:bob").await;
    client.read("https://me:private words@files.example/a?token=private words").await;
    let lines = lines(gateway).await;
    assert_eq!((lines.len(), &lines[0]["arguments"]), (4, &json!({"text": "a\nb ".repeat(10_000)})));
    assert_has(lines[1]["arguments"]["text"].as_str().unwrap(), "left out");
    assert_eq!(lines[3]["name"], "https://files.example/a");
}

#[tokio::test]
async fn a_rotated_file_is_reopened_and_lines_with_nowhere_to_go_are_counted() {
    let mock = Mock::start("up", ModernJson);
    let setup = Setup::new(&[&mock], "audit.file = 'logs/audit.jsonl'");
    assert_has(&setup.run(&["serve"]).await.all, "audit.file: cannot write");
    let gateway = setup.file("logs/audit.jsonl", "").serve().await;
    let (folder, client) = (gateway.setup.path("logs"), gateway.client(Modern));
    fs::remove_dir_all(&folder).unwrap();
    assert_eq!(client.run("up__echo").await.text(), "echo");
    until("two lost lines", async || gateway.metric("toolcrib_audit_lines_lost_total", &[]).await == 2.0)
        .await;
    fs::create_dir(&folder).unwrap();
    client.run("up__count").await;
    let written = || fs::read_to_string(folder.join("audit.jsonl")).unwrap_or_default();
    until("a new file", async || written().contains("up__count")).await;
}
