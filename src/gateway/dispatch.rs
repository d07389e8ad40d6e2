//! Sends each method to its handler, and records how it ended.

use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;

use super::era::unknown_level;
use super::exchange::Out;
use super::request::{Request, Scope};
use super::route::{self, Routed};
use super::{
    Reply, Via, audit, checks, hello, listen, load, peers, relay, replicas, resources, skills, tasks, traces,
    watch,
};
use crate::store::Fact;
use crate::telemetry::{Call, Outcome, ToolCounters};
use crate::view::List;
use crate::wire::meta::LogLevel;
use crate::wire::{Kind, Method, RpcError, code};

/// Counts a request when it ends, however it does.
pub(super) struct Record<'a> {
    pub request: &'a Request,
    pub started: Instant,
    pub outcome: Outcome,
    pub reason: Option<Box<str>>,
    pub code: Option<i32>,
    /// Where it was routed, if it is audited or traced.
    pub upstream: Option<Arc<str>>,
    pub tool: Option<Arc<ToolCounters>>,
    /// False where another replica records it.
    pub is_own: bool,
}

pub(super) async fn answer(request: Arc<Request>, out: Out) -> Reply {
    let Kind::Request(method) = request.message.kind() else {
        if !accept(&request) && replicas::may_move(&request) {
            Box::pin(replicas::copy_to_all(&request)).await;
        }
        return Reply::empty(StatusCode::ACCEPTED, Outcome::Ok);
    };
    let mut record = Record {
        request: &request,
        started: Instant::now(),
        outcome: Outcome::Cancelled,
        reason: None,
        code: None,
        upstream: None,
        tool: None,
        is_own: request.via != Via::Copy,
    };
    let reply = {
        let cancelled = async {
            match &request.peer {
                Some(peer) => peer.cancelled(request.message.id()).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            reply = handle(&request, method, &out, &mut record) => reply.unwrap_or_else(|error| request.error(&error)),
            error = request.gateway.cut_off() => Reply { outcome: Outcome::Failed, ..request.error(&error) },
            () = cancelled => match request.streams {
                true => Reply::empty(StatusCode::OK, Outcome::Cancelled),
                // A client that takes only JSON is owed some.
                false => Reply { outcome: Outcome::Cancelled, ..request.error(&RpcError::new(code::CANCELLED, "Cancelled.")) },
            },
        }
    };
    let mut reply = load::count_reply(&request, reply);
    (record.outcome, record.reason, record.code) = (reply.outcome, reply.reason.take(), reply.code);
    reply
}

async fn handle(
    request: &Arc<Request>,
    method: Method,
    out: &Out,
    record: &mut Record<'_>,
) -> Result<Reply, RpcError> {
    if !method.exists_in(request.modern) {
        return Err(not_found(request));
    }
    let may_move = replicas::may_move(request);
    if let Some(peer) = request.peer.as_ref().filter(|peer| replicas::is_behind(request.gateway, peer))
        && !Box::pin(replicas::recall(request.gateway, peer, request.headers.as_ref())).await
    {
        return Ok(Reply::error(StatusCode::NOT_FOUND, request.message.id().raw(), &peers::not_found()));
    }
    if method == Method::Ping {
        return Ok(request.result(|_| {}));
    }
    if !request.gateway.is_ready()
        && let Err(refusal) = Box::pin(checks::await_start(request)).await
    {
        return Ok(*refusal);
    }
    if may_move
        && replicas::needs_home(request)
        && let Some(reply) = Box::pin(replicas::move_request(record, out)).await
    {
        return Ok(reply);
    }
    if !request.declared.inline_skills.is_empty() {
        Box::pin(request.clone().resolve_inline_skills()).await?;
    }
    let mut scope = request.scope()?;
    if scope.snapshot.is_outdated {
        drop(scope);
        if let Err(refusal) = Box::pin(checks::await_catalog(request)).await {
            return Ok(*refusal);
        }
        scope = request.scope()?;
    }
    let routed = match method {
        Method::CallTool => route::tool(request, scope, record).await?,
        Method::GetPrompt => route::prompt(request, scope)?,
        Method::ReadResource => Box::pin(resources::read(request, scope)).await?,
        Method::Complete => route::completion(request, scope)?,
        Method::GetTask | Method::TaskResult | Method::UpdateTask | Method::CancelTask => {
            tasks::route(request, scope)?
        }
        Method::GetSkill => skills::get(request, scope)?,
        Method::ReadDirectory => skills::read_directory(request, scope)?,

        Method::Initialize => return hello::initialize(request, &scope),
        Method::Discover => return Ok(hello::discover(request, &scope)),
        Method::ListTools => return list(request, &scope, "tools", List::tools(request.modern)),
        Method::ListPrompts => return list(request, &scope, "prompts", List::Prompts),
        Method::ListTemplates => return list(request, &scope, "resourceTemplates", List::Templates),
        Method::ListSkills => return list(request, &scope, "skills", List::Skills),
        Method::ListResources => return Box::pin(resources::list(request, scope)).await,
        Method::Listen => return Box::pin(listen::modern(request, scope, out)).await,
        Method::Subscribe => return Box::pin(watch::subscribe(request, scope)).await,
        Method::Unsubscribe => return Box::pin(watch::unsubscribe(request)).await,
        Method::SetLevel => return Box::pin(set_level(request, scope)).await,
        _ => return Err(not_found(request)),
    };
    match routed {
        Routed::Call(call) => {
            record.upstream = request.gateway.records_requests().then(|| call.upstream_name().clone());
            if may_move && let Some(reply) = Box::pin(replicas::move_call(record, &call, out)).await {
                return Ok(reply);
            }
            relay::relay(request, call, out).await
        }
        Routed::Answered(reply) => Ok(reply),
    }
}

/// Takes a notification, or the answer to a question. Returns false if it may concern another replica.
fn accept(request: &Request) -> bool {
    let Some(peer) = &request.peer else { return true };
    match request.message.kind() {
        Kind::Response => peer.answered(request),
        // Without a session, a call with that id on another replica may well be another client's.
        Kind::Notification(Method::Cancelled) => {
            peer.cancel(request.params().get("requestId")) || peer.id.is_none()
        }
        Kind::Notification(Method::RootsChanged) => {
            request.gateway.workspaces.note_change(&request.client_id());
            false
        }
        _ => true,
    }
}

pub(super) fn list(request: &Request, scope: &Scope, key: &str, list: List) -> Result<Reply, RpcError> {
    check_no_cursor(request)?;
    let items = scope.view.list(scope.directory(), list);
    if list == List::tools(request.modern) {
        request.gateway.metrics.count_list(items.len(), scope.directory().catalog_bytes);
    }
    Ok(request.cacheable(|result| _ = result.key(key).shared(items)))
}

pub(super) fn check_no_cursor(request: &Request) -> Result<(), RpcError> {
    match request.params().get("cursor") {
        cursor if cursor.is_set() && !cursor.is("") => {
            Err(RpcError::invalid_params("Invalid cursor: every list here is one page."))
        }
        _ => Ok(()),
    }
}

async fn set_level(request: &Request, scope: Scope) -> Result<Reply, RpcError> {
    let level = LogLevel::read(request.params().get("level")).ok_or_else(unknown_level)?;
    request.peer.iter().for_each(|peer| peer.set_log_level(level));
    // Sessions that open later learn the level with their first call.
    let upstreams = scope.directory().catalog.servers.iter().map(|server| &server.upstream);
    for session in upstreams
        .filter_map(|upstream| upstream.open_session(&request.caller.id, &request.requester(upstream)))
    {
        tokio::spawn(async move { session.want_logs(level).await });
    }
    if let Some(peer) = &request.peer {
        let fact = Fact::LogLevel(level.as_str());
        tokio::join!(
            replicas::note(request.gateway, peer, request.via, fact),
            replicas::copy_to_all(request)
        );
    }
    Ok(request.result(|_| {}))
}

fn not_found(request: &Request) -> RpcError {
    let method = request.message.root().get("method").as_str().unwrap_or_default();
    RpcError::new(code::METHOD_NOT_FOUND, format!("Method not found: {method:.100}."))
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        if !self.is_own {
            return;
        }
        let (method, metrics) = (self.request.message.method(), &self.request.gateway.metrics);
        let took = self.started.elapsed();
        let seconds = took.as_secs_f64();
        metrics.count_request(method, self.outcome);
        if let Some(log) = &self.request.gateway.audit {
            audit::ended(log, self, took);
        }
        traces::ended(self);
        if let Some(counters) = &self.tool {
            metrics.count_call(counters, self.outcome, seconds);
        }
        let (caller, tool) = (&*self.request.caller.id, self.tool.as_ref().map(|counters| counters.name()));
        tracing::debug!(
            caller,
            method = method.as_str(),
            tool,
            outcome = self.outcome.as_str(),
            reason = self.reason.as_deref().filter(|_| self.outcome == Outcome::Refused),
            seconds,
            trace_id = %self.request.trace().own.trace,
            "request"
        );
        if matches!(method, Method::CallTool | Method::GetPrompt | Method::ReadResource) {
            let (caller, tool) = (self.request.caller.id.clone(), self.tool.take());
            metrics.recent.add(Call {
                started: self.started,
                took,
                method,
                outcome: self.outcome,
                caller,
                tool,
            });
        }
    }
}
