//! What a hook does to a call before it runs.

use super::*;
use crate::agents::mock::Kind;
use crate::agents::over;
use crate::agents::proxy::Caller;
use crate::approvals::{APPROVE, approve, held};

#[tokio::test]
async fn no_interface_or_wrapper_gets_past_a_hook() {
    let decide = |asked: &Value| if asked["arguments"]["text"] == "deny" { deny(asked) } else { mask(asked) };
    let more =
        "upstreams.up.read_only = ['echo']\ngroups.mine = { tools = ['up__echo'], rename.up__echo = 'say' }";
    let (_hook, config) = hook(decide, "on = ['call']\ntools = ['up__echo']", more).await;
    let (mock, gateway) = Gateway::over(LegacySse, &config).await;
    let at = async |era, suffix| gateway.client(era).at(suffix).key("ann").connect().await;
    let (searching, grouped) = (at(Modern, "?search=true").await, at(Legacy, "/mine").await);
    let function = Client::new(&gateway.url.replace("/mcp", "/v1/tools/up__echo"), Legacy).key("ann");
    for (text, expected) in [("deny", "No cards"), (CARD, "[card]")] {
        let (given, wrapped) =
            (json!({"text": text}), json!({"name": "up__echo", "arguments": {"text": text}}));
        for said in [
            searching.call("call_tool", wrapped.clone()).await.raw,
            searching.call("call_read_tool", wrapped).await.raw,
            grouped.call("say", given.clone()).await.raw,
            function.send(&given).finish().await.raw,
            gateway.setup.run(&["call", "--as", "ann", "up__echo", &given.to_string()]).await.all,
        ] {
            assert_has(&said, expected);
        }
    }
    assert_eq!(mock.calls().len(), 5);
    mock.calls().iter().for_each(|call| assert_lacks(&call.raw, CARD));
    audited(&gateway, &[r#""outcome":"refused""#, "Hook dlp denied the call"]).await;
}

#[tokio::test]
async fn a_hook_cannot_widen_a_role() {
    let swap =
        |asked: &Value| answer(json!({"action": "replace", "arguments": {"text": asked["arguments"]["to"]}}));
    let rules =
        "roles.dev.deny = ['up__count']\nroles.dev.arguments.up__echo.properties.text.enum = ['a', 'b']";
    let (hook, config) = hook(swap, "on = ['call']", rules).await;
    let (mock, gateway) = Gateway::over(ModernJson, &config).await;
    let ann = gateway.connect_as(Modern, "ann").await;
    assert!(ann.run("up__count").await.failed());
    assert_has(ann.call("up__echo", json!({"text": "z", "to": "a"})).await.failure(), "not allowed");
    assert!(hook.requests().is_empty());
    assert_has(ann.call("up__echo", json!({"text": "a", "to": "z"})).await.failure(), "not allowed");
    assert!(mock.calls().is_empty());
    assert_eq!(ann.call("up__echo", json!({"text": "a", "to": "b"})).await.text(), "b");
}

#[tokio::test]
async fn hooks_run_in_order_of_name_and_numbers_keep_their_digits() {
    let first = Server::start(|_| {
        Reply::Body(r#"{"action":"replace","arguments":{"n":123456789012345678901.50}}"#.into())
    })
    .await;
    let (second, config) =
        hook(mask, "", &format!("hooks.a = {{ url = '{}', on = ['call'] }}", first.url)).await;
    let (mock, gateway) = Gateway::over(ModernJson, &config).await;
    gateway.connect_as(Modern, "ann").await.request("tools/call", json!({"name": "up__echo"})).await.text();
    assert_eq!(first.requests()[0].json["arguments"], json!({}));
    assert!(second.requests()[0].json["arguments"]["n"].is_number());
    assert_has(&mock.calls()[0].raw, "123456789012345678901.50");
}

#[tokio::test]
async fn a_hook_reads_what_the_upstream_would() {
    let (hook, config) = hook(mask, "on = ['call']", "results.inline_limit = '2KiB'").await;
    let (mock, gateway) = Gateway::over(ModernJson, &config).await;
    let ann = gateway.connect_as(Modern, "ann").await;
    let message = ann.message("tools/call", json!({"name": "up__echo", "arguments": {"text": "a"}}));
    let twice = ann.send_edited(&message, r#""text":"a""#, &format!(r#""text":"{CARD}","text":"a""#)).await;
    assert_has(twice.failure(), "comes twice");
    assert!(mock.calls().is_empty());
    echo(&ann, &crate::references::stored(&ann).await).await.result();
    assert_eq!(hook.requests().pop().unwrap().json["arguments"]["text"], crate::references::digits());
}

#[tokio::test]
async fn people_approve_what_the_hook_has_left() {
    let (_hook, config) = hook(mask, "", APPROVE).await;
    let (_mock, gateway) = Gateway::over(ModernJson, &config).await;
    let ann = gateway.connect_as(Modern, "ann").await;
    let link = held(&ann, CARD).await;
    assert_has(Browser::default().open_as(&link, "lee").await.main(), "[card]");
    approve(&link, "lee").await;
    assert_eq!(echo(&ann, CARD).await.text(), "[card]");
}

#[tokio::test]
async fn a_hook_sees_and_replaces_all_of_an_a2a_clients_message() {
    each(&Kind::VERSIONS, async |kind| {
        let decide = |asked: &Value| {
            let mut arguments = asked["arguments"].clone();
            if arguments["message"].take() != "partly" {
                return mask(asked);
            }
            arguments["message"] = "changed".into();
            answer(json!({"action": "replace", "arguments": arguments}))
        };
        let (_hook, config) = hook(decide, "on = ['call']", "").await;
        let (agent, gateway) = over(kind, &config).await;
        let ann = Caller::new(&gateway, kind, "ann");
        ann.send(CARD, &[("messageId", &json!("1")), ("metadata", &json!({"note": CARD}))]).await.result();
        let message = agent.seen()[0]["params"]["message"].clone();
        assert_eq!(
            [&message["messageId"], &message["parts"][0]["text"], &message["metadata"]["note"]],
            ["1", "[card]", "[card]"]
        );
        assert_has(ann.send("partly", &[]).await.string_at("/error/message"), "must hold the whole request");
        assert_eq!(agent.seen().len(), 1);
    })
    .await;
}
