//! The ids that clients hold, through a change of `cluster.secret`.

use super::*;
use crate::agents::mock::{Agent, Kind};
use crate::tasks;

/// The keys of `[cluster]` at each of the documented steps.
pub fn steps() -> [String; 3] {
    [
        format!("other_secrets = [{NEW_SECRET:?}]"),
        format!("secret = {NEW_SECRET:?}\nother_secrets = [{SECRET:?}]"),
        format!("secret = {NEW_SECRET:?}"),
    ]
}

async fn rotate(redis: &Redis, mock: &Mock, gateways: &[Gateway]) {
    for step in steps() {
        for gateway in gateways {
            reload(gateway, &[mock], &(redis.config(&step) + &two_callers())).await;
        }
    }
}

async fn ping(gateway: &Gateway, client: &Client) -> u16 {
    on(gateway, client).request("ping", json!({})).await.status
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_session_outlasts_a_change_of_secret_by_restarts_with_its_subscriptions() {
    let (redis, mock) = (Redis::start().await, Mock::start("up", LegacySse));
    let [mut gateway] = fleet(&[&mock], &(redis.config("") + &two_callers())).await;
    let client = gateway.connect_as(Legacy, "alice").await;
    client.request("resources/subscribe", json!({"uri": "mock://up/readme"})).await.result();
    for step in steps() {
        assert!(gateway.terminate().await.success());
        gateway = Gateway::start(&[&mock], &(redis.config(&step) + &two_callers())).await;
        assert_eq!(ping(&gateway, &client).await, 200);
    }
    assert_eq!(ping(&gateway, &client.clone().key("bob")).await, 404);
    let subscriptions = || mock.seen("resources/subscribe").len();
    let (before, _stream) = (subscriptions(), on(&gateway, &client).listen(&[]).await);
    until("the subscription", async || subscriptions() > before).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_and_a_question_outlast_a_change_of_secret() {
    let (redis, mock) = (Redis::start().await, tasks::worker("up", ModernJson));
    let gateways = fleet::<2>(&[&mock], &(redis.config("") + &two_callers())).await;
    let client = tasks::task_client(&gateways[0]).key("alice");
    let task = tasks::start(&client, "up__job", json!({})).await;
    rotate(&redis, &mock, &gateways).await;
    mock.release();
    tasks::until_status(&on(&gateways[0].setup.serve().await, &client), &task, "completed").await;

    each(&Wire::ERAS, async |wire| {
        let (redis, mock, gateways) = trio(wire, "").await;
        let asking = json!({"name": "up__ask", "arguments": {"rounds": [[question::form("Sure?")]]}});
        let client = gateways[0].client(Modern).key("alice");
        let asked = client.request("tools/call", asking.clone()).await;
        rotate(&redis, &mock, &gateways).await;
        let retry = question::retry(asking, asked.result());
        assert_has(on(&gateways[1], &client).request("tools/call", retry).await.text(), "Sure?");
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_replica_that_starts_without_redis_ends_no_old_session() {
    let (mut redis, mock, gateways) = trio(ModernJson, "").await;
    let client = gateways[0].connect_as(Legacy, "alice").await;
    rotate(&redis, &mock, &gateways).await;
    redis.kill().await;
    let later = gateways[0].setup.serve().await;
    assert_eq!([ping(&gateways[1], &client).await, ping(&later, &client).await], [200, 503]);
    redis.restore().await;
    until("the session", async || ping(&later, &client).await == 200).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_former_secret_makes_no_replica_and_its_ids_can_be_ended() {
    let no_grace = format!("secret = {NEW_SECRET:?}\nsecret_grace = '0s'");
    each(&[no_grace.as_str(), "secret = 'an unrelated secret'"], async |end| {
        let (redis, mock, gateways) = trio(ModernJson, "").await;
        let client = gateways[0].connect_as(Legacy, "alice").await;
        rotate(&redis, &mock, &gateways).await;
        let _stranger = Gateway::start(&[&mock], &(redis.config("") + &two_callers())).await;
        until_metric(&gateways[0], "toolcrib_cluster_replicas", &["stranger"], 1).await;
        assert_eq!(ping(&gateways[0], &client).await, 200);

        reload(&gateways[0], &[&mock], &(redis.config(end) + &two_callers())).await;
        until("the session to end", async || ping(&gateways[0], &client).await == 404).await;
        assert_eq!(ping(&gateways[0].setup.serve().await, &client).await, 404);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn ids_that_were_ended_stay_ended_when_the_grace_is_raised_again() {
    let (redis, mock, gateways) = trio(ModernJson, "").await;
    let client = gateways[0].connect_as(Legacy, "alice").await;
    rotate(&redis, &mock, &gateways).await;
    let config = |grace: &str| redis.config(&format!("secret = {NEW_SECRET:?}\n{grace}")) + &two_callers();
    reload(&gateways[0], &[&mock], &config("secret_grace = '0s'")).await;
    until("the session to end everywhere", async || ping(&gateways[1], &client).await == 404).await;
    reload(&gateways[0], &[&mock], &config("")).await;
    assert_eq!(ping(&gateways[0], &client).await, 404);
    assert_eq!(ping(&gateways[0].setup.serve().await, &client).await, 404);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_context_that_a_client_named_stays_the_same_for_its_agent() {
    let (redis, agent) = (Redis::start().await, Agent::start(Kind::CURRENT).await);
    let config = |step: &str| redis.config(step) + &two_callers() + &agent.config("up");
    let mut named = Vec::new();
    for step in [String::new()].into_iter().chain(steps()) {
        let mut gateway = Gateway::start(&[], &config(&step)).await;
        gateway.until_up("up", true).await;
        let arguments = json!({"message": "chat", "context_id": "mine"});
        let answer = gateway.client(Modern).key("alice").call("up__send", arguments).await;
        assert_eq!(answer.string_at("/result/structuredContent/context_id"), "mine");
        named.push(agent.seen().pop().unwrap()["params"]["message"]["contextId"].clone());
        assert!(gateway.terminate().await.success());
    }
    assert!(named[0].is_string() && named.iter().all(|id| *id == named[0]), "{named:?}");
}
