//! Callers' own upstream accounts, in Redis.

use futures_util::future::join_all;

use super::*;
use crate::accounts::{acts_as, connect, link_in, plain};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_account_serves_every_replica_until_it_is_revoked() {
    each(&Wire::ERAS, async |wire| {
        let (redis, mock) = (Redis::start().await, Mock::start("up", wire));
        let guard = Guard::before(&mock).await;
        let gateways = fleet::<2>(&[&mock], &(redis.config("") + &two_callers() + &guard.config(""))).await;
        let clients =
            [plain(&gateways[0], Modern, "alice").await, plain(&gateways[1], Modern, "alice").await];
        link_in(clients[1].run("up__echo").await.failure());
        connect(&gateways[0], &guard, "alice").await;
        assert_eq!(acts_as(&mock, &clients[1]).await, "alice");

        guard.ledger().tokens.clear();
        let answers = join_all((0..50).map(|index| clients[index % 2].run("up__echo"))).await;
        answers.iter().for_each(|answer| assert_eq!(answer.text(), "echo"));
        assert_eq!(guard.grants("refresh_token").len(), 1);

        guard.ledger().ignores_revocation = true;
        assert_has(
            &gateways[0].setup.run(&["revoke", "key:alice"]).await.stdout,
            "Deleted their login at up",
        );
        for client in &clients {
            link_in(client.run("up__echo").await.failure());
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_login_of_someone_who_is_away_outlasts_a_change_of_secret() {
    let (redis, mock) = (Redis::start().await, Mock::start("up", ModernJson));
    let guard = Guard::before(&mock).await;
    let config = |step: &str| redis.config(step) + &two_callers() + &guard.config("");
    let [mut gateway] = fleet(&[&mock], &config("")).await;
    connect(&gateway, &guard, "alice").await;
    let [.., signing, last] = secret::steps();
    assert!(gateway.terminate().await.success());
    let gateway = Gateway::start(&[&mock], &config(&signing)).await;
    gateway.until_logged("callers' logins are encrypted with cluster.secret").await;
    let gateway = Gateway::start(&[&mock], &config(&last)).await;
    assert_eq!(acts_as(&mock, &plain(&gateway, Modern, "alice").await).await, "alice");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_outage_of_redis_keeps_a_login_and_brings_no_deleted_one_back() {
    let (mut redis, mock) = (Redis::start().await, Mock::start("up", ModernJson));
    let guard = Guard::before(&mock).await;
    let gateways = fleet::<2>(&[&mock], &(redis.config("") + &two_callers() + &guard.config(""))).await;
    guard.ledger().ignores_revocation = true;
    let mut clients = Vec::new();
    for caller in ["alice", "bob"] {
        connect(&gateways[0], &guard, caller).await;
        clients.push(plain(&gateways[1], Modern, caller).await);
        assert_eq!(acts_as(&mock, clients.last().unwrap()).await, caller);
    }
    assert!(gateways[0].setup.run(&["revoke", "key:alice"]).await.success);
    redis.kill().await;
    assert!(clients[0].run("up__echo").await.failed());
    assert_eq!(acts_as(&mock, &clients[1]).await, "bob");
}
