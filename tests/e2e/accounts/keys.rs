//! `user_key`: each caller pastes an API key of their own.

use super::*;

#[tokio::test]
async fn each_caller_sends_their_own_key_and_the_configured_one_only_lists() {
    each(&Wire::ERAS, async |wire| {
        let settings = "[upstreams.up]\nuser_key = { header = 'X-Key', format = 'Token {key}' }\nheaders.X-Key = 'listing'";
        let (mock, gateway) = Gateway::over(wire, &(two_callers() + settings)).await;
        for (caller, pasted) in [("alice", " of-alice\r\n"), ("bob", "Token of-bob")] {
            let (client, mut browser) = (plain(&gateway, Modern, caller).await, Browser::default());
            assert_eq!(client.list("resources").await, json!([]));
            let refused = client.run("up__echo").await;
            assert_has(refused.failure(), "needs your own API key");
            let page = browser.open_as(&link_in(refused.failure()), caller).await;
            for wrong in ["", "two\nlines", "clé", &"k".repeat(5000)] {
                assert_eq!(browser.submit(&page, "Save key", &[("action", "connect"), ("key", wrong)]).await.status, 400);
            }
            let saved = browser.submit(&page, "Save key", &[("action", "connect"), ("key", pasted)]).await;
            assert_lacks(&browser.follow(saved).await.raw, "of-");
            assert_eq!(client.run("up__echo").await.text(), "echo");
            assert_ne!(client.list("resources").await, json!([]));
        }
        let sent: Vec<_> = mock.calls().iter().map(|call| call.headers["x-key"].clone()).collect();
        assert_eq!(sent, ["Token of-alice", "Token of-bob"]);
    })
    .await;
}

#[tokio::test]
async fn a_key_that_the_upstream_refuses_can_be_replaced() {
    let rig = Rig::start(ModernJson, "", "user_key = {}").await;
    rig.guard.ledger().tokens.insert("alice-right".into(), String::new());
    let (client, mut browser) = (plain(&rig.gateway, Modern, "alice").await, Browser::default());
    let page = browser.open_as(&page_url(&rig.gateway, ""), "alice").await;
    browser.submit(&page, "Save key", &[("action", "connect"), ("key", "alice-wrong")]).await;
    assert_has(client.run("up__connect").await.failure(), "refused your API key");
    browser.submit(&page, "Save key", &[("action", "connect"), ("key", "alice-right")]).await;
    assert_eq!(rig.acts_as(&client).await, "alice");
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused() {
    for (top, settings, why) in [
        ("", "user_key = {}", "needs [auth]"),
        (&*two_callers(), "user_key = { format = 'Bearer' }", "must hold {key} once"),
        (&two_callers(), "user_key = { header = 'Host' }", "sets host itself"),
        (&two_callers(), "user_key = {}\noauth = {}", "keep one"),
        (&two_callers(), "user_key = {}\npass_headers = ['Authorization']", "cannot be passed on too"),
    ] {
        let config = format!("{top}[upstreams.up]\nurl = 'http://127.0.0.1:9/mcp'\n{settings}");
        assert_has(&Setup::new(&[], &config).run(&["check"]).await.all, why);
    }
}
