//! `approve`: another person with a named role agrees.

use std::time::Duration;

use futures_util::future::join_all;

use super::*;
use crate::embeddings::server::{Reply, Server};

#[tokio::test]
async fn an_approval_serves_one_call_of_one_caller_with_the_same_arguments() {
    each(&Era::BOTH, async |era| {
        let (mock, gateway) = Gateway::over(ModernJson, &team(APPROVE)).await;
        let [ann, bob] = [gateway.connect_as(era, "ann").await, gateway.connect_as(era, "bob").await];
        let call = async |arguments: &str| {
            let message = ann.message("tools/call", json!({"name": "up__echo", "arguments": "ARGUMENTS"}));
            ann.send_edited(&message, r#""ARGUMENTS""#, arguments).await
        };
        let first = call(r#"{"text":"a","n":9007199254740993}"#).await;
        assert_has(first.failure(), "role lead. It did not run");
        approve(&link_in(first.failure()), "lee").await;

        link_in(bob.call("up__echo", json!({"text": "a", "n": 9007199254740993u64})).await.failure());
        link_in(call(r#"{"text":"a","n":9007199254740992}"#).await.failure());
        assert_has(call(r#"{"text":"b","text":"a","n":9007199254740993}"#).await.failure(), "comes twice");
        let retries = join_all((0..8).map(|_| call(r#"{ "n": 9007199254740993, "text": "\u0061" }"#))).await;
        assert_eq!((retries.iter().filter(|answer| !answer.failed()).count(), mock.calls().len()), (1, 1));

        audited(&gateway, &["approval_asked", "key:ann"]).await;
        audited(&gateway, &["approval_granted", "key:lee", "key:ann"]).await;
        audited(&gateway, &[r#""outcome":"ok""#, "key:ann", "key:lee"]).await;
    })
    .await;
}

#[tokio::test]
async fn nobody_approves_their_own_call_or_one_that_their_roles_do_not_cover() {
    let (mock, gateway) = Gateway::over(ModernJson, &team(APPROVE)).await;
    let max = gateway.connect_as(Modern, "max").await;
    let link = held(&max, "private").await;
    let list = link.rsplit_once('/').unwrap().0;

    let mut own = Browser::default();
    let page = own.open_as(&link, "max").await;
    assert_lacks(page.main(), "value=\"approve\"");
    assert_eq!(own.submit(&page, "value=\"deny\"", &[("action", "approve")]).await.status, 403);

    let mut other = Browser::default();
    assert_lacks(other.open_as(list, "bob").await.main(), "up__echo");
    let mut page = other.open(&link).await;
    assert_eq!(page.status, 404);
    page.answer.raw = page.raw.replace("/sign-out", page.url.path());
    assert_eq!(other.submit(&page, "Sign out", &[("action", "approve")]).await.status, 404);

    // A model that can make requests with its key, or have a browser follow a link, gets no further.
    let with_key =
        Client::new(&link, Modern).key("lee").header("content-type", "application/x-www-form-urlencoded");
    assert_eq!(with_key.send_as(&Value::Null, "action=approve").finish().await.status, 403);
    let mut lead = Browser::default();
    assert_has(lead.open_as(list, "lee").await.main(), "key:max");
    lead.open(&format!("{link}?action=approve")).await;
    assert_eq!((held(&max, "private").await, mock.calls().len()), (link, 0));
}

#[tokio::test]
async fn a_call_is_refused_if_nobody_else_has_the_role() {
    let rules = format!(
        "{APPROVE}roles.dev.allow = ['*']\nroles.lead = {{}}\n{}",
        key_table("max", &["dev", "lead"])
    );
    let (mock, gateway) = Gateway::over(ModernJson, &rules).await;
    assert_has(
        echo(&gateway.connect_as(Modern, "max").await, "a").await.failure(),
        "nobody else has that role",
    );
    assert!(mock.calls().is_empty());
}

#[tokio::test]
async fn a_client_that_takes_progress_waits_for_the_decision() {
    each(&Era::BOTH, async |era| {
        let (mock, gateway) = Gateway::over(ModernJson, &team(APPROVE)).await;
        let ann = gateway.connect_as(era, "ann").await;
        let (call, link) = waiting(&ann, "a").await;
        approve(&link, "lee").await;
        assert_eq!(call.finish().await.text(), "a");

        let (call, link) = waiting(&ann, "a").await;
        decide(&link, "lee", &[("action", "deny"), ("reason", "Not on a Friday")]).await;
        assert_has(
            call.finish().await.failure(),
            r#""lee" denied this call, so it did not run. The reason given: "Not on a Friday""#,
        );
        audited(&gateway, &[r#""outcome":"refused""#, "key:lee"]).await;
        assert_eq!(mock.calls().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_wait_ends_in_time_and_the_decision_outlasts_a_restart() {
    let (_mock, mut gateway) =
        Gateway::over(ModernJson, &team(&format!("{APPROVE}approvals.wait = '300ms'"))).await;
    let (call, link) = waiting(&gateway.connect_as(Modern, "ann").await, "s3cret-plan").await;
    assert_has(call.finish().await.failure(), "retry it with exactly the same arguments");
    approve(&link, "lee").await;
    gateway.terminate().await;
    for file in std::fs::read_dir(gateway.setup.path("state/records")).unwrap() {
        assert_lacks(&String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()), "s3cret-plan");
    }
    let gateway = gateway.setup.serve().await;
    assert_eq!(echo(&gateway.connect_as(Modern, "ann").await, "s3cret-plan").await.text(), "s3cret-plan");
}

#[tokio::test]
async fn a_call_whose_client_has_hung_up_leaves_the_approval_to_its_retry() {
    each(&Era::BOTH, async |era| {
        let (mock, gateway) = Gateway::over(ModernJson, &team(APPROVE)).await;
        let ann = gateway.connect_as(era, "ann").await;
        let (call, link) = waiting(&ann, "a").await;
        drop(call);
        until("the call to end", async || gateway.metric("toolcrib_requests_in_progress", &[]).await == 0.0)
            .await;
        approve(&link, "lee").await;
        assert_eq!((echo(&ann, "a").await.text(), mock.calls().len()), ("a", 1));
    })
    .await;
}

#[tokio::test]
async fn an_approval_expires() {
    let (mock, gateway) =
        Gateway::over(ModernJson, &team(&format!("{APPROVE}approvals.expires_after = '3s'"))).await;
    let ann = gateway.connect_as(Modern, "ann").await;
    let link = held(&ann, "a").await;
    approve(&link, "lee").await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!(Browser::default().open_as(&link, "lee").await.status, 404);
    assert_ne!(held(&ann, "a").await, link);
    assert!(mock.calls().is_empty());
}

#[tokio::test]
async fn a_call_that_a_limit_or_an_outage_stops_keeps_its_approval() {
    let limit = "limits.one = { in_flight = 1, queue = 0 }\nupstreams.up.breaker.enabled = false";
    let (mock, gateway) = Gateway::over(ModernSse, &team(&format!("{APPROVE}{limit}"))).await;
    let ann = gateway.connect_as(Modern, "ann").await;
    approve(&held(&ann, "a").await, "lee").await;
    let (running, _) = ann.hold(json!(1), "first").await;
    assert_has(echo(&ann, "a").await.failure(), "no more calls at once");
    mock.release();
    running.finish().await;
    mock.go_down().await;
    until("the outage to be seen", async || ann.run("up__count").await.failure().contains("did not run"))
        .await;
    assert_has(echo(&ann, "a").await.failure(), "did not run");
    mock.come_up();
    until("the upstream to be back", async || !ann.run("up__count").await.failed()).await;
    assert_eq!(echo(&ann, "a").await.text(), "a");
}

#[tokio::test]
async fn every_rule_of_every_role_must_be_met_and_the_caller_confirms_first() {
    let rules = "roles.dev.confirm = ['*']\nroles.security = {}\n\
                 roles.dev.approve = [{ tools = ['*'], by = ['lead'] }, { tools = ['up__echo'], by = ['security'] }]\n";
    let (_mock, gateway) = Gateway::over(ModernJson, &team(&(key_table("sam", &["security"]) + rules))).await;
    let max = plain(&gateway, Modern, "max").await;
    let link = held(&max, "a").await;
    assert_eq!(Browser::default().open_as(&link, "lee").await.status, 404);
    for person in ["max", "lee", "sam"] {
        assert_eq!(held(&max, "a").await, link);
        approve(&link, person).await;
    }
    assert_eq!(echo(&max, "a").await.text(), "a");
}

#[tokio::test]
async fn an_approval_ends_with_a_change_of_mind_or_with_its_approvers_access() {
    let (mock, gateway) = Gateway::over(ModernJson, &team(APPROVE)).await;
    let ann = gateway.connect_as(Modern, "ann").await;
    let [first, second] = [held(&ann, "a").await, held(&ann, "b").await];
    approve(&first, "lee").await;
    decide(&first, "lee", &[("action", "deny")]).await;
    assert_has(echo(&ann, "a").await.failure(), "denied this call");

    approve(&second, "lee").await;
    gateway.setup.configure(&[&mock], &team(&format!("{APPROVE}auth.blocked = ['key:lee']")));
    gateway.until_logged("config reloaded").await;
    assert_ne!(held(&ann, "b").await, second);
    assert!(mock.calls().is_empty());
}

#[tokio::test]
async fn a_right_that_is_taken_away_during_the_wait_stops_the_call() {
    let (mock, gateway) = Gateway::over(ModernJson, &team(APPROVE)).await;
    let (call, link) = waiting(&gateway.connect_as(Modern, "ann").await, "a").await;
    gateway.setup.configure(&[&mock], &team(&format!("{APPROVE}roles.dev.deny = ['up__echo']")));
    gateway.until_logged("config reloaded").await;
    approve(&link, "lee").await;
    assert_has(call.finish().await.failure(), "rules changed");
    assert!(mock.calls().is_empty());
}

#[tokio::test]
async fn a_call_in_a_queue_does_not_get_past_a_rule_that_came_meanwhile() {
    let limit = "limits.one = { in_flight = 1, queue_timeout = '30s' }\n";
    let (mock, gateway) = Gateway::over(ModernSse, &team(limit)).await;
    let ann = gateway.connect_as(Modern, "ann").await;
    let (_running, _) = ann.hold(json!(1), "first").await;
    let queued = ann.send(&ann.message("tools/call", json!({"name": "up__echo"})));
    until("the call to queue", async || gateway.metric("toolcrib_requests_in_progress", &[]).await == 2.0)
        .await;
    gateway.setup.configure(&[&mock], &team(&format!("{limit}{APPROVE}")));
    gateway.until_logged("config reloaded").await;
    mock.release();
    assert_has(queued.finish().await.failure(), "rules changed");
    assert_eq!(mock.calls().len(), 1);
}

#[tokio::test]
async fn the_webhook_hears_of_each_request_once_and_without_its_arguments() {
    let failed = std::sync::Once::new();
    let chat = Server::start(move |_| {
        let mut status = 200;
        failed.call_once(|| status = 503);
        Reply::Status(status)
    })
    .await;
    let webhook = format!("approvals.webhook = {{ url = '{}/in', headers.x-token = 't' }}", chat.url);
    let (_mock, gateway) = Gateway::over(ModernJson, &team(&format!("{APPROVE}{webhook}"))).await;
    let ann = gateway.connect_as(Modern, "ann").await;
    let link = held(&ann, "s3cret").await;
    held(&ann, "s3cret").await;
    until("the second attempt", async || chat.requests().len() == 2).await;
    approve(&link, "lee").await;
    let sent = chat.requests().pop().unwrap();
    assert_eq!(
        (&sent.json["url"], &sent.json["caller"], &sent.json["by"]),
        (&json!(link), &json!("key:ann"), &json!(["lead"]))
    );
    assert_eq!((sent.headers["x-token"].to_str().unwrap(), chat.requests().len()), ("t", 2));
    assert_lacks(&sent.json.to_string(), "s3cret");
}

#[tokio::test]
async fn one_caller_cannot_flood_the_approvers_and_a_denial_makes_room() {
    let (_mock, gateway) = Gateway::over(ModernJson, &team(APPROVE)).await;
    let ann = gateway.connect_as(Modern, "ann").await;
    let same = join_all((0..40).map(|_| held(&ann, "first"))).await;
    assert!(same.iter().all(|link| *link == same[0]));
    for number in 1..20 {
        held(&ann, &number.to_string()).await;
    }
    assert_has(echo(&ann, "more").await.failure(), "20 of your calls");
    held(&gateway.connect_as(Modern, "bob").await, "a").await;
    decide(&same[0], "ann", &[("action", "deny")]).await;
    held(&ann, "more").await;
    assert_has(echo(&ann, "still more").await.failure(), "20 of your calls");
}

#[tokio::test]
async fn the_next_approver_of_the_same_call_sees_its_denial() {
    let (_mock, gateway) = Gateway::over(ModernJson, &team(APPROVE)).await;
    let (ann, script) = (gateway.connect_as(Modern, "ann").await, "cd C:\\new\nrm -r .");
    decide(&held(&ann, script).await, "lee", &[("action", "deny"), ("reason", "Never")]).await;
    assert_has(echo(&ann, script).await.failure(), "denied this call");
    let page = Browser::default().open_as(&held(&ann, script).await, "max").await;
    assert_has(page.main(), "has denied the same call before. <bdi>Never");
    assert_has(page.main(), "cd C:\\\\new\\n\nrm -r .");
}

#[tokio::test]
async fn an_approval_ends_when_its_approvers_key_loses_the_role_or_is_replaced() {
    let lee = key_table("lee", &["lead"]);
    let changes = [key_table("lee", &["dev"]), key_table("new", &["lead"]).replace("keys.new", "keys.lee")];
    each(&[0, 1], async |change| {
        let (mock, gateway) = Gateway::over(ModernJson, &team(APPROVE)).await;
        let ann = gateway.connect_as(Modern, "ann").await;
        let link = held(&ann, "a").await;
        approve(&link, "lee").await;
        gateway.setup.configure(&[&mock], &team(APPROVE).replace(&lee, &changes[change]));
        gateway.until_logged("config reloaded").await;
        assert_ne!(held(&ann, "a").await, link);
    })
    .await;
}

#[tokio::test]
async fn a_call_that_fails_in_its_second_round_has_used_its_approval() {
    let (mock, gateway) = Gateway::over(ModernJson, &team(&APPROVE.replace("up__echo", "up__ask"))).await;
    let ann = gateway.connect_as(Legacy, "ann").await;
    let arguments = json!({"rounds": [[crate::support::question::form("Sure?")]]});
    approve(&link_in(ann.call("up__ask", arguments.clone()).await.failure()), "lee").await;
    let mut call = ann.send(&ann.message("tools/call", json!({"name": "up__ask", "arguments": arguments})));
    let question = call.next().await;
    mock.go_down().await;
    until("the outage to be seen", async || ann.run("up__count").await.failure().contains("did not run"))
        .await;
    ann.reply(&question).await;
    assert_has(call.finish().await.failure(), "may have run");
    assert_has(ann.call("up__ask", arguments).await.failure(), "waits for the approval");
}
