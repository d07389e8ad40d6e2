//! Tasks, in the form of 2025-11-25 and in that of the modern extension.
//!
//! Where both sides speak one form, the client gets the task under a sealed id. Otherwise the gateway drives the
//! task and returns its result.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::job::{Failure, Work};
use super::request::{Request, Scope};
use super::route::{Call, Routed};
use crate::store::{Purpose, Sealer};
use crate::upstream::{self, ErrorKind, NodeId, Round, Session};
use crate::view::Declaration;
use crate::wire::json::{Edits, Val, quote};
use crate::wire::{self, Fields, Message, Method, Rope, RpcError, meta};

/// What a server may ask for as the time between polls.
const POLL_RANGE: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(30));
const USUAL_POLL: Duration = Duration::from_millis(500);

/// Seals the task ids of one upstream for one caller.
#[derive(Clone, Copy)]
pub(super) struct Ids<'a> {
    pub sealer: &'a Sealer,
    pub caller: &'a str,
    pub upstream: &'a str,
    pub mark: Option<NodeId>,
}

/// The upstream, its own id, and its replica that holds the task.
#[derive(Serialize, Deserialize)]
struct Sealed<T>(T, T, #[serde(default, skip_serializing_if = "Option::is_none")] Option<NodeId>);

impl<'a> Ids<'a> {
    pub fn of(request: &'a Request, call: &'a Call) -> Self {
        Self {
            sealer: &request.gateway.sealer,
            caller: &request.caller.id,
            upstream: call.upstream_name(),
            mark: request.mark(),
        }
    }

    /// Writes an object that has a `taskId`.
    pub fn write_task(self, out: &mut Fields<'_>, task: Val<'_>) {
        self.write_ids(out, task);
        out.copy(task, &["taskId", "task"]);
    }

    /// Writes the `taskId` or the `task` of a result.
    pub fn write_ids(self, out: &mut Fields<'_>, result: Val<'_>) {
        if let Some(id) = result.get("taskId").as_str() {
            let task = Sealed(self.upstream, &*id, self.mark);
            out.key("taskId").string(&self.sealer.seal(Purpose::Task, &[self.caller], &task));
        }
        if result.get("task").is_object() {
            out.key("task").fields(|out| self.write_task(out, result.get("task")));
        }
    }

    /// Writes an upstream's `_meta`, without what belongs to its own hop.
    pub fn write_meta(self, out: &mut Fields<'_>, given: Val<'_>, knows_tasks: bool) {
        out.copy(given, &[meta::RELATED_TASK, meta::SERVER_INFO, meta::SUBSCRIPTION_ID]);
        if knows_tasks && given.get(meta::RELATED_TASK).is_object() {
            out.key(meta::RELATED_TASK).fields(|out| self.write_task(out, given.get(meta::RELATED_TASK)));
        }
    }
}

/// A call about a task of this caller, on an upstream that it may still use.
pub(super) fn find(request: &Request, scope: &Scope, method: Method, sealed: &str) -> Result<Call, RpcError> {
    let directory = scope.directory();
    let allowed = directory.view(&request.caller.grant, &Declaration::default())?;
    let found = open(request, sealed).and_then(|Sealed(upstream, id, needs)| {
        let server = directory.catalog.server(&upstream);
        let server = server.filter(|server| allowed.servers(directory).contains(server))?;
        Some(Call { needs, ..Call::new(scope, server, method, id.into()) })
    });
    found.ok_or_else(|| RpcError::invalid_params("Task not found."))
}

pub(super) fn route(request: &Request, scope: Scope) -> Result<Routed, RpcError> {
    if request.modern {
        request.capabilities().require_tasks()?;
    }
    let call = find(request, &scope, request.message.method(), &request.text("taskId")?)?;
    match call.server.is_modern() == request.modern {
        true => Ok(Routed::Call(call)),
        false => Err(RpcError::invalid_params("Task not found: it was started in another revision of MCP.")),
    }
}

/// A legacy client's answer, with the task that it names under the upstream's own id.
pub(super) fn unsealed_answer(response: &Request, answer: Val<'_>) -> Bytes {
    let (id, mut edits) = (answer.get("_meta").get(meta::RELATED_TASK).get("taskId"), Edits::default());
    match id.as_str().and_then(|sealed| open(response, &sealed)) {
        Some(Sealed(_, own, _)) => edits.replace(id, quote(&own)),
        None => return answer.bytes(),
    }
    edits.apply(answer).into_bytes()
}

fn open(request: &Request, sealed: &str) -> Option<Sealed<String>> {
    request.gateway.sealer.open(Purpose::Task, &[&request.caller.id], sealed.as_bytes())
}

pub(super) fn is_task(call: &Call, result: Val<'_>) -> bool {
    match call.method {
        Method::CallTool => result.get("resultType").is("task") || legacy_task_id(result).is_some(),
        method => matches!(method, Method::GetTask | Method::CancelTask | Method::UpdateTask),
    }
}

/// The client's `task` parameter, if it asks for a legacy task and can be given one.
pub(super) fn legacy_request(work: &Work) -> Val<'_> {
    if work.request.modern || work.call.wrapped { Val::missing() } else { work.request.params().get("task") }
}

