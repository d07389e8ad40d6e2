//! A revocation holds on every replica.

use super::*;
use crate::bans::{person, revoke, until_status};
use crate::support::issuer::Issuer;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_revocation_ends_streams_and_forwarded_calls_on_every_replica() {
    each(&Era::BOTH, async |era| {
        let (redis, issuer, mock) =
            (Redis::start().await, Issuer::start().await, Mock::start("up", LegacyStdio));
        let [home, other] = fleet(&[&mock], &(redis.config("") + &issuer.config(""))).await;
        let (alice, others) = (person(&home, era, &issuer, "alice").connect().await, mock.processes());
        assert_eq!(alice.run("up__count").await.text(), "1");
        let stream = on(&other, &alice).listen(&["mock://up/readme"]).await;
        let (call, _) = on(&other, &alice).hold(json!("held"), "doomed").await;

        revoke(&other.setup, &issuer, "alice").await;
        assert_has(call.finish().await.string_at("/error/message"), "revoked");
        stream.finish().await;
        until("her child to end", async || mock.processes() <= others).await;
        for gateway in [&home, &other] {
            until_status(&on(gateway, &alice), 401).await;
            assert_eq!(person(gateway, era, &issuer, "alice").greet().await.status, 200);
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_redis_that_loses_its_data_brings_no_token_back() {
    let (mut redis, issuer, mock) =
        (Redis::start().await, Issuer::start().await, Mock::start("up", ModernJson));
    let config = redis.config("") + &issuer.config("");
    let [first] = fleet(&[&mock], &config).await;
    let (alice, bob) = (person(&first, Modern, &issuer, "alice"), person(&first, Modern, &issuer, "bob"));
    revoke(&first.setup, &issuer, "alice").await;
    until_status(&alice, 401).await;

    redis.kill().await;
    let second = Gateway::start(&[&mock], &config).await;
    assert_eq!((alice.greet().await.status, bob.greet().await.status), (401, 200));
    assert_eq!(on(&second, &alice).greet().await.status, 503);

    redis.restore().await;
    first.until_logged("the store had lost revocations").await;
    until_status(&on(&second, &alice), 401).await;
    assert_eq!((alice.greet().await.status, on(&second, &bob).greet().await.status), (401, 200));
}
