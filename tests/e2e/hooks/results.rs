//! What a hook does to a result, by whichever way that would reach the caller.

use super::*;
use crate::agents::mock::Kind;
use crate::agents::over;
use crate::agents::proxy::{Caller, SEND, STREAM};
use crate::support::question::form;
use crate::tasks::{task_client, worker};

const ON_RESULT: &str = "on = ['result']";

#[tokio::test]
async fn a_denied_result_says_that_the_tool_did_run() {
    each(&Era::BOTH, async |era| {
        let (_hook, config) = hook(deny, ON_RESULT, "").await;
        let (mock, gateway) = Gateway::over(ModernJson, &config).await;
        let answer = echo(&gateway.connect_as(era, "ann").await, CARD).await;
        assert_has(answer.failure(), "\"No cards\". The tool did run");
        assert_lacks(&answer.raw, CARD);
        assert_eq!(mock.calls().len(), 1);
        audited(&gateway, &["withheld the result, after the tool had run"]).await;
    })
    .await;
}

#[tokio::test]
async fn a_result_is_checked_before_it_is_stored() {
    let (_hook, config) = hook(mask, ON_RESULT, "results.inline_limit = '2KiB'").await;
    let (_mock, gateway) = Gateway::over(ModernJson, &config).await;
    let ann = gateway.connect_as(Modern, "ann").await;
    let filler = "x".repeat(5000);
    let link = crate::references::links(&echo(&ann, &format!("{filler}{CARD}")).await).remove(0);
    assert_eq!(ann.read(&link).await.string_at("/result/contents/0/text"), format!("{filler}[card]"));
}

#[tokio::test]
async fn errors_progress_and_logs_carry_nothing_past_a_hook() {
    each_pair(&[ModernSse, LegacyStdio], async |wire, era| {
        let (_hook, config) = hook(mask, ON_RESULT, "").await;
        let (mock, gateway) = Gateway::over(wire, &config).await;
        let ann = gateway.client(era).key("ann").meta(LOG_LEVEL, json!("debug")).connect().await;
        let error = json!({"code": -32000, "message": format!("bad {CARD}"), "data": {"card": CARD}});
        let answer = ann.provoke(&[&format!(r#"{{"jsonrpc":"2.0","id":$ID,"error":{error}}}"#)]).await;
        assert_eq!(
            answer.json["error"],
            json!({"code": -32000, "message": "bad [card]", "data": {"card": "[card]"}})
        );

        let odd =
            format!(r#"{{"jsonrpc":"2.0","id":$ID,"error":{{"code":1,"message":"m","other":"{CARD}"}}}}"#);
        assert_eq!(ann.provoke(&[&odd]).await.json["error"], json!({"code": 1, "message": "m"}));

        assert_eq!(ann.run("up__log").await.earlier, [] as [Value; 0]);
        let (call, progress) = ann.hold(json!(1), CARD).await;
        assert_eq!(progress["params"], json!({"progressToken": "t", "progress": 1}));
        mock.release();
        assert_eq!(call.finish().await.text(), "[card]");
    })
    .await;
}

#[tokio::test]
async fn only_the_last_round_is_a_result() {
    each_pair(&Wire::ERAS, async |wire, era| {
        let (hook, config) = hook(mask, ON_RESULT, "").await;
        let (_mock, gateway) = Gateway::over(wire, &config).await;
        let params = json!({"name": "up__ask", "arguments": {"rounds": [[form(CARD)]]}});
        let (answer, _) = gateway.connect_as(era, "ann").await.converse("tools/call", params).await;
        assert_has(answer.text(), "[card]");
        assert_eq!(hook.requests().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_task_gives_no_way_round_a_hook() {
    each(&Wire::ERAS, async |wire| {
        let ((hook, config), mock) = (hook(deny, ON_RESULT, "").await, worker("up", wire));
        let gateway = Gateway::start(&[&mock], &config).await;
        mock.release();
        let legacy = gateway.connect_as(Legacy, "ann").await;
        let asked = legacy.request("tools/call", json!({"name": "up__job", "task": {}})).await;
        assert_has(asked.string_at("/error/message"), "cannot run as a task");
        for client in [legacy, task_client(&gateway).key("ann").connect().await] {
            assert_has(client.run("up__job").await.failure(), "withheld the result");
            assert_has(&hook.requests().pop().unwrap().json["result"].to_string(), "up finished");
        }
    })
    .await;
}

#[tokio::test]
async fn each_reply_and_event_of_an_agent_is_checked_whichever_tool_asks() {
    each(&Kind::VERSIONS, async |kind| {
        let decide = |asked: &Value| {
            if asked["result"].to_string().contains("withhold") { deny(asked) } else { mask(asked) }
        };
        let (hook, config) = hook(decide, "on = ['result']\ntools = ['up__send']", "").await;
        let (_agent, gateway) = over(kind, &config).await;
        let ann = Caller::new(&gateway, kind, "ann");
        for method in [SEND, STREAM] {
            hook.forget();
            let answer = ann.call(method, ann.saying(CARD, &[])).await;
            let all = json!([answer.earlier, answer.json]).to_string();
            assert!(all.contains("[card]") && !all.contains(CARD), "{all}");
            assert_eq!(hook.requests().len(), answer.earlier.len() + 1);
            assert_has(&ann.call(method, ann.saying("withhold", &[])).await.raw, "withheld the result");
        }
        let client = gateway.connect_as(Modern, "ann").await;
        let sent = client.call("up__send", json!({"message": CARD})).await;
        let again = client
            .call("up__get_task", json!({"task_id": sent.string_at("/result/structuredContent/task_id")}))
            .await;
        assert!(again.raw.contains("[card]") && !again.raw.contains(CARD), "{again:?}");
    })
    .await;
}
