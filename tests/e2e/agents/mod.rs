//! A2A agents as upstreams.

mod credentials;
pub mod mock;
pub mod proxy;
mod tools;

use crate::support::*;
use mock::{Agent, Kind};

/// A gateway in front of one agent called `up`.
pub async fn over(kind: Kind, extra: &str) -> (Agent, Gateway) {
    let agent = Agent::start(kind).await;
    let gateway = Gateway::start(&[], &format!("{}{extra}", agent.config("up"))).await;
    gateway.until_up("up", true).await;
    (agent, gateway)
}

/// Has the agent `up` do as `message` says.
async fn send(client: &Client, message: &str) -> Answer {
    client.call("up__send", json!({"message": message})).await
}

fn task_id(answer: &Answer) -> &str {
    answer.string_at("/result/structuredContent/task_id")
}

fn state(answer: &Answer) -> &str {
    answer.string_at("/result/structuredContent/state")
}
