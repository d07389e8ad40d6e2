//! The stored login is one person's account.

use super::*;
use crate::accounts::plain;
use crate::functions::{at, post};
use crate::logins::sign_in;

const LINK: &str = "/connections/up?for=";

/// `top` goes before the upstream's table, and `more` in it.
async fn signed_in(wire: Wire, top: &str, more: &str) -> (Mock, Guard, Gateway) {
    let mock = Mock::start("up", wire);
    let guard = Guard::before(&mock).await;
    let setup = Setup::new(&[&mock], &format!("{top}\n{}", guard.config(more)));
    sign_in(&setup, false).await;
    (mock, guard, setup.serve().await)
}

#[tokio::test]
async fn a_caller_sees_the_tools_of_a_login_and_cannot_act_with_it() {
    each_pair(&HTTP, async |wire, era| {
        let (mock, _guard, gateway) = signed_in(wire, &(two_callers() + AUDIT), "").await;
        let (alice, handshakes) = (plain(&gateway, era, "alice").await, mock.seen("initialize").len());
        assert!(alice.tools().await.contains(&"up__echo".to_owned()));
        assert_has(alice.run("up__echo").await.failure(), LINK);
        let searching =
            gateway.client(era).key("bob").at("?search=true").capabilities(json!({})).connect().await;
        assert_has(searching.call("call_tool", json!({"name": "up__echo"})).await.failure(), LINK);
        assert_has(&alice.read("mock://up/readme").await.raw, LINK);
        assert_has(&alice.request("prompts/get", json!({"name": "up__greet"})).await.raw, LINK);
        assert_eq!(post(at(&gateway, "/v1/tools/up__echo").key("bob"), "{}").await.status, 403);
        assert_eq!(alice.list("resources").await, json!([]));
        assert!(mock.calls().is_empty() && mock.seen("resources/read").is_empty());
        assert_eq!(mock.seen("initialize").len(), handshakes);

        let lines = audit_lines(gateway).await;
        assert_eq!(column(&json!(lines), "outcome"), ["refused"; 5]);
        column(&json!(lines), "reason").iter().for_each(|reason| assert_has(reason, "needs a login"));
    })
    .await;
}

#[tokio::test]
async fn a_shared_login_serves_every_caller_and_is_named_in_the_audit_line() {
    each(&Wire::ERAS, async |wire| {
        let (_mock, _guard, gateway) =
            signed_in(wire, &(two_callers() + AUDIT), "oauth = { shared = true }").await;
        let alice = gateway.connect_as(Modern, "alice").await;
        assert_eq!(alice.run("up__echo").await.text(), "echo");
        assert_eq!(column(&alice.list("resources").await, "name"), ["readme"]);
        let lines = json!(audit_lines(gateway).await);
        assert_eq!(column(&lines, "shared_login"), ["up"]);
        assert_eq!(column(&lines, "upstream_login"), ["shared_login"]);
    })
    .await;
}

#[tokio::test]
async fn only_the_operators_own_commands_use_the_login() {
    let (_mock, _guard, gateway) = signed_in(ModernJson, &two_callers(), "").await;
    assert_eq!(gateway.setup.run(&["call", "up__echo"]).await.stdout, "echo\n");
    assert_has(&gateway.setup.run(&["call", "up__echo", "--as", "bob"]).await.all, LINK);
}

#[tokio::test]
async fn anonymous_callers_and_callers_with_passed_headers_do_not_get_the_login() {
    let keys = two_callers();
    let sharing = "`oauth.shared = true` in [upstreams.up]";
    each(
        &[("auth.anonymous = true", "", sharing), (&keys, "pass_headers = ['X-Tenant']", LINK)],
        async |(top, more, step)| {
            let (_mock, _guard, gateway) = signed_in(ModernJson, top, more).await;
            let client = gateway.client(Modern).key("alice").header("x-tenant", "north");
            assert_has(&client.run("up__echo").await.raw, step);
        },
    )
    .await;
}

#[tokio::test]
async fn adding_keys_takes_the_login_from_callers_of_an_upstream_that_is_kept() {
    let more = "isolation = 'shared'";
    let (mock, guard, gateway) = signed_in(LegacySse, "", more).await;
    let alice = gateway.client(Modern).key("alice");
    assert_eq!(alice.run("up__echo").await.text(), "echo");
    gateway.setup.configure(&[&mock], &(two_callers() + &guard.config(more)));
    gateway.until_logged("config reloaded").await;
    assert_has(&alice.run("up__echo").await.raw, LINK);
}

#[tokio::test]
async fn a_login_that_an_upstream_takes_without_demanding_it_reaches_no_call() {
    each(&Wire::ERAS, async |wire| {
        let mock = Mock::start("up", wire);
        let guard = Guard::before(&mock).await;
        guard.ledger().is_ajar = true;
        let gateway = Gateway::start(&[&mock], &(two_callers() + &guard.config(""))).await;
        let alice = gateway.connect_as(Modern, "alice").await;
        assert_eq!(alice.run("up__echo").await.text(), "echo");

        // The mock would not take the request by which a login looks for a challenge.
        guard.ledger().is_ajar = false;
        sign_in(&gateway.setup, false).await;
        guard.ledger().is_ajar = true;
        until("the gateway to find the login", async || {
            assert_eq!(alice.run("up__echo").await.text(), "echo");
            alice.run("up__connect").await.raw.contains(LINK)
        })
        .await;
        assert_eq!(alice.run("up__echo").await.text(), "echo");
        assert!(mock.calls().iter().all(|call| !call.headers.contains_key("authorization")));
    })
    .await;
}

#[tokio::test]
async fn a_login_that_is_stored_while_a_caller_retries_reaches_no_call() {
    let mock = Mock::start("up", ModernJson);
    let guard = Guard::before(&mock).await;
    guard.ledger().is_ajar = true;
    let gateway = Gateway::start(&[&mock], &(two_callers() + &guard.config(""))).await;
    guard.ledger().is_ajar = false;
    let alice = gateway.connect_as(Modern, "alice").await;
    assert_has(&alice.run("up__echo").await.raw, LINK);
    sign_in(&gateway.setup, false).await;
    assert_has(&alice.run("up__echo").await.raw, LINK);
    assert!(mock.calls().is_empty());
}

#[tokio::test]
async fn the_gateways_own_client_credentials_serve_every_caller() {
    let mock = Mock::start("up", ModernJson);
    let guard = Guard::before(&mock).await;
    let config = two_callers() + AUDIT + &guard.client_config("client_credentials");
    let gateway = Gateway::start(&[&mock], &config).await;
    assert_eq!(gateway.client(Modern).key("bob").run("up__echo").await.text(), "echo");
    assert!(audit_lines(gateway).await[0]["shared_login"].is_null());
}
