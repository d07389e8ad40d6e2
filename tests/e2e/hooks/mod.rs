//! Services that see calls and results.

mod calls;
mod results;

use crate::approvals::{audited, echo, team};
use crate::embeddings::server::{Reply, Server};
use crate::support::*;

const CARD: &str = "4111111111111111";

fn answer(value: Value) -> Reply {
    Reply::Body(value.to_string().into())
}

/// Hides the card number in whatever it is shown.
fn mask(asked: &Value) -> Reply {
    let key = if asked["phase"] == "call" { "arguments" } else { "result" };
    let masked: Value = asked[key].to_string().replace(CARD, "[card]").parse().unwrap();
    answer(if masked == asked[key] {
        json!({"action": "allow"})
    } else {
        json!({"action": "replace", key: masked})
    })
}

fn deny(_: &Value) -> Reply {
    answer(json!({"action": "deny", "reason": "No cards"}))
}

/// The hook `dlp`, and the config of a team that uses it. `settings` go in its table.
async fn hook(
    decide: impl Fn(&Value) -> Reply + Send + Sync + 'static,
    settings: &str,
    more: &str,
) -> (Server, String) {
    let server = Server::start(move |request| decide(&request.json)).await;
    let config = team(&format!("{more}\n[hooks.dlp]\nurl = '{}/check'\n{settings}", server.url));
    (server, config)
}

#[tokio::test]
async fn a_hook_sees_the_call_and_then_its_result() {
    each_pair(&Wire::ERAS, async |wire, era| {
        let (hook, config) = hook(mask, "headers.authorization = 'Bearer of-hook'", "").await;
        let (_mock, gateway) = Gateway::over(wire, &config).await;
        assert_eq!(echo(&gateway.connect_as(era, "max").await, "a").await.text(), "a");
        let line = audited(&gateway, &[r#""outcome":"ok""#]).await;
        let [call, result] = &hook.requests()[..] else { panic!("not two requests") };
        let mut expected = json!({
            "phase": "call", "caller": "key:max", "roles": ["dev", "lead"], "tool": "up__echo", "upstream": "up",
            "arguments": {"text": "a"}, "trace_id": line["trace_id"],
        });
        assert_eq!(call.json, expected);
        (expected["phase"], expected["result"]) = ("result".into(), result.json["result"].clone());
        assert_eq!((&result.json, &result.json["result"]["content"][0]["text"]), (&expected, &json!("a")));
        assert_eq!((&*call.path, call.headers["authorization"].to_str().unwrap()), ("/check", "Bearer of-hook"));
        assert_eq!(gateway.metric("toolcrib_hook_calls_total", &[r#"hook="dlp""#, r#"action="allow""#]).await, 2.0);
    })
    .await;
}

#[tokio::test]
async fn a_hook_without_a_usable_answer_stops_the_call_unless_it_may_fail_open() {
    let faults = |asked: &Value| match asked["arguments"]["text"].as_str().unwrap() {
        "hang" => Reply::Hang,
        "500" => Reply::Status(500),
        "redirect" => Reply::Redirect("/allow".into()),
        body => Reply::Body(body.to_owned().into()),
    };
    let answers = [
        "hang",
        "500",
        "redirect",
        "",
        "allow",
        "{}",
        r#"{"action":"ALLOW"}"#,
        r#"{"action":"replace","result":{"content":"masked"}}"#,
        r#"{"action":"replace"}"#,
        r#"{"action":"allow","action":"deny"}"#,
        r#"{"action":"replace","arguments":[],"result":"x"}"#,
    ];
    each(
        &[("call", false), ("result", false), ("call", true), ("result", true)],
        async |(phase, is_open)| {
            let (_hook, config) =
                hook(faults, &format!("on = ['{phase}']\ntimeout = '1s'\nfail_open = {is_open}"), "").await;
            let (mock, gateway) = Gateway::over(ModernJson, &config).await;
            let client = gateway.connect_as(Modern, "ann").await;
            for text in answers {
                match (echo(&client, text).await, phase) {
                    (answer, _) if is_open => assert_eq!(answer.text(), text),
                    (answer, "call") => assert_has(answer.failure(), "the call did not run"),
                    (answer, _) => assert_has(answer.failure(), "The tool did run"),
                }
            }
            assert_eq!(mock.calls().len(), if phase == "call" && !is_open { 0 } else { answers.len() });
            assert!(echo(&client, r#"{"action":"deny"}"#).await.failed());
            audited(&gateway, &[r#""action":"error""#, &format!(r#""enforced":{}"#, !is_open)]).await;
        },
    )
    .await;
}

#[tokio::test]
async fn a_hook_that_is_not_running_stops_calls_and_keeps_its_url_to_itself() {
    let (hook, config) = hook(mask, "", "").await;
    drop(hook);
    let (mock, gateway) = Gateway::over(ModernJson, &config.replace("/check", "/s3cret")).await;
    let answer = echo(&gateway.connect_as(Modern, "ann").await, "a").await;
    assert_has(answer.failure(), "hook \"dlp\"");
    assert_lacks(&(answer.raw + &gateway.log()), "s3cret");
    assert!(mock.calls().is_empty());
}

#[tokio::test]
async fn a_hook_that_only_records_changes_nothing() {
    let decide = |asked: &Value| if asked["phase"] == "call" { mask(asked) } else { deny(asked) };
    let (_hook, config) = hook(decide, "mode = 'record'", "").await;
    let (_mock, gateway) = Gateway::over(ModernJson, &config).await;
    assert_eq!(echo(&gateway.connect_as(Modern, "ann").await, CARD).await.text(), CARD);
    let expected = json!([
        {"hook": "dlp", "phase": "call", "action": "replace", "enforced": false},
        {"hook": "dlp", "phase": "result", "action": "deny", "enforced": false, "reason": "No cards"},
    ]);
    assert_eq!(audited(&gateway, &[r#""outcome":"ok""#]).await["hooks"], expected);
}

#[tokio::test]
async fn a_hook_sees_only_its_tools_and_roles_and_follows_a_reload() {
    let (hook, config) = hook(deny, "tools = ['UP__ECHO']\nroles = ['dev']", "").await;
    let (mock, gateway) = Gateway::over(ModernJson, &config).await;
    let [ann, lee] = [gateway.connect_as(Modern, "ann").await, gateway.connect_as(Modern, "lee").await];
    assert_eq!((ann.run("up__count").await.text(), echo(&lee, "a").await.text()), ("1", "a"));
    assert!(hook.requests().is_empty() && echo(&ann, "a").await.failed());
    gateway.setup.configure(&[&mock], &config.replace("UP__ECHO", "up__count"));
    gateway.until_logged("config reloaded").await;
    assert!(ann.run("up__count").await.failed() && !echo(&ann, "a").await.failed());
}
