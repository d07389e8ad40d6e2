//! `/connections`, and what it refuses.

use super::*;

const CONNECT: &[(&str, &str)] = &[("action", "connect")];

#[tokio::test]
async fn a_link_or_an_answer_that_is_sent_on_or_used_twice_connects_nothing() {
    let rig = Rig::start(ModernJson, "", "").await;
    let link = link_in(plain(&rig.gateway, Modern, "alice").await.run("up__echo").await.failure());
    let (mut alice, mut bob) = (Browser::default(), Browser::default());
    let refused = bob.open_as(&link, "bob").await;
    assert_eq!(refused.status, 403);
    assert_has(refused.main(), "This link is not yours");

    let page = alice.open_as(&link, "alice").await;
    let provider = alice.submit(&page, "Connect up", CONNECT).await.location();
    assert_has(bob.open(provider.as_str()).await.main(), "Nothing was connected");
    assert_has(Browser::default().open(provider.as_str()).await.main(), "Your gateway key");
    let back = alice.get(provider.as_str()).await.location();
    assert_eq!(alice.open(&back.as_str().replace("state=", "state=x")).await.status, 403);
    assert_eq!((rig.guard.grants("code").len(), rig.stored_logins()), (0, 0));

    assert_has(alice.open(back.as_str()).await.main(), "Your account is connected");
    assert_eq!(alice.open(back.as_str()).await.status, 403);
    assert_eq!((rig.guard.grants("code").len(), rig.stored_logins()), (1, 1));
}

#[tokio::test]
async fn a_providers_refusal_is_shown_as_text() {
    let rig = Rig::start(ModernJson, "", "").await;
    let mut browser = Browser::default();
    let page = browser.open_as(&page_url(&rig.gateway, ""), "alice").await;
    let provider = browser.submit(&page, "Connect up", CONNECT).await.location();
    let back = browser.get(provider.as_str()).await.location();
    let page = browser
        .open(&back.as_str().replace("code=granted", "error=access_denied&error_description=%3Cb%3Eno"))
        .await;
    assert_has(page.main(), "refused: &lt;b&gt;no");
    assert_has(page.main(), "Try again");
    assert_eq!(rig.stored_logins(), 0);
}

#[tokio::test]
async fn disconnecting_revokes_the_tokens_and_reaches_another_process() {
    let rig = Rig::start(LegacySse, "", "").await;
    let other = rig.gateway.setup.serve().await;
    let (mut browser, page) = rig.connect("alice").await;
    let client = plain(&other, Modern, "alice").await;
    assert_eq!(rig.acts_as(&client).await, "alice");
    rig.guard.ledger().ignores_revocation = true;
    let left = browser.submit(&page, "Disconnect", &[("action", "disconnect")]).await;
    assert_has(browser.follow(left).await.main(), "its access has been revoked");
    assert_eq!(rig.guard.ledger().revoked, ["refresh-1", "alice-access-1"]);
    until("the tools to go", async || client.tools().await == ["up__connect"]).await;
    link_in(client.run("up__echo").await.failure());
}

#[tokio::test]
async fn the_page_shows_only_what_the_roles_allow() {
    let roles = key_table("carol", &["one"]) + &key_table("dave", &[]) + "roles.one.allow = ['up__ec*']";
    let rig = Rig::start(ModernJson, &roles, "").await;
    for (caller, tools, status) in [("carol", &["up__connect"][..], 200), ("dave", &[], 404)] {
        assert_eq!(plain(&rig.gateway, Modern, caller).await.tools().await, tools);
        let mut browser = Browser::default();
        let page = browser.open_as(&page_url(&rig.gateway, ""), caller).await;
        assert_eq!(page.main().contains("<h2>up</h2>"), status == 200);
        assert_eq!(browser.open(&page_url(&rig.gateway, "/up")).await.status, status);
    }
    assert_has(&plain(&rig.gateway, Modern, "dave").await.run("up__connect").await.raw, "Unknown tool");
    rig.connect("carol").await;
    assert_eq!(plain(&rig.gateway, Modern, "carol").await.tools().await, ["up__echo"]);
}

#[tokio::test]
async fn a_registration_that_the_provider_has_dropped_is_made_again_at_the_second_try() {
    let rig = Rig::start(ModernJson, "", "").await;
    let (mut browser, page) = rig.connect("alice").await;
    for (forgets, registrations) in [(false, 1), (false, 1), (true, 2)] {
        if forgets {
            rig.guard.ledger().documents.insert("/token".into(), json!({"error": "invalid_client"}));
        }
        browser.submit(&page, "Reconnect", CONNECT).await.location();
        assert_eq!(rig.guard.ledger().registrations, registrations);
    }
}

#[tokio::test]
async fn a_subscription_does_not_outlast_its_account() {
    each(&Wire::ERAS, async |wire| {
        let rig = Rig::start(wire, "", "").await;
        let (mut browser, page) = rig.connect("alice").await;
        let mut stream = rig.gateway.connect_as(Modern, "alice").await.listen(&["mock://up/readme"]).await;
        rig.mock.touch("mock://up/readme").await;
        assert_eq!(stream.next().await["method"], "notifications/resources/updated");
        rig.guard.ledger().ignores_revocation = true;
        browser.submit(&page, "Disconnect", &[("action", "disconnect")]).await;
        let refused = rig.guard.ledger().refused;
        until("an attempt to subscribe again, with no token", async || rig.guard.ledger().refused > refused)
            .await;
    })
    .await;
}

#[tokio::test]
async fn a_role_that_allows_only_what_an_account_lists_can_connect() {
    let rig =
        Rig::start(ModernJson, &(key_table("carol", &["admin"]) + "roles.admin.allow = ['up__admin*']"), "")
            .await;
    crate::logins::sign_in(&rig.gateway.setup, false).await;
    let (bob, carol) = (plain(&rig.gateway, Modern, "bob").await, plain(&rig.gateway, Modern, "carol").await);
    until("the operator's list", async || bob.tools().await.len() > 1).await;
    for name in ["up__admin", "up__connect"] {
        link_in(carol.run(name).await.failure());
    }
    for name in ["up__echo", "up__absent"] {
        assert_has(&carol.run(name).await.raw, "Unknown tool");
    }
    rig.guard.ledger().own_tools.insert("carol".into(), vec![tool("admin")]);
    rig.connect("carol").await;
    assert_eq!(carol.tools().await, ["up__admin"]);
    let lists = rig.mock.seen("prompts/list").len();
    for _ in 0..5 {
        assert_has(carol.run("up__connect").await.text(), "is connected");
    }
    assert_eq!(rig.mock.seen("prompts/list").len(), lists);
}
