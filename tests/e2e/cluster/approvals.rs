//! Approvals across replicas.

use futures_util::future::join_all;

use super::*;
use crate::approvals::{APPROVE, approve, echo, held, team, waiting};
use crate::support::question::retry;

/// The same page on another replica.
fn at(gateway: &Gateway, link: &str) -> String {
    gateway.url.replace("/mcp", &link[link.find("/approvals").unwrap()..])
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_decision_on_one_replica_serves_one_call_on_any() {
    each_pair(&Wire::ERAS, async |wire, era| {
        let (redis, mock) = (Redis::start().await, Mock::start("up", wire));
        let [mut first, second] = fleet(&[&mock], &(redis.config("") + &team(APPROVE))).await;
        let ann = first.connect_as(era, "ann").await;
        let (call, link) = waiting(&ann, "a").await;
        approve(&at(&second, &link), "lee").await;
        assert_eq!(call.finish().await.text(), "a");

        approve(&at(&second, &held(&ann, "b").await), "lee").await;
        let clients = [ann.clone(), on(&second, &ann)];
        let retries = join_all((0..10).map(|index| echo(&clients[index % 2], "b"))).await;
        assert_eq!((retries.iter().filter(|answer| !answer.failed()).count(), mock.calls().len()), (1, 2));

        let link = held(&ann, "c").await;
        kill(&mut first).await;
        approve(&at(&second, &link), "lee").await;
        until("the retry to run", async || !echo(&clients[1], "c").await.failed()).await;
        assert_eq!(mock.calls().len(), 3);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_confirmation_may_be_answered_through_another_replica() {
    let (redis, mock) = (Redis::start().await, Mock::start("up", ModernJson));
    let [first, second] = fleet(&[&mock], &(redis.config("") + &team("roles.dev.confirm = ['*']"))).await;
    let (ann, params) = (first.connect_as(Modern, "ann").await, json!({"name": "up__echo"}));
    let answered = retry(params.clone(), ann.request("tools/call", params.clone()).await.result());
    assert_eq!(on(&second, &ann).request("tools/call", answered.clone()).await.text(), "echo");
    assert_eq!(ann.request("tools/call", answered).await.result()["resultType"], "input_required");

    let ann = first.connect_as(Legacy, "ann").await;
    let mut call = ann.send(&ann.message("tools/call", params));
    on(&second, &ann).reply(&call.next().await).await;
    assert_eq!((call.finish().await.text(), mock.calls().len()), ("echo", 2));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn without_redis_an_approved_call_does_not_run_and_the_others_do() {
    let (mut redis, mock) = (Redis::start().await, Mock::start("up", ModernJson));
    let [gateway] = fleet(&[&mock], &(redis.config("") + &team(APPROVE))).await;
    let ann = gateway.connect_as(Modern, "ann").await;
    approve(&held(&ann, "a").await, "lee").await;
    redis.kill().await;
    assert_has(echo(&ann, "a").await.failure(), "cannot reach its store");
    assert_eq!((ann.run("up__count").await.text(), mock.calls().len()), ("1", 1));
}
