//! A sign-in under `[auth.login]` holds on every replica.

use super::*;
use crate::login::app::{App, holding, until_signed_out};
use crate::login::provider::Provider;

const PUBLIC: &str = "https://gw.test";

fn config(redis: &Redis, provider: &Provider, cluster: &str) -> String {
    format!("server.public_url = '{PUBLIC}'\n{}{}", redis.config(cluster), provider.config(""))
}

/// The browser leaves through `first` and comes back through `second`.
async fn sign_in(first: &Gateway, second: &Gateway) -> (App, Answer) {
    let through = |gateway: &Gateway| Some((PUBLIC.to_owned(), gateway.url.replace("/mcp", "")));
    let app = App { base: PUBLIC.to_owned(), ..App::register(second).await };
    let mut browser = Browser { proxy: through(first), ..Browser::default() };
    let callback = app.callback_url(&mut browser, &[]).await;
    browser.proxy = through(second);
    let code = crate::login::app::parameter(&browser.get(&callback).await.location(), "code");
    let tokens = app.on(first).redeem(&code, &[]).await;
    (app, tokens)
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn refreshes_on_two_replicas_get_one_answer_and_outlast_an_outage_of_redis() {
    let (mut redis, provider, mock) =
        (Redis::start().await, Provider::start().await, Mock::start("up", LegacyStdio));
    let gateways = fleet::<2>(&[&mock], &config(&redis, &provider, "redis_timeout = '2s'")).await;
    let (app, tokens) = sign_in(&gateways[0], &gateways[1]).await;
    let apps = gateways.each_ref().map(|gateway| app.on(gateway));
    let answers =
        futures_util::future::join_all(apps.iter().cycle().take(6).map(|app| app.refresh(&tokens))).await;
    assert!(
        answers.iter().all(|answer| answer.status == 200 && answer.json == answers[0].json),
        "{answers:?}"
    );
    assert_eq!(provider.state().refreshes, 1);
    for (gateway, count) in gateways.iter().zip(["1", "2"]) {
        assert_eq!(holding(gateway, &answers[0]).run("up__count").await.text(), count);
    }

    redis.ask::<()>(&["SAVE"]).await.unwrap();
    redis.kill().await;
    assert_eq!(apps[0].refresh(&answers[0]).await.status, 503);
    assert_eq!(holding(&gateways[1], &tokens).greet().await.status, 200);
    redis.restore().await;
    until("a refresh", async || apps[1].refresh(&answers[0]).await.status == 200).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_client_and_its_tokens_outlast_a_change_of_secret_and_a_restart() {
    let (redis, provider, mock) =
        (Redis::start().await, Provider::start().await, Mock::start("up", ModernJson));
    let [gateway] = fleet(&[&mock], &config(&redis, &provider, "")).await;
    let (app, tokens) = sign_in(&gateway, &gateway).await;
    for step in secret::steps() {
        reload(&gateway, &[&mock], &config(&redis, &provider, &step)).await;
    }
    let fresh = gateway.setup.serve().await;
    holding(&fresh, &tokens).run("up__echo").await.text();
    holding(&gateway, &app.on(&fresh).refresh(&tokens).await).run("up__echo").await.text();
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_redis_that_loses_its_data_signs_nobody_out_and_brings_no_ended_sign_in_back() {
    let (mut redis, provider, mock) =
        (Redis::start().await, Provider::start().await, Mock::start("up", ModernJson));
    let config = config(&redis, &provider, "");
    let [first, mut second] = fleet(&[&mock], &config).await;
    let ((app, kept), (leaving, ended)) = (sign_in(&first, &second).await, sign_in(&first, &second).await);
    leaving.on(&second).post("revoke", &[("token", ended.string_at("/access_token"))]).await;
    for gateway in [&first, &second] {
        until_signed_out(gateway, &ended).await;
    }

    kill(&mut second).await;
    redis.kill().await;
    redis.restore().await;
    let people = async || redis.ask::<Vec<String>>(&["KEYS", "*person*"]).await.unwrap();
    until("the record to be put back", async || people().await.len() == 1).await;
    let fresh = Gateway::start(&[&mock], &config).await;
    until_signed_out(&fresh, &ended).await;
    assert_eq!(leaving.on(&fresh).refresh(&ended).await.status, 400);
    let kept = app.on(&fresh).refresh(&kept).await;
    holding(&first, &kept).run("up__echo").await.text();

    // The copies of the replicas are older than the deletion.
    assert!(first.setup.run(&["revoke", &format!("jwt:{}#alice", provider.url)]).await.success);
    assert_has(&app.on(&first).refresh(&kept).await.raw, "not known");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_token_that_the_provider_replaces_while_redis_is_down_is_saved_afterwards() {
    let (mut redis, provider, mock) =
        (Redis::start().await, Provider::start().await, Mock::start("up", ModernJson));
    let [first, second] = fleet(&[&mock], &config(&redis, &provider, "")).await;
    let (app, tokens) = sign_in(&first, &second).await;
    let (gate, app) = (provider.state().token_gate.clone(), app.on(&first));
    let closed = gate.lock().await;
    let outage = async {
        until("the provider to replace its token", async || provider.state().refreshes == 1).await;
        redis.ask::<()>(&["SAVE"]).await.unwrap();
        redis.kill().await;
        drop(closed);
    };
    assert_eq!(tokio::join!(app.refresh(&tokens), outage).0.status, 503);
    redis.restore().await;
    until("a refresh", async || app.on(&second).refresh(&tokens).await.status == 200).await;
    assert!(provider.state().refreshes > 1);
}