pub(super) fn must_drive(
    work: &Work,
    sent: &upstream::Call<'_>,
    session: &dyn Session,
    result: Val<'_>,
) -> bool {
    let is_modern = session.profile().revision.is_modern();
    let client_takes_it = if is_modern { sent.accepts.tasks_extension } else { sent.accepts.task.is_set() };
    work.call.method == Method::CallTool && is_task(&work.call, result) && !client_takes_it
}

/// Follows a task to its result. Dropping the future cancels the task.
pub(super) async fn drive(
    work: &Work,
    sent: &upstream::Call<'_>,
    session: &Arc<dyn Session>,
    created: Val<'_>,
) -> Result<Message, Failure> {
    let id = legacy_task_id(created).or_else(|| created.get("taskId").as_string());
    let id = id.ok_or_else(|| upstream::Error::invalid("its task has no id"))?;
    let mut unfinished = Unfinished { session, id: Some(&id) };
    let (arguments, params) = (Val::missing(), Val::missing());
    let call = &upstream::Call { subject: &id, arguments, params, param_headers: &[], ..*sent };
    let reply = match session.profile().revision.is_modern() {
        true => poll(work, call, &**session).await,
        // This one request waits for the end, and carries the task's questions meanwhile.
        false => about(call, &**session, Method::TaskResult, None).await,
    };
    if reply.is_ok() {
        unfinished.id = None;
    }
    reply
}

async fn poll(work: &Work, call: &upstream::Call<'_>, session: &dyn Session) -> Result<Message, Failure> {
    let timeout = work.call.server.upstream.config().timeout;
    let (mut answered, mut last_seen, mut changed_at) = (HashSet::new(), Bytes::new(), Instant::now());
    loop {
        let reply = match about(call, session, Method::GetTask, None).await {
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
                    work.call.upstream_name()
                ))
                .into());
            }
            _ => {}
        }
        // A question stays listed for a while after its answer.
        let known: Vec<&str> = answered.iter().map(String::as_str).collect();
        let open = wire::json::Json::parse(
            Rope::object(|out| out.copy(task.get("inputRequests"), &known)).into_bytes(),
        )
        .map_err(RpcError::from)?;
        if let Some(responses) = work.ask_all(open.root()).await? {
            answered.extend(open.root().members().filter_map(|member| member.key().as_string()));
            about(call, session, Method::UpdateTask, Some(responses)).await?;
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
    call: &upstream::Call<'_>,
    session: &dyn Session,
    method: Method,
    responses: Option<Bytes>,
) -> Result<Message, Failure> {
    let round = &Round { responses, ..Round::default() };
    let reply = session.call(&upstream::Call { method, round, ..*call }).await;
    // Whatever became of this request, the task itself has started.
    Ok(reply.map_err(|error| upstream::Error::new(ErrorKind::Interrupted, error.detail))?.into_result()?)
}

fn legacy_task_id(result: Val<'_>) -> Option<String> {
    let task = result.get("task");
    task.get("taskId").as_string().filter(|_| task.get("status").is_string())
}

struct Unfinished<'a> {
    session: &'a Arc<dyn Session>,
    id: Option<&'a str>,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.id.inspect(|&id| self.session.clone().cancel_task(id.to_owned()));
    }
}
