//! Refresh tokens: rotation, what the provider says meanwhile, and what never signs anyone out.

use super::*;

#[tokio::test]
async fn repeats_get_one_answer_for_a_time_and_then_end_their_family_alone() {
    let (provider, mock, gateway) = start("").await;
    let app = App::register(&gateway).await;
    let (first, sibling) = (app.sign_in().await, app.sign_in().await);
    let answers = futures_util::future::join_all((0..5).map(|_| app.refresh(&first))).await;
    assert!(
        answers.iter().all(|answer| answer.status == 200 && answer.json == answers[0].json),
        "{answers:?}"
    );
    assert_ne!(answers[0].json["refresh_token"], first.json["refresh_token"]);
    assert_eq!(provider.state().refreshes, 1);
    let third = app.refresh(&answers[0]).await;
    assert_eq!(app.refresh(&first).await.json, answers[0].json);
    assert_refused(&App::register(&gateway).await.refresh(&third).await, "invalid_grant", "another client");

    gateway.setup.configure(&[&mock], &provider.config("refresh_grace = '1ms'"));
    until("the repeat to be refused", async || app.refresh(&first).await.status == 400).await;
    assert_refused(&app.refresh(&third).await, "invalid_grant", "Sign in again");
    holding(&gateway, &app.refresh(&sibling).await).run("up__echo").await.text();
}

#[tokio::test]
async fn changed_groups_and_leavers_take_effect_at_the_next_refresh() {
    for renews_id_tokens in [true, false] {
        let (provider, _mock, gateway) = start("").await;
        provider.state().renews_id_tokens = renews_id_tokens;
        let app = App::register(&gateway).await;
        let mut tokens = app.sign_in().await;
        for (groups, has_tools) in [(json!(null), false), (json!(["staff"]), true), (json!(["other"]), false)]
        {
            provider.state().groups = groups;
            tokens = app.refresh(&tokens).await;
            assert_eq!(holding(&gateway, &tokens).tools().await.contains(&"up__echo".to_owned()), has_tools);
        }
        provider.state().refresh_tokens.clear();
        assert_refused(&app.refresh(&tokens).await, "invalid_grant", "provider did not accept");
        assert!(stored(&gateway).keys().all(|name| !name.contains("person")));
    }
}

#[tokio::test]
async fn an_outage_a_wrong_secret_and_a_restart_sign_nobody_out() {
    let (provider, mock, mut gateway) = start("").await;
    let app = App::register(&gateway).await;
    let tokens = app.sign_in().await;
    provider.state().is_down = true;
    let tokens = app.refresh(&tokens).await;
    let strict = provider.config("outage_grace = '0s'");
    for (config, is_down) in [(strict.clone(), true), (strict.replace("hush", "wrong"), false)] {
        provider.state().is_down = is_down;
        gateway.terminate().await;
        gateway.setup.configure(&[&mock], &config);
        gateway = gateway.setup.serve().await;
        holding(&gateway, &tokens).run("up__echo").await.text();
        let held_up = app.on(&gateway).refresh(&tokens).await;
        assert_eq!((held_up.status, held_up.header("retry-after")), (503, "5"));
    }
    gateway.until_logged("auth.login.client_id and client_secret").await;
    gateway.setup.configure(&[&mock], &strict);
    until("the right secret", async || app.on(&gateway).refresh(&tokens).await.status == 200).await;
}

#[tokio::test]
async fn a_token_expires_and_its_refresh_needs_none_from_the_provider() {
    let (provider, _mock, gateway) = start("token_lifetime = '1s'").await;
    provider.state().gives_refresh_tokens = false;
    let app = App::register(&gateway).await;
    let tokens = app.sign_in().await;
    until("the token to expire", async || holding(&gateway, &tokens).greet().await.raw.contains("expired"))
        .await;
    assert_eq!((app.refresh(&tokens).await.status, provider.state().refreshes), (200, 0));
    gateway.until_logged("gave no refresh token").await;
}

#[tokio::test]
async fn a_client_revokes_its_own_sign_in_by_either_token() {
    let (_provider, _mock, gateway) = start("").await;
    let (app, stranger) = (App::register(&gateway).await, App::register(&gateway).await);
    for kind in ["/refresh_token", "/access_token"] {
        let tokens = app.sign_in().await;
        assert_eq!(stranger.post("revoke", &[("token", tokens.string_at(kind))]).await.status, 200);
        let tokens = app.refresh(&tokens).await;
        assert_eq!(app.post("revoke", &[("token", tokens.string_at(kind))]).await.status, 200);
        assert_refused(&app.refresh(&tokens).await, "invalid_grant", "not known");
    }
}
