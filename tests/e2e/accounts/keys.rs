//! `user_key`: each caller pastes an API key of their own.

use super::*;

async fn templates(client: &Client) -> Value {
    client.request("resources/templates/list", json!({})).await.result()["resourceTemplates"].clone()
}

#[tokio::test]
async fn each_caller_sends_their_own_key_and_the_configured_one_only_lists() {
    each(&Wire::ERAS, async |wire| {
        let settings = "[upstreams.up]\nuser_key = { header = 'X-Key', format = 'Token {key}' }\nheaders.X-Key = 'listing'";
        let (mock, gateway) = Gateway::over(wire, &(two_callers() + settings)).await;
        for (caller, pasted) in [("alice", " of-alice\r\n"), ("bob", "Token of-bob")] {
            let (client, mut browser) = (plain(&gateway, Modern, caller).await, Browser::default());
            assert_eq!(client.list("resources").await, json!([]));
            assert_eq!(templates(&client).await, json!([]));
            let refused = client.run("up__echo").await;
            assert_has(refused.failure(), "needs your own API key");
            let page = browser.open_as(&link_in(refused.failure()), caller).await;
            for wrong in ["", "two\nlines", "clé", &"k".repeat(5000)] {
                assert_eq!(browser.submit(&page, "Save key", &[("action", "connect"), ("key", wrong)]).await.status, 400);
            }
            let saved = browser.submit(&page, "Save key", &[("action", "connect"), ("key", pasted)]).await;
            assert_lacks(&browser.follow(saved).await.raw, "of-");
            assert_eq!(client.run("up__echo").await.text(), "echo");
            assert_eq!(client.read("mock://up/readme").await.json["error"], Value::Null);
            assert_eq!(column(&client.list("resources").await, "name"), ["readme"]);
            assert_ne!(templates(&client).await, json!([]));
        }
        let sent: Vec<_> = mock.calls().iter().map(|call| call.headers["x-key"].clone()).collect();
        assert_eq!(sent, ["Token of-alice", "Token of-bob"]);
    })
    .await;
}

#[tokio::test]
async fn a_key_that_the_upstream_refuses_replaces_no_good_one() {
    let rig = Rig::start(ModernJson, "", "user_key = {}").await;
    rig.guard.ledger().tokens.insert("alice-right".into(), String::new());
    let (client, mut browser) = (plain(&rig.gateway, Modern, "alice").await, Browser::default());
    let page = browser.open_as(&page_url(&rig.gateway, ""), "alice").await;
    for key in ["alice-right", "alice-wrong"] {
        let answer = browser.submit(&page, "Save key", &[("action", "connect"), ("key", key)]).await;
        assert_eq!(answer.main().contains("does not accept this key"), key == "alice-wrong");
        assert_eq!(rig.acts_as(&client).await, "alice");
    }
    rig.guard.ledger().tokens.clear();
    assert_has(client.run("up__echo").await.failure(), "refused your API key");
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
