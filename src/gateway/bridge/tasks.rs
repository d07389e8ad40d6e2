//! Tasks, in the form of 2025-11-25 and in that of the modern extension.
//!
//! Where both sides speak one form, the client gets the task under a sealed id. Otherwise the gateway follows the
//! task and returns its result.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::questions::is_modern;
use crate::gateway::request::Request;
use crate::gateway::state::{Handle, Scope};
use crate::store::{Purpose, Sealer};
use crate::upstream::NodeId;
use crate::view::Declaration;
use crate::wire::json::{Edits, Val, quote};
use crate::wire::{Fields, Message, Method, RpcError, meta};

/// Seals the task ids of one upstream for one caller.
#[derive(Clone, Copy)]
pub struct TaskIds<'a> {
    pub sealer: &'a Sealer,
    pub caller: &'a str,
    pub upstream: &'a str,
    pub node: Option<NodeId>,
}

/// The upstream, its own id, and its node that holds the task.
#[derive(Serialize, Deserialize)]
struct Sealed<T>(T, T, #[serde(default, skip_serializing_if = "Option::is_none")] Option<NodeId>);

impl<'a> TaskIds<'a> {
    pub fn of(request: &'a Request, handle: &'a Handle) -> Self {
        Self {
            sealer: &request.core.sealer,
            caller: &request.caller.id,
            upstream: handle.upstream_name(),
            node: request.sent.node(),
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
            let task = Sealed(self.upstream, &*id, self.node);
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
fn find(request: &Request, scope: &Scope, method: Method, sealed: &str) -> Result<Handle, RpcError> {
    let directory = scope.directory();
    let allowed = directory.view(&request.caller.grant, &Declaration::default())?;
    let found = open(request, sealed).and_then(|Sealed(upstream, id, needs)| {
        let server = directory.catalog.server(&upstream);
        let server = server.filter(|server| allowed.servers(directory).contains(server))?;
        Some(Handle { needs, ..Handle::new(directory, server, method, id.into()) })
    });
    found.ok_or_else(|| RpcError::invalid_params("Task not found."))
}

/// The task that a request is about.
pub fn find_task(request: &Request, scope: &Scope) -> Result<Handle, RpcError> {
    if is_modern(request) {
        request.capabilities().require_tasks()?;
    }
    let handle = find(request, scope, request.method, &request.text("taskId")?)?;
    match has_modern_server(&handle) == is_modern(request) {
        true => Ok(handle),
        false => Err(RpcError::invalid_params("Task not found: it was started in another revision of MCP.")),
    }
}

/// Only a modern server sends updates of a task.
pub fn find_watchable_task(request: &Request, scope: &Scope, id: &str) -> Option<Handle> {
    find(request, scope, Method::GetTask, id).ok().filter(has_modern_server)
}

pub(super) fn has_modern_server(handle: &Handle) -> bool {
    handle.server.profile().is_some_and(|profile| profile.revision.is_modern())
}

/// Whether the client knows of any task behind this call. It does not where the gateway follows the task.
pub(super) fn client_knows_task(request: &Request, handle: &Handle) -> bool {
    handle.method != Method::CallTool || request.asks_for_task()
}

/// A legacy client's answer, with the task that it names under the upstream's own id.
pub fn unsealed_answer(response: &Request, answer: Val<'_>) -> Bytes {
    let (id, mut edits) = (answer.get("_meta").get(meta::RELATED_TASK).get("taskId"), Edits::default());
    match id.as_str().and_then(|sealed| open(response, &sealed)) {
        Some(Sealed(_, own, _)) => edits.replace(id, quote(&own)),
        None => return answer.bytes(),
    }
    edits.apply(answer).into_bytes()
}

fn open(request: &Request, sealed: &str) -> Option<Sealed<String>> {
    request.core.sealer.open(Purpose::Task, &[&request.caller.id], sealed.as_bytes())
}

pub(super) fn is_task(handle: &Handle, reply: &Message) -> bool {
    match handle.method {
        Method::CallTool => reply.result_type().is("task") || legacy_task_id(reply).is_some(),
        method => matches!(method, Method::GetTask | Method::CancelTask | Method::UpdateTask),
    }
}

pub(super) fn legacy_task_id(reply: &Message) -> Option<String> {
    let task = Some(reply.result_task()).filter(|task| task.exists())?;
    task.get("taskId").as_string().filter(|_| task.get("status").is_string())
}
