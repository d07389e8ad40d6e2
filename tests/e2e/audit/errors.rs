//! An error holds the trace id of its audit line.

use super::*;
use crate::agents::mock::{Agent, Kind};
use crate::functions::{at, post};
use crate::login::app::App;
use crate::login::provider::Provider;

#[tokio::test]
async fn an_error_has_the_trace_id_of_its_line_on_every_interface() {
    let (mock, agent, provider) =
        (Mock::start("up", ModernJson), Agent::start(Kind::OLDER).await, Provider::start().await);
    let rules = "server.max_message_size = '64KiB'\nroles.r.arguments.bot__send.required = ['x']\n";
    let config = agent.config("bot") + &config("").replace("roles.r = {", "roles.unused = {");
    let config = config + rules + "roles.r.allow = ['*']\n" + &provider.config("");
    let gateway = Gateway::start(&[&mock], &config).await;
    gateway.until_up("bot", true).await;
    let (mut answers, plain) = (Vec::new(), |path| at(&gateway, path).key("alice"));
    for era in Era::BOTH {
        let client = gateway.connect_as(era, "alice").await;
        let (unknown, failed) = (client.run("up__nothing").await, client.run("up__drop").await);
        assert!(unknown.code() < 0 && !failed.failure().is_empty());
        answers.extend([unknown, failed, client.read("nowhere://a").await]);
        answers.push(client.send_as(&Value::Null, "not JSON").finish().await);
        answers.push(client.clone().at("?search=true").call("call_tool", json!({"name": "no"})).await);
        answers.push(client.clone().key("nobody").run("up__echo").await);
        answers.push(client.clone().header("origin", "https://other.example").run("up__echo").await);
        answers.push(client.call("up__echo", json!({"text": "x".repeat(70_000)})).await);
    }
    answers.push(gateway.client(Legacy).key("alice").header("mcp-session-id", "gone").run("up__echo").await);
    for (path, body) in [
        ("/v1/tools/up__nothing", json!({})),
        ("/v1/tools/up__drop", json!({})),
        ("/v1/tools/up__echo", json!([])),
        ("/a2a/nobody", a2a_message("hi")),
        ("/a2a/bot", a2a_message("hi")),
        ("/a2a/bot", json!({})),
    ] {
        answers.push(post(plain(path), body).await);
    }
    answers.push(plain("/a2a/nobody").http("GET").finish().await);
    answers.push(App::new(&gateway, "unknown").post("token", &[("grant_type", "refresh_token")]).await);
    let mut ids: Vec<&str> = answers.iter().map(Answer::trace_id).collect();
    let page = Browser::default().get(&gateway.url.replace("/mcp", "/oauth/authorize")).await;
    ids.push(&page.main().split_once("Trace id ").unwrap().1[..32]);

    assert_eq!(column(&json!(lines(gateway).await), "trace_id"), ids);
}

#[tokio::test]
async fn an_error_on_stdio_has_it_too() {
    let mock = Mock::start("up", ModernJson);
    let mut piped = Piped::open(&mock, Legacy, crate::identities::AUDIT).await;
    let error = piped.request("tools/call", json!({"name": "up__nothing"})).await;
    until("its line", async || !written_lines(&piped.setup).is_empty()).await;
    let line = written_lines(&piped.setup).remove(0);
    assert_has(error["error"]["message"].as_str().unwrap(), line["trace_id"].as_str().unwrap());
    assert_eq!(line["client"], "e2e/1");
}

#[tokio::test]
async fn an_upstreams_own_error_has_none_and_a_hidden_tool_still_answers_like_an_unknown_one() {
    each(&Era::BOTH, async |era| {
        let (mock, gateway) = Gateway::over(ModernJson, &config("")).await;
        let client = gateway.connect_as(era, "alice").await.header("traceparent", &traceparent(TRACES[0]));
        let error = json!({"code": -32050, "message": "Mine."});
        let relayed = client.provoke(&[&format!(r#"{{"jsonrpc":"2.0","id":$ID,"error":{error}}}"#)]).await;
        assert_eq!(relayed.json["error"], error);
        let failure = json!({"isError": true, "content": [{"type": "text", "text": "Mine."}]});
        assert_eq!(client.provoke(&[&responding(failure)]).await.failure(), "Mine.");

        let hidden = client.run("up__drop").await;
        mock.script().tools.retain(|tool| tool["name"] != "drop");
        let without = Gateway::start(&[&mock], &config("").replace("audit.file = 'audit.jsonl'", "")).await;
        let client = without.connect_as(era, "alice").await.header("traceparent", &traceparent(TRACES[0]));
        assert_eq!(hidden.json["error"], client.run("up__drop").await.json["error"]);
        assert_eq!(hidden.trace_id(), TRACES[0]);
    })
    .await;
}

#[tokio::test]
async fn without_an_audit_file_the_id_is_in_the_debug_log() {
    let (_mock, gateway) = Gateway::over(ModernJson, &(two_callers() + "log.level = 'toolcrib=debug'")).await;
    for caller in ["alice", "nobody"] {
        gateway.until_logged(gateway.client(Modern).key(caller).run("up__nothing").await.trace_id()).await;
    }
}
