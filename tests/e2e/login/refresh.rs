//! Refresh tokens: rotation, what the provider says meanwhile, and what never signs anyone out.

use toolcrib::store::{Kv, Sealer, short_digest};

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
    until_signed_out(&gateway, &third).await;
    assert_eq!(
        [holding(&gateway, &first).greet().await.status, holding(&gateway, &sibling).greet().await.status],
        [401, 200]
    );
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
        until_signed_out(&gateway, &tokens).await;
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
    provider.state().is_down = false;
    provider.state().refresh_error = Some("unsupported_grant_type");
    let tokens = app.refresh(&tokens).await;
    provider.state().refresh_error = None;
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
        until_signed_out(&gateway, &tokens).await;
    }
}

#[tokio::test]
async fn an_ended_family_loses_its_calls_and_streams_and_stays_ended_after_a_restart() {
    let (_provider, _mock, mut gateway) = start("").await;
    let app = App::register(&gateway).await;
    let (tokens, sibling) = (app.sign_in().await, app.sign_in().await);
    let stream = holding(&gateway, &tokens).listen(&["mock://up/readme"]).await;
    let (call, _) = holding(&gateway, &tokens).hold(json!("held"), "doomed").await;
    app.post("revoke", &[("token", tokens.string_at("/refresh_token"))]).await;
    assert_has(call.finish().await.string_at("/error/message"), "has ended");
    stream.finish().await;

    gateway.terminate().await;
    let gateway = gateway.setup.serve().await;
    assert_eq!(holding(&gateway, &tokens).greet().await.status, 401);
    holding(&gateway, &sibling).run("up__echo").await.text();
}

#[tokio::test]
async fn a_refresh_during_a_new_sign_in_signs_nobody_out() {
    let (provider, _mock, gateway) = start("").await;
    let app = App::register(&gateway).await;
    let (tokens, gate) = (app.sign_in().await, std::sync::Arc::new(tokio::sync::Mutex::new(())));
    let closed = gate.lock().await;
    provider.state().userinfo_gate = Some(gate.clone());
    let refreshing = async {
        until("the provider to replace its token", async || provider.state().redeemed == 2).await;
        app.refresh(&tokens).await
    };
    let opening = async {
        until("the refused refresh", async || provider.state().refreshes == 1).await;
        drop(closed);
    };
    let (second, first, ()) = tokio::join!(app.sign_in(), refreshing, opening);
    for tokens in [first, second] {
        holding(&gateway, &tokens).run("up__echo").await.text();
    }
}

#[tokio::test]
async fn a_sign_in_that_cannot_be_checked_ends_after_12_hours() {
    let (provider, _mock, gateway) = start("").await;
    provider.state().gives_refresh_tokens = false;
    let app = App::register(&gateway).await;
    let mut tokens = app.sign_in().await;
    let (state, usage) = (gateway.setup.path("state"), "login-person-1");
    let (sealer, kv) = (Sealer::load(&state).unwrap(), Kv::on_disk(state.join("records")));
    let realm = short_digest(format!("127.0.0.1:0 {} crib", provider.url));
    let name = short_digest(format!("jwt:{}#alice", provider.url));
    let key = format!("login-1-person:{}", short_digest(format!("{realm} {name}")));
    for (hours, status) in [(11, 200), (1, 400)] {
        let record = sealer.decrypt(usage, &key, &kv.get(&key).await.unwrap().unwrap()).unwrap();
        let mut person: Value = serde_json::from_slice(&record.content).unwrap();
        let checked = &mut person["account"]["checked"];
        *checked = json!(checked.as_u64().unwrap() - hours * 3_600_000);
        kv.set(&key, &sealer.encrypt(usage, &key, person.to_string().into()).unwrap(), None).await.unwrap();
        tokens = app.refresh(&tokens).await;
        assert_eq!(tokens.status, status);
    }
    assert_refused(&tokens, "invalid_grant", "lasted 12 hours");
}

#[tokio::test]
async fn a_slow_provider_holds_no_client_up_and_its_late_token_is_kept() {
    let (provider, _mock, gateway) = start("").await;
    let app = App::register(&gateway).await;
    let (first, second) = (app.sign_in().await, app.sign_in().await);
    let gate = provider.state().token_gate.clone();
    let closed = gate.lock().await;
    let (first, second) = (app.refresh(&first).await, app.refresh(&second).await);
    assert_eq!((first.status, second.status, provider.state().refreshes), (200, 200, 1));
    let before = stored(&gateway);
    drop(closed);
    until("the late token to be saved", async || stored(&gateway) != before).await;
    for tokens in [first, second] {
        holding(&gateway, &app.refresh(&tokens).await).run("up__echo").await.text();
    }
    assert_eq!(provider.state().refreshes, 3);
}

#[tokio::test]
async fn invalid_request_ends_a_sign_in_only_if_it_is_about_the_token() {
    let (provider, _mock, gateway) = start("").await;
    let app = App::register(&gateway).await;
    let tokens = app.sign_in().await;
    provider.state().refresh_error = Some("invalid_request");
    assert_eq!(app.refresh(&tokens).await.status, 503);
    provider.state().refresh_error = None;
    let tokens = app.refresh(&tokens).await;
    provider.state().refresh_error = Some("invalid_request:Refresh token expired.");
    assert_refused(&app.refresh(&tokens).await, "invalid_grant", "provider did not accept");
}
