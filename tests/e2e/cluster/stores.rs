//! Logins and results in Redis, and the secret that protects them.

mod kv;

use futures_util::future::join_all;
use toolcrib::store::{Sessions, Store};

use super::*;
use crate::logins::sign_in;
use crate::references::{SMALL_STORE, big, digits, fill_the_store, links, stored};

async fn signed_in(wire: Wire) -> (Redis, Mock, Guard, [Gateway; 2]) {
    let (redis, mock) = (Redis::start().await, Mock::start("up", wire));
    let guard = Guard::before(&mock).await;
    let config = redis.config("") + &two_callers() + SMALL_STORE + &guard.config("oauth.shared = true");
    sign_in(&Setup::new(&[&mock], &config), false).await;
    let gateways = fleet(&[&mock], &config).await;
    (redis, mock, guard, gateways)
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_login_is_shared_and_refreshed_once() {
    let (_redis, _mock, guard, [a, b]) = signed_in(LegacySse).await;
    let clients = [a.client(Modern).key("alice"), b.client(Modern).key("bob")];
    for round in 1..=2 {
        guard.ledger().tokens.clear();
        let answers = join_all((0..40).map(|index| clients[index % 2].run("up__echo"))).await;
        answers.iter().for_each(|answer| assert_eq!(answer.text(), "echo"));
        assert_eq!(guard.grants("refresh_token").len(), round);
    }
    assert!(a.setup.run(&["login", "up", "--forget"]).await.success);
    until("the login to go", async || clients[1].run("up__echo").await.raw.contains("toolcrib login up"))
        .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_login_outlasts_a_redis_that_comes_back_empty() {
    let (mut redis, _mock, guard, [a, _b]) = signed_in(LegacySse).await;
    let client = a.client(Modern).key("alice");
    redis.kill().await;
    until_redis(&a, false).await;
    assert_eq!(client.run("up__echo").await.text(), "echo");
    redis.restore().await;
    until_redis(&a, true).await;
    guard.ledger().tokens.clear();
    assert_eq!(client.run("up__echo").await.text(), "echo");
    assert_eq!(a.setup.serve().await.client(Modern).key("bob").run("up__echo").await.text(), "echo");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_refresh_that_redis_has_lost_is_put_back_and_outranks_a_spent_token() {
    let (mut redis, _mock, guard, [a, b]) = signed_in(ModernJson).await;
    let [alice, bob] = [a.client(Modern).key("alice"), b.client(Modern).key("bob")];
    let key = redis.ask::<Vec<String>>(&["KEYS", "*:login:*[0-9a-f]"]).await.unwrap().remove(0);
    let version = async |redis: &Redis| redis.ask::<u64>(&["HGET", &key, "version"]).await.unwrap();
    redis.ask::<()>(&["SAVE"]).await.unwrap();
    b.signal(Signal::STOP);
    guard.ledger().tokens.clear();
    assert_eq!(alice.run("up__echo").await.text(), "echo");
    let refreshed = version(&redis).await;

    a.signal(Signal::STOP);
    redis.kill().await;
    b.signal(Signal::CONT);
    until_redis(&b, false).await;
    redis.restore().await;
    until_redis(&b, true).await;
    assert_has(bob.run("up__echo").await.failure(), "needs a new login");
    a.signal(Signal::CONT);
    until("the good one", async || version(&redis).await == refreshed).await;
    until("a call", async || !bob.run("up__echo").await.failed()).await;
}

/// A login, a result, a used rate and two sessions in the first stored format. Every later version must read them.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn state_of_format_1_still_opens() {
    let (redis, mock) = (Redis::start().await, Mock::start("up", ModernJson));
    for line in include_str!("../fixtures/redis-1.txt").lines() {
        let bytes =
            |word: &str| word.strip_prefix("0x").map_or(word.into(), |digits| hex::decode(digits).unwrap());
        redis.ask::<()>(&line.split(' ').map(bytes).collect::<Vec<_>>()).await.unwrap();
    }
    let guard = Guard::before(&mock).await;
    guard.ledger().tokens.insert("kept-since-format-1".into(), String::new());
    // The login is bound to its URL, so the door poses as a proxy for that.
    let config = redis.config("")
        + SMALL_STORE
        + "upstreams.up.url = 'http://upstream.test/mcp'\nlimits.l = { per = [], rate = '1/h', burst = 2 }";
    let gateway = Setup::new(&[], &config).env("HTTP_PROXY", &guard.url()).launch().await;
    gateway.until_up("up", true).await;
    let client = gateway.client(Modern);
    let result = json!({"text": "toolcrib://results/ffffffffffff0000000000000001"});
    assert_eq!(client.call("up__echo", result).await.text(), "kept,since\nformat,1");
    assert_has(client.run("up__echo").await.failure(), "Rate limit");

    let store = Store::open(&toolcrib::config::from_toml(&config, redis.dir.path()).unwrap()).unwrap();
    let sessions = Sessions { redis: store.redis.unwrap(), sealer: store.sealer };
    let open = sessions.recall(1).await.unwrap();
    assert_eq!((open.log_level.unwrap(), open.subscriptions), ("debug".into(), vec!["file:///a".into()]));
    assert!(!open.has_ended && sessions.recall(2).await.unwrap().has_ended);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn redis_holds_no_token_result_or_name_in_the_clear() {
    let (redis, _mock, _guard, [a, _b]) = signed_in(LegacySse).await;
    let client = a.connect_as(Legacy, "alice").await;
    stored(&client).await;
    let _stream = client.listen(&["mock://up/readme"]).await;
    redis.ask::<()>(&["SAVE"]).await.unwrap();
    let dump =
        String::from_utf8_lossy(&std::fs::read(redis.dir.path().join("dump.rdb")).unwrap()).into_owned();
    ["toolcrib:1:default:login:up", ":result:", ":session:"].iter().for_each(|key| assert_has(&dump, key));
    ["user-access", "01234567890123", "alice", "readme", SECRET]
        .iter()
        .for_each(|text| assert_lacks(&dump, text));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_stored_result_is_used_from_any_replica_by_its_caller_alone() {
    let (mut redis, mock, [a, b, _]) = trio(ModernJson, "results.inline_limit = '2KiB'").await;
    let client = a.client(Modern).key("alice");
    let uri = stored(&client).await;
    assert_eq!(on(&b, &client).read(&uri).await.string_at("/result/contents/0/text"), digits());
    on(&b, &client).call("up__count", json!({"data": uri})).await.text();
    assert_eq!(mock.calls()[1].json["params"]["arguments"]["data"], digits());
    assert_has(&b.client(Modern).key("bob").read(&uri).await.raw, "There is no stored result");

    redis.kill().await;
    assert_has(client.call("up__count", json!({"data": uri})).await.failure(), "the store is down");
    for tool in ["up__count", "read_result"] {
        let client = crate::functions::at(&a, &format!("/v1/tools/{tool}")).key("alice");
        assert_eq!(crate::functions::post(client, json!({"uri": uri})).await.status, 503);
    }
    assert_eq!(big(&client, 10_000).await.text(), digits());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_shared_store_has_a_cap_a_share_for_each_caller_and_an_expiry() {
    let (_redis, _mock, [a, b, _]) = trio(ModernJson, SMALL_STORE).await;
    fill_the_store(&a, &b).await;

    let (_redis, _mock, [a, b, _]) =
        trio(ModernJson, "results = { inline_limit = '2KiB', store_size = 15000, ttl = '300ms' }").await;
    let client = a.client(Modern).key("alice");
    let uri = stored(&client).await;
    until("the expiry", async || on(&b, &client).read(&uri).await.raw.contains("has expired")).await;
    until("room", async || !links(&big(&client, 10_000).await).is_empty()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_secret_is_rotated_with_no_failed_call() {
    let (redis, mock, guard, gateways) = signed_in(LegacySse).await;
    let old = gateways[0].connect_as(Legacy, "alice").await;
    let (uri, mut count) = (stored(&old).await, 0);
    let config = |secrets: &str| {
        redis.config(secrets) + &two_callers() + SMALL_STORE + &guard.config("oauth.shared = true")
    };
    let mut roll = async |secrets: &str, client: &Client| {
        for changed in &gateways {
            reload(changed, &[&mock], &config(secrets)).await;
            for gateway in &gateways {
                count += 1;
                assert_eq!(on(gateway, client).run("up__count").await.text(), count.to_string());
            }
        }
    };
    roll(&format!("other_secrets = [{NEW_SECRET:?}]"), &old).await;
    roll(&format!("secret = {NEW_SECRET:?}\nother_secrets = [{SECRET:?}]"), &old).await;
    assert_eq!(on(&gateways[1], &old).read(&uri).await.string_at("/result/contents/0/text"), digits());
    let new = gateways[1].connect_as(Legacy, "alice").await;
    roll(&format!("secret = {NEW_SECRET:?}"), &new).await;

    // It is up, so it can read the login.
    let later = gateways[0].setup.serve().await;
    assert_eq!(on(&later, &new).run("up__count").await.text(), "13");
    for (gateway, count) in gateways.iter().chain([&later]).zip(14..) {
        assert_eq!(on(gateway, &old).run("up__count").await.text(), count.to_string());
    }
}
