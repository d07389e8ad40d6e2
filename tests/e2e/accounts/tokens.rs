//! Whose token goes out, and how it is kept and renewed.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn each_caller_acts_as_their_own_account_and_never_as_the_operators() {
    each(&[ModernJson, LegacySse, OldSse], async |wire| {
        let mut rig = Rig::start(wire, "", "").await;
        crate::logins::sign_in(&rig.gateway.setup, false).await;
        let bob = plain(&rig.gateway, Legacy, "bob").await;
        until("the operator's list", async || bob.tools().await.len() > 1).await;
        rig.connect("alice").await;
        link_in(bob.run("up__echo").await.failure());
        assert!(rig.mock.calls().is_empty());
        rig.connect("bob").await;
        for _ in 0..2 {
            for (era, caller) in [(Modern, "alice"), (Legacy, "bob"), (Legacy, "alice"), (Modern, "bob")] {
                assert_eq!(rig.acts_as(&plain(&rig.gateway, era, caller).await).await, caller);
            }
            assert_lacks(&rig.gateway.log(), "-access-");
            assert!(rig.gateway.terminate().await.success());
            rig.gateway = rig.gateway.setup.serve().await;
        }
        // One is the operator's.
        assert_eq!(rig.guard.ledger().registrations, 2);
    })
    .await;
}

#[tokio::test]
async fn fifty_calls_in_two_processes_cause_one_refresh() {
    each(&Wire::ERAS, async |wire| {
        let rig = Rig::start(wire, "", "").await;
        let other = rig.gateway.setup.serve().await;
        rig.connect("alice").await;
        let clients = [plain(&rig.gateway, Modern, "alice").await, plain(&other, Legacy, "alice").await];
        for round in 1..=2 {
            rig.guard.ledger().tokens.clear();
            let answers = join_all((0..50).map(|index| clients[index % 2].run("up__echo"))).await;
            answers.iter().for_each(|answer| assert_eq!(answer.text(), "echo"));
            assert_eq!(
                (rig.guard.grants("refresh_token").len(), rig.mock.calls().len()),
                (round, 50 * round)
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_login_that_has_ended_or_lacks_a_scope_is_asked_for_again() {
    let rig = Rig::start(ModernJson, "", "").await;
    let (mut browser, _) = rig.connect("alice").await;
    let client = plain(&rig.gateway, Modern, "alice").await;
    assert_eq!(rig.acts_as(&client).await, "alice");
    rig.guard.ledger().demands = "write".into();
    assert_has(
        client.run("up__echo").await.failure(),
        "needs more scope (write). The request did not run. Ask",
    );
    rig.connect("alice").await;
    assert_eq!(rig.acts_as(&client).await, "alice");

    rig.guard.ledger().tokens.clear();
    rig.guard.ledger().refresh_tokens.clear();
    for _ in 0..3 {
        link_in(client.run("up__echo").await.failure());
    }
    assert_eq!(rig.guard.grants("refresh_token").len(), 1);
    assert_has(browser.open(&page_url(&rig.gateway, "")).await.main(), "Login has ended");
}

#[tokio::test]
async fn a_server_that_keeps_no_sessions_is_not_held_to_max_sessions() {
    let rig = Rig::start(ModernJson, "", "max_sessions = 1").await;
    for caller in ["alice", "bob"] {
        rig.connect(caller).await;
        assert_eq!(rig.acts_as(&plain(&rig.gateway, Modern, caller).await).await, caller);
    }
}

#[tokio::test]
async fn a_login_opens_for_nobody_else() {
    let mut rig = Rig::start(ModernJson, "", "").await;
    rig.connect("alice").await;
    assert!(rig.gateway.terminate().await.success());
    let name = |caller| {
        rig.gateway.setup.path(&format!("state/logins/up%40{}", toolcrib::store::short_digest(caller)))
    };
    assert_lacks(&std::fs::read_to_string(name("key:alice")).unwrap(), "alice");
    std::fs::copy(name("key:alice"), name("key:bob")).unwrap();
    let gateway = rig.gateway.setup.serve().await;
    link_in(plain(&gateway, Modern, "bob").await.run("up__echo").await.failure());
}

#[tokio::test]
async fn revoke_deletes_and_revokes_a_callers_logins_also_at_an_upstream_that_has_gone() {
    let rig = Rig::start(LegacySse, "", "").await;
    let mut clients = Vec::new();
    for caller in ["alice", "bob"] {
        rig.connect(caller).await;
        clients.push(plain(&rig.gateway, Modern, caller).await);
        assert_eq!(rig.acts_as(clients.last().unwrap()).await, caller);
    }
    // The provider's refusal must not be what stops the calls.
    rig.guard.ledger().ignores_revocation = true;
    assert_has(&rig.gateway.setup.run(&["revoke", "key:alice"]).await.stdout, "Deleted their login at up");
    link_in(clients[0].run("up__echo").await.failure());
    assert_eq!((rig.acts_as(&clients[1]).await.as_str(), rig.stored_logins()), ("bob", 1));

    rig.gateway.setup.configure(&[&Mock::start("other", ModernJson)], &two_callers());
    assert!(rig.gateway.setup.run(&["revoke", "key:bob"]).await.success);
    assert_eq!((rig.guard.ledger().revoked.len(), rig.stored_logins()), (4, 0));
}
