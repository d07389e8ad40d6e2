//! `confirm`: the caller's own person agrees.

use super::*;
use crate::support::question::{form, retry};

fn echoing(text: &str) -> Value {
    json!({"name": "up__echo", "arguments": {"text": text}})
}

/// Makes a call, and gives `answer` to its one question.
async fn answering(client: &Client, answer: Value) -> Answer {
    let mut call = client.send(&client.message("tools/call", echoing("a")));
    let first = call.next().await;
    let Some(questions) = first["result"]["inputRequests"].as_object() else {
        client.send(&json!({"jsonrpc": "2.0", "id": first["id"], "result": answer})).finish().await;
        return call.finish().await;
    };
    let mut params = echoing("a");
    params["inputResponses"] = json!({questions.keys().next().unwrap(): answer});
    client.request("tools/call", params).await
}

#[tokio::test]
async fn the_form_shows_the_tool_and_its_exact_arguments_for_each_call() {
    each_pair(&Wire::ERAS, async |wire, era| {
        let (mock, gateway) = Gateway::over(wire, &team("roles.dev.confirm = ['destructive:*']")).await;
        let client = gateway.connect_as(era, "ann").await;
        for calls in 1..=2 {
            let (answer, asked) = client.converse("tools/call", echoing("rm\u{202e}x")).await;
            assert_eq!((answer.text(), asked.len(), mock.calls().len()), ("rm\u{202e}x", 1, calls));
            let message = asked[0]["params"]["message"].as_str().unwrap();
            assert_has(message, "up__echo");
            assert_has(message, r#""text": "rm\u202ex""#);
        }
        assert_lacks(&mock.calls()[0].raw, "inputResponses");
        assert_eq!(echo(&gateway.connect_as(era, "lee").await, "free").await.text(), "free");
        audited(&gateway, &["key:ann", r#""outcome":"ok""#, "confirmed"]).await;
    })
    .await;
}

#[tokio::test]
async fn only_a_yes_lets_the_call_run() {
    each(&Era::BOTH, async |era| {
        let (mock, gateway) = Gateway::over(ModernJson, &team(CONFIRM)).await;
        let client = gateway.connect_as(era, "ann").await;
        for (answer, advice) in [
            (json!({"action": "decline"}), "The user declined"),
            (json!({"action": "accept", "content": {"confirm": false}}), "The user declined"),
            (json!({"action": "accept", "content": {"confirm": "no"}}), "The user declined"),
            (json!({"action": "cancel"}), "waits for the user"),
            (json!({"content": {"confirm": true}}), "waits for the user"),
        ] {
            assert_has(answering(&client, answer).await.failure(), advice);
        }
        assert!(mock.calls().is_empty());
        assert_eq!(
            answering(&client, json!({"action": "accept", "content": {"confirm": true}})).await.text(),
            "a"
        );
    })
    .await;
}

#[tokio::test]
async fn an_answer_serves_one_call_of_one_caller_with_the_same_arguments() {
    let (mock, gateway) = Gateway::over(ModernJson, &team("roles.dev.confirm = ['*']")).await;
    let [ann, bob] = [gateway.connect_as(Modern, "ann").await, gateway.connect_as(Modern, "bob").await];
    let id = held(&plain(&gateway, Modern, "ann").await, "a").await.rsplit('/').next().unwrap().to_owned();
    let answered = retry(echoing("a"), echo(&ann, "a").await.result());
    let with = |key: &str, value: Value| {
        let mut params = answered.clone();
        params[key] = value;
        params
    };
    for (client, params) in [
        (&bob, answered.clone()),
        (&ann, with("arguments", json!({"text": "b"}))),
        (&ann, with("name", json!("up__count"))),
        (&ann, with("inputResponses", json!({format!("toolcrib.confirm.form.{id}"): {"action": "accept"}}))),
        (
            &ann,
            json!({"name": "up__echo", "arguments": {"text": "a", "inputResponses": answered["inputResponses"]}}),
        ),
    ] {
        assert_eq!(client.request("tools/call", params).await.result()["resultType"], "input_required");
    }
    assert!(mock.calls().is_empty());
    assert_eq!(ann.request("tools/call", answered.clone()).await.text(), "a");
    assert_eq!(ann.request("tools/call", answered).await.result()["resultType"], "input_required");
    assert_eq!(mock.calls().len(), 1);
}

#[tokio::test]
async fn a_client_without_elicitation_gets_a_link_that_only_its_own_person_can_use() {
    each(&Era::BOTH, async |era| {
        let (mock, gateway) = Gateway::over(ModernJson, &team(CONFIRM)).await;
        let client = plain(&gateway, era, "ann").await;
        let link = held(&client, "<b>a").await;
        assert_has(Browser::default().open(&link).await.main(), "Your gateway key");
        for other in ["bob", "lee"] {
            assert_eq!(Browser::default().open_as(&link, other).await.status, 404);
        }
        assert_has(Browser::default().open_as(&link, "ann").await.main(), "&quot;&lt;b&gt;a&quot;");
        assert_eq!((held(&client, "<b>a").await, mock.calls().len()), (link.clone(), 0));

        assert_has(approve(&link, "ann").await.main(), "may run once");
        assert_eq!(echo(&client, "<b>a").await.text(), "<b>a");
        assert_ne!(held(&client, "<b>a").await, link);
    })
    .await;
}

#[tokio::test]
async fn long_arguments_are_confirmed_on_the_page_while_the_call_waits() {
    each(&Era::BOTH, async |era| {
        let (_mock, gateway) = Gateway::over(ModernJson, &team(CONFIRM)).await;
        let (client, long) = (gateway.connect_as(era, "ann").await, "x".repeat(20_000));
        let link = held(&plain(&gateway, era, "ann").await, &long).await;
        let confirming = async {
            tokio::time::sleep(std::time::Duration::from_millis(400)).await;
            approve(&link, "ann").await
        };
        let ((answer, asked), _) = tokio::join!(client.converse("tools/call", echoing(&long)), confirming);
        assert_eq!(answer.text(), long);
        assert!(asked.iter().all(|question| question["params"]["url"] == link));
        assert_has(echo(&client, &"x".repeat(1 << 20)).await.failure(), "larger than the 1.0 MiB");
    })
    .await;
}

#[tokio::test]
async fn a_call_is_refused_if_nobody_can_be_asked() {
    let anonymous = "auth.anonymous = true\nauth.anonymous_roles = ['dev']\n";
    let (mock, gateway) = Gateway::over(ModernJson, &team(&format!("{CONFIRM}{anonymous}"))).await;
    let client = gateway.client(Modern).capabilities(json!({})).connect().await;
    assert_has(echo(&client, "a").await.failure(), "cannot sign in");
    let output = gateway.setup.run(&["call", "--as", "ann", "up__echo"]).await;
    assert!(!output.success);
    assert_has(&output.all, "needs the user's confirmation");
    assert!(mock.calls().is_empty());
}

#[tokio::test]
async fn a_tools_own_questions_follow_one_confirmation() {
    each_pair(&Wire::ERAS, async |wire, era| {
        let (_mock, gateway) = Gateway::over(wire, &team("roles.dev.confirm = ['*']")).await;
        let params = json!({"name": "up__ask", "arguments": {"rounds": [[form("Name?")], [form("Age?")]]}});
        let (answer, asked) = gateway.connect_as(era, "ann").await.converse("tools/call", params).await;
        assert_has(answer.text(), "Age?");
        assert_eq!(asked.len(), 3);
    })
    .await;
}

#[tokio::test]
async fn the_state_of_a_confirmed_call_covers_no_other_even_after_a_restart() {
    let (mock, mut gateway) = Gateway::over(ModernJson, &team("roles.dev.confirm = ['*']")).await;
    let client = gateway.connect_as(Modern, "ann").await;
    let mut params = json!({"name": "up__ask", "arguments": {"rounds": [[form("Name?")]]}});
    let mut last_round = async || {
        for _ in 0..2 {
            params = retry(params.clone(), client.request("tools/call", params.clone()).await.result());
        }
        let last = params.clone();
        params.as_object_mut().unwrap().remove("requestState");
        last
    };
    let (mut changed, last) = (last_round().await, last_round().await);
    changed["arguments"]["more"] = true.into();
    assert_has(client.request("tools/call", changed).await.failure(), "Start the call again");
    assert_has(client.request("tools/call", last.clone()).await.text(), "Name?");
    assert_has(client.request("tools/call", last.clone()).await.failure(), "Start the call again");
    gateway.terminate().await;
    let gateway = gateway.setup.serve().await;
    let replayed = gateway.connect_as(Modern, "ann").await.request("tools/call", last).await;
    assert_has(replayed.failure(), "Start the call again");
    assert_eq!(mock.calls().len(), 3);
}

#[tokio::test]
async fn a_later_round_must_have_the_very_arguments_that_were_confirmed() {
    let (mock, gateway) = Gateway::over(ModernJson, &team("roles.dev.confirm = ['*']")).await;
    let client = gateway.connect_as(Modern, "ann").await;
    let send = async |params: &Value, id: &str| {
        client.send_edited(&client.message("tools/call", params.clone()), r#""ID""#, id).await
    };
    for changed in ["100000000000000000002", r#"7,"id":100000000000000000001"#] {
        let mut params = json!({"name": "up__ask", "arguments": {"id": "ID", "rounds": [[form("Name?")]]}});
        for _ in 0..2 {
            params = retry(params.clone(), send(&params, "100000000000000000001").await.result());
        }
        assert_has(send(&params, changed).await.failure(), "did not run");
    }
    assert_eq!(mock.calls().len(), 2);
}

#[tokio::test]
async fn a_call_that_began_before_a_rule_does_not_go_on_past_it() {
    each(&Wire::ERAS, async |wire| {
        let (mock, gateway) = Gateway::over(wire, &team("")).await;
        let client = gateway.connect_as(Modern, "ann").await;
        let params = json!({"name": "up__ask", "arguments": {"rounds": [[form("Name?")]]}});
        let answered = retry(params.clone(), client.request("tools/call", params).await.result());
        gateway.setup.configure(&[&mock], &team("roles.dev.confirm = ['*']"));
        gateway.until_logged("config reloaded").await;
        assert_has(client.request("tools/call", answered).await.failure(), "Start the call again");
        assert_eq!(mock.calls().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn many_calls_at_once_are_each_confirmed_once() {
    each(&Era::BOTH, async |era| {
        let (_mock, gateway) = Gateway::over(ModernJson, &team(CONFIRM)).await;
        let client = gateway.connect_as(era, "ann").await;
        let calls = (0..30).map(|number| client.converse("tools/call", echoing(&number.to_string())));
        for (number, (answer, asked)) in futures_util::future::join_all(calls).await.iter().enumerate() {
            assert_eq!((answer.text(), asked.len()), (&*number.to_string(), 1));
        }
    })
    .await;
}

#[tokio::test]
async fn a_gateway_behind_another_gets_its_confirmation() {
    let (_mock, inner) = Gateway::over(ModernJson, &team(CONFIRM)).await;
    let table =
        format!("upstreams.in = {{ url = '{}', headers.authorization = 'Bearer key-of-ann' }}", inner.url);
    let outer = Gateway::start(&[], &table).await;
    outer.until_up("in", true).await;
    let params = json!({"name": "in__up__echo", "arguments": {"text": "a"}});
    let (answer, asked) = outer.connect(Modern).await.converse("tools/call", params).await;
    assert_eq!((answer.text(), asked.len()), ("a", 1));
}

#[tokio::test]
async fn a_rule_in_a_refused_config_holds_all_the_same() {
    let (mock, gateway) = Gateway::over(ModernJson, &team("")).await;
    let client = plain(&gateway, Modern, "ann").await;
    gateway.setup.configure(&[&mock], &team(&format!("{CONFIRM}server.lisen = 1")));
    gateway.until_logged("config not reloaded").await;
    held(&client, "a").await;
}
