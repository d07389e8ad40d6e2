//! An agent's three tools.

use std::fmt::Write;
use std::time::Duration;

use serde_json::{Value, json};

use super::card::Card;
use super::client::{AgentClient, within};
use super::ids::Ids;
use super::task::{Failure, Task};
use super::{content, send};
use crate::upstream::{Call, Error};
use crate::wire::Rope;
use crate::wire::a2a::{Operation, State, is_given};
use crate::wire::json::Val;

/// The description takes no more skills once it is this long.
const MAX_DESCRIPTION_BYTES: usize = 8192;

pub(super) fn definitions(card: &Card) -> [Value; 3] {
    let name = format!("{:.100}", card.root().get("name").as_text().unwrap_or("A2A".into()));
    let text = |description: &str| json!({ "type": "string", "description": description });
    let about_task = json!({
        "type": "object",
        "properties": { "task_id": text("As an earlier result gave it.") },
        "required": ["task_id"],
    });
    [
        json!({
            "name": Operation::Send.tool(),
            "description": describe(&name, card.root()),
            "inputSchema": {
                "type": "object",
                "properties": {
                    "message": text("The request, with all that the agent needs to know."),
                    "task_id": text("To answer the agent's question, or to follow up an earlier task."),
                    "context_id": text("To go on with a conversation that has no task."),
                },
                "required": ["message"],
            },
        }),
        json!({
            "name": Operation::Get.tool(),
            "description": format!("Get the state and results of a task of the agent {name}."),
            "inputSchema": about_task,
            "annotations": { "readOnlyHint": true },
        }),
        json!({
            "name": Operation::Cancel.tool(),
            "description": format!("Cancel a task of the agent {name}."),
            "inputSchema": about_task,
            "annotations": { "idempotentHint": true },
        }),
    ]
}

/// Search and skill matching read this too.
fn describe(name: &str, card: Val<'_>) -> String {
    let text = |value: Val<'_>| format!("{:.1000}", value.as_text().unwrap_or_default().trim());
    let mut description = format!("Ask the agent {name}: {}", text(card.get("description")));
    for (index, skill) in card.get("skills").items().enumerate() {
        if description.len() > MAX_DESCRIPTION_BYTES {
            break;
        }
        description += if index == 0 { "\n\nIts skills:" } else { "" };
        let _ = write!(description, "\n- {}: {}", text(skill.get("name")), text(skill.get("description")));
        let id = Some(text(skill.get("id"))).filter(|id| !id.eq_ignore_ascii_case(&text(skill.get("name"))));
        let tags = id.into_iter().chain(skill.get("tags").items().take(20).map(text));
        let tags: Vec<String> = tags.filter(|tag| !tag.is_empty()).collect();
        if !tags.is_empty() {
            let _ = write!(description, " ({})", tags.join(", "));
        }
        if let Some(example) = skill.get("examples").items().next() {
            let _ = write!(description, " Example: {}", text(example));
        }
    }
    description
}

pub(super) async fn call(
    client: &AgentClient,
    ids: Ids<'_>,
    call: &Call<'_>,
    wait: Duration,
) -> Result<Rope, Error> {
    let operation =
        [Operation::Get, Operation::Cancel].into_iter().find(|operation| call.subject == operation.tool());
    let outcome = match operation {
        Some(operation) => read_task(client, operation, ids, call.arguments.get("task_id"), call).await,
        None => send(client, ids, call, wait).await,
    };
    match outcome {
        Ok(task) => {
            let cut_short = operation.is_none() && task.state == State::Canceled;
            Ok(content::of_task(&task, ids, task.state.is_failure() || task.lost.is_some() || cut_short))
        }
        Err(Failure::Refused(why)) => Ok(content::of_error(&why)),
        Err(Failure::Upstream(error)) => Err(error),
    }
}

async fn send(client: &AgentClient, ids: Ids<'_>, call: &Call<'_>, wait: Duration) -> Result<Task, Failure> {
    let [message, task_id, context_id] =
        ["message", "task_id", "context_id"].map(|key| call.arguments.get(key));
    if !message.is_string() {
        return Err(Failure::Refused("`message` must be a string: what to ask the agent.".to_owned()));
    }
    let mut task = Task::default();
    if is_given(task_id) {
        task =
            read_task(client, Operation::Get, ids, task_id, call).await.map_err(|failure| match failure {
                Failure::Upstream(error) => error.before_sending().into(),
                refused => refused,
            })?;
    } else if is_given(context_id) {
        task.context = Some(ids.own_context(context_id)?);
    }
    send::converse(client, call, wait, task, message.bytes()).await
}

async fn read_task(
    client: &AgentClient,
    operation: Operation,
    ids: Ids<'_>,
    shown: Val<'_>,
    call: &Call<'_>,
) -> Result<Task, Failure> {
    if !is_given(shown) {
        return Err(Failure::Refused(
            "`task_id` is missing. Give the one that the send tool returned.".to_owned(),
        ));
    }
    let reply = within(call.timeout, client.about(operation, &ids.own_task(shown)?)).await?;
    let mut task = Task::default();
    task.take(&reply, client.limit())?;
    Ok(task)
}
