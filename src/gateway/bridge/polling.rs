//! Follows an upstream's task to its result, for a client that cannot take that task.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::tasks::{is_task, legacy_task_id};
use super::work::{Failure, Work};
use crate::upstream::{self, Call, ErrorKind, Round, Session};
use crate::wire::json::{Json, Val};
use crate::wire::{Message, Method, Rope, RpcError};

/// What a server may ask for as the time between polls.
const POLL_RANGE: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(30));
const USUAL_POLL: Duration = Duration::from_millis(500);

pub(super) fn is_needed(work: &Work<'_>, session: &dyn Session, reply: &Message) -> bool {
    let client_takes_it = || match session.profile().revision.is_modern() {
        true => work.has_tasks_extension(),
        false => work.legacy_task().is_set(),
    };
    work.handle.method == Method::CallTool && is_task(work.handle, reply) && !client_takes_it()
}

/// Follows a task to its result. Dropping the future cancels the task.
pub(super) async fn follow(
    work: &Work<'_>,
    session: &Arc<dyn Session>,
    created: &Message,
) -> Result<Message, Failure> {
    let id = legacy_task_id(created).or_else(|| created.result().get("taskId").as_string());
    let id = id.ok_or_else(|| upstream::Error::invalid("its task has no id"))?;
    let mut unfinished = Unfinished { session, id: Some(&id) };
    let reply = match session.profile().revision.is_modern() {
        true => poll(work, &**session, &id).await,
        // This one request waits for the end, and carries the task's questions meanwhile.
        false => about(work, &**session, Method::TaskResult, &id, None).await,
    };
    if reply.is_ok() {
        unfinished.id = None;
    }
    reply
}

async fn poll(work: &Work<'_>, session: &dyn Session, id: &str) -> Result<Message, Failure> {
    let timeout = work.handle.upstream().config().timeout;
    let (mut answered, mut last_seen, mut changed_at) = (HashSet::new(), Bytes::new(), Instant::now());
    loop {
        let reply = match about(work, session, Method::GetTask, id, None).await {
            // The task goes on whatever became of one poll.
            Err(Failure::Upstream(_)) if changed_at.elapsed() < timeout && !session.is_lost() => {
                tokio::time::sleep(USUAL_POLL).await;
                continue;
            }
            reply => reply?,
        };
        let task = reply.result();
        match &*task.get("status").as_str().unwrap_or_default() {
            "completed" => {
                return Ok(Message::parse(
                    Rope::object(|out| out.optional("result", task.get("result"))).into_bytes(),
                )?);
            }
            "failed" => return Err(RpcError::read(task.get("error")).into()),
            "cancelled" => {
                return Err(RpcError::internal(format!(
                    "Upstream \"{}\" cancelled the task.",
                    work.handle.upstream_name()
                ))
                .into());
            }
            _ => {}
        }
        // A question stays listed for a while after its answer.
        let known: Vec<&str> = answered.iter().map(String::as_str).collect();
        let open = Json::parse(Rope::object(|out| out.copy(task.get("inputRequests"), &known)).into_bytes())
            .map_err(RpcError::from)?;
        if let Some(responses) = work.ask_all(open.root()).await? {
            answered.extend(open.root().members().filter_map(|member| member.key().as_string()));
            about(work, session, Method::UpdateTask, id, Some(responses)).await?;
            last_seen = Bytes::new();
        }
        if last_seen != task.raw() {
            (last_seen, changed_at) = (task.bytes(), Instant::now());
        } else if changed_at.elapsed() > timeout {
            let detail =
                format!("timed out: its task did not change within {}", humantime::format_duration(timeout));
            return Err(upstream::Error::new(ErrorKind::TimedOut, detail).into());
        }
        let asked = task.get("pollIntervalMs").as_number().map_or(USUAL_POLL, Duration::from_millis);
        tokio::time::sleep(asked.clamp(POLL_RANGE.0, POLL_RANGE.1)).await;
    }
}

async fn about(
    work: &Work<'_>,
    session: &dyn Session,
    method: Method,
    id: &str,
    responses: Option<Bytes>,
) -> Result<Message, Failure> {
    let (round, none) = (Round { responses, ..Round::default() }, Val::missing());
    let mut call = Call { method, subject: id, arguments: none, params: none, ..work.call(&round) };
    (call.param_headers, call.needs_task, call.accepts.task) = (&[], false, none);
    let reply = session.call(&call).await;
    // Whatever became of this request, the task itself has started.
    Ok(reply.map_err(|error| upstream::Error::new(ErrorKind::Interrupted, error.detail))?.into_result()?)
}

struct Unfinished<'a> {
    session: &'a Arc<dyn Session>,
    id: Option<&'a str>,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.id.inspect(|id| self.session.clone().cancel_task((*id).to_owned()));
    }
}
