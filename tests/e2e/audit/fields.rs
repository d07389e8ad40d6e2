//! What a line says of who called, with what, and why it failed.

use super::*;
use crate::accounts::Rig;
use crate::functions::{at, post};
use crate::identities::AUDIT;
use crate::support::issuer::Issuer;
use crate::tokens::holding;

#[tokio::test]
async fn a_line_has_the_callers_name_roles_and_client() {
    let issuer = Issuer::start().await;
    let (_mock, gateway) = Gateway::over(ModernJson, &config(&issuer.config(""))).await;
    let person = |claims| holding(&gateway, Modern, &issuer.token(claims)).header("user-agent", "curl/8");
    let info = "io.modelcontextprotocol/clientInfo";
    let named = person(json!({"sub": "00u9f9d", "email": "ann@example.com", "name": "Ann", "azp": "desk"}));
    named.clone().meta(info, json!({"name": "ide", "version": "2"})).run("up__echo").await.text();
    named.run("up__echo").await.text();
    person(json!({"preferred_username": "bo", "roles": ["r", "all", "unknown"]}))
        .run("up__echo")
        .await
        .text();
    let alice = |client: Client| client.key("alice").header("user-agent", "script/1");
    alice(gateway.client(Legacy)).connect().await.run("up__echo").await.text();
    post(alice(at(&gateway, "/v1/tools/up__echo")), "{}").await;
    post(alice(at(&gateway, "/a2a/nobody")), a2a_message("hi")).await;
    post(alice(at(&gateway, "/v1/tools/up__echo")), "[]").await;
    alice(gateway.client(Modern)).key("nobody").run("up__echo").await;

    let by_key =
        |client| json!({"caller_name": "alice", "roles": ["r"], "client": client, "oauth_client": null});
    let expected = [
        json!({"caller_name": "ann@example.com", "roles": ["all"], "client": "ide/2", "oauth_client": "desk"}),
        json!({"caller": format!("jwt:{}#00u9f9d", issuer.url), "client": "desk", "upstream_login": "gateway"}),
        json!({"caller_name": "bo", "roles": ["all", "r"], "client": "curl/8"}),
        by_key("e2e/1"),
        by_key("script/1"),
        by_key("script/1"),
        by_key("script/1"),
        json!({"caller": null, "caller_name": null, "client": "script/1"}),
    ];
    assert_lines(&lines(gateway).await, expected);
}

#[tokio::test]
async fn a_line_says_whose_login_the_upstream_got() {
    let rig = Rig::start(ModernJson, AUDIT, "").await;
    rig.connect("alice").await;
    for caller in ["alice", "bob"] {
        crate::accounts::plain(&rig.gateway, Modern, caller).await.run("up__echo").await;
    }
    let expected =
        [json!({"upstream_login": "own_account"}), json!({"upstream_login": null, "outcome": "refused"})];
    assert_lines(&lines(rig.gateway).await, expected);

    let (_mock, gateway) =
        Gateway::over(ModernJson, &config("upstreams.up.pass_headers = ['X-Token']")).await;
    gateway.client(Modern).key("alice").header("x-token", "private words").run("up__echo").await.text();
    assert_lines(&lines(gateway).await, [json!({"upstream_login": "passed_header"})]);

    let (mock, issuer) = (Mock::start("up", ModernJson), Issuer::start().await);
    let guard = Guard::before(&mock).await;
    let config = AUDIT.to_owned() + &issuer.config(&guard.client_config("token_exchange"));
    let gateway = Gateway::start(&[&mock], &config).await;
    holding(&gateway, Modern, &issuer.token(json!({}))).run("up__echo").await.text();
    assert_lines(&lines(gateway).await, [json!({"upstream_login": "token_exchange"})]);
}

#[tokio::test]
async fn both_lines_of_a_confirmed_call_say_so_and_the_round_that_asked_names_no_login() {
    let config = config("").replace("deny = ['up__drop']", "confirm = ['up__echo']");
    let (_mock, gateway) = Gateway::over(ModernJson, &config).await;
    let call = json!({"name": "up__echo", "arguments": {}});
    gateway.client(Modern).key("alice").converse("tools/call", call).await.0.text();

    let mut lines = every_line(gateway).await;
    lines.retain(|line| line["call_id"].is_string());
    let sent = |event| json!({"event": event, "confirmed": true, "upstream_login": "gateway"});
    let asking = json!({"outcome": "input_required", "confirmed": null, "upstream_login": null});
    assert_lines(&lines, [asking, sent("call_started"), sent("request")]);
}

#[tokio::test]
async fn a_line_says_why_a_call_failed_and_quotes_no_result() {
    let config = config("upstreams.up.timeout = '2s'").replace("deny = ['up__drop'],", "");
    let (mock, gateway) = Gateway::over(ModernSse, &config).await;
    let client = gateway.client(Modern).key("alice");
    client
        .provoke(&[r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32050,"message":"private words"}}"#])
        .await;
    let failure = json!({"isError": true, "content": [{"type": "text", "text": "private words"}]});
    client.provoke(&[&responding(failure)]).await.failure();
    drop(client.hold(json!(1), "left").await);
    mock.cancellations().await;
    client.run("up__hold").await.failure();
    client.run("up__drop").await.failure();

    let lines = lines(gateway).await;
    let expected = [
        ("failed", "JSON-RPC error -32050", json!(true)),
        ("tool_error", "reported an error", Value::Null),
        ("cancelled", "hung up", Value::Null),
        ("failed", "timed out: no answer within 2s", json!(true)),
        ("failed", "Upstream \"up\"", json!(true)),
    ];
    assert_eq!(lines.len(), expected.len());
    for (line, (outcome, reason, may_have_run)) in lines.iter().zip(expected) {
        assert_fields(line, json!({"outcome": outcome, "may_have_run": may_have_run}));
        assert_has(line["reason"].as_str().unwrap(), reason);
    }
}

#[tokio::test]
async fn calls_are_counted_for_each_role_of_the_config() {
    let issuer = Issuer::start().await;
    let (mock, gateway) = Gateway::over(ModernJson, &config(&issuer.config(""))).await;
    let holder = |roles| holding(&gateway, Modern, &issuer.token(json!({"roles": roles})));
    holder(json!(["all", "r", "invented"])).run("up__echo").await.text();
    holder(json!(["invented"])).run("up__echo").await;
    let alice = gateway.connect_as(Legacy, "alice").await;
    alice.tools().await;
    alice.run("up__drop").await;
    gateway.setup.configure(&[&mock], &config(""));
    gateway.until_logged("config reloaded").await;
    post(at(&gateway, "/v1/tools/up__echo").key("alice"), "{}").await;

    let count = async |labels: &[&str]| gateway.metric("toolcrib_role_calls_total", labels).await;
    until("every call to be counted", async || count(&[]).await == 5.0).await;
    for (role, outcome, calls) in
        [("r", "ok", 2.0), ("r", "refused", 1.0), ("all", "ok", 1.0), ("(none)", "refused", 1.0)]
    {
        assert_eq!(count(&[&format!("role={role:?}"), &format!("outcome={outcome:?}")]).await, calls);
    }
    assert_lacks(&gateway.admin("/metrics").await.raw, "invented");
}
