//! No interface or wrapper gets past an approval.

use super::*;
use crate::agents::mock::Kind;
use crate::agents::over;
use crate::agents::proxy::{Caller, SEND, STREAM};
use crate::references::stored;

#[tokio::test]
async fn wrappers_groups_batches_and_function_calls_are_held_alike() {
    let more =
        "upstreams.up.read_only = ['echo']\ngroups.mine = { tools = ['up__echo'], rename.up__echo = 'say' }";
    let (mock, gateway) = Gateway::over(ModernJson, &team(&format!("{APPROVE}{more}"))).await;
    let at = async |era, suffix| gateway.client(era).at(suffix).key("ann").connect().await;
    let (searching, grouped) = (at(Modern, "?search=true").await, at(Legacy, "/mine").await);
    let old = gateway.client(Legacy).revision("2025-03-26").key("ann").connect().await;
    let function = Client::new(&gateway.url.replace("/mcp", "/v1/tools/up__echo"), Legacy).key("ann");
    let (given, wrapped) =
        (json!({"text": "ran"}), json!({"name": "up__echo", "arguments": {"text": "ran"}}));
    let call = async |way| match way {
        0 => searching.call("call_tool", wrapped.clone()).await,
        1 => searching.call("call_read_tool", wrapped.clone()).await,
        2 => grouped.call("say", given.clone()).await,
        3 => old.send(&json!([old.message("tools/call", wrapped.clone())])).finish().await,
        _ => function.send(&given).finish().await,
    };
    for way in 0..5 {
        let first = call(way).await;
        assert_eq!(mock.calls().len(), way);
        approve(&link_in(&first.raw), "lee").await;
        assert_has(&call(way).await.raw, r#""text":"ran""#);
    }
    let pending = call(4).await;
    assert_eq!((pending.status, pending.header("retry-after")), (403, "15"));
    assert_eq!(pending.string_at("/error/data/url"), link_in(&pending.raw));
}

#[tokio::test]
async fn a_reference_is_shown_as_its_content() {
    let (_mock, gateway) =
        Gateway::over(ModernJson, &team(&format!("{APPROVE}results.inline_limit = '2KiB'"))).await;
    let ann = gateway.connect_as(Modern, "ann").await;
    let link = held(&ann, &stored(&ann).await).await;
    assert_has(Browser::default().open_as(&link, "lee").await.main(), &crate::references::digits());
}

#[tokio::test]
async fn a_gateway_on_a_pipe_refuses_what_needs_a_page() {
    let mock = Mock::start("up", ModernJson);
    let output = Setup::new(&[&mock], &team(APPROVE)).run(&["call", "--as", "ann", "up__echo"]).await;
    assert_has(&output.all, "serves no pages");
    assert!(!output.success && mock.calls().is_empty());
}

#[tokio::test]
async fn an_approval_covers_all_of_an_agents_message_but_its_id() {
    each(&Kind::VERSIONS, async |kind| {
        let (agent, gateway) =
            over(kind, &team("roles.dev.approve = { tools = ['agent:up'], by = ['lead'] }")).await;
        let ann = Caller::new(&gateway, kind, "ann");
        let saying = |id: &str, note: &str| {
            ann.saying("hello", &[("messageId", &json!(id)), ("metadata", &json!({"note": note}))])
        };
        let link = link_in(ann.call(SEND, saying("1", "harmless")).await.string_at("/error/message"));
        assert_has(Browser::default().open_as(&link, "lee").await.main(), "harmless");
        approve(&link, "lee").await;
        assert_has(&ann.call(SEND, saying("2", "other")).await.raw, "did not run");
        assert_has(&ann.call(STREAM, saying("2", "other")).await.raw, "did not run");
        assert!(agent.seen().is_empty());
        ann.call(SEND, saying("3", "harmless")).await.result();
        assert_eq!(agent.seen()[0]["params"]["message"]["messageId"], "3");
    })
    .await;
}

#[tokio::test]
async fn a_retry_adds_no_parameter_and_a_request_for_a_task_gets_an_error_that_it_can_read() {
    let (mock, gateway) = Gateway::over(LegacySse, &team(APPROVE)).await;
    let ann = gateway.connect_as(Legacy, "ann").await;
    let refused = ann.request("tools/call", json!({"name": "up__echo", "task": {}})).await;
    approve(&link_in(refused.string_at("/error/message")), "lee").await;
    ann.request("tools/call", json!({"name": "up__echo", "force": true})).await.text();
    assert_lacks(&mock.calls()[0].raw, "force");
    assert_has(&gateway.setup.run(&["tools", "--as", "ann"]).await.stdout, "needs approval by lead");
}
