//! What the audit log says of a request.

use std::borrow::Cow;
use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;

use super::ending::{Ending, safe_name};
use super::masking;
use super::sender::actor;
use crate::gateway::request::{Approver, CallError, ErrorKind, HookNote, Notes, Request, Side, Target};
use crate::telemetry::Outcome;
use crate::telemetry::audit::{Audit, Ended, Event, Started, Subject};
use crate::upstream::Upstream;
use crate::view::built_in::BuiltIn;
use crate::wire::json::Val;
use crate::wire::{Message, Method, RpcError, code};

const MAX_REASON: usize = 500;

/// The fields that a request has, and a message that was refused earlier has not.
#[derive(Default, Serialize)]
struct Call {
    /// Pairs a call's two lines, as a trace id cannot: many calls may share that.
    call_id: String,
    /// Whether it is a later round of a call, with the answers to that call's questions.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    continues: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream_login: Option<&'static str>,
    /// The upstream whose stored login the caller acted with.
    #[serde(skip_serializing_if = "Option::is_none")]
    shared_login: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<Box<str>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    confirmed: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    approvers: Vec<Approver>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hooks: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Box<RawValue>>,
}

/// An event in the course of a request, with its caller and its trace.
pub fn event<'a>(kind: &'static str, request: &'a Request) -> Event<'a> {
    Event::new(kind, actor(request)).in_trace(request.trace().own.trace)
}

/// Has a call that may change something in the file before it is sent. Each round of a call comes here, since it may
/// be an answer that lets the tool act. With `audit.required` reads do too, as only a write shows that the file works.
pub async fn before_sending(request: &Request, target: &Target) -> Result<(), CallError> {
    let (Some(audit), handle) = (&request.core.audit, &target.handle) else { return Ok(()) };
    request.notes.lock().is_let_through = true;
    let may_change = match handle.method {
        Method::CallTool => !handle.tool.as_ref().is_some_and(|tool| tool.offer.read_only),
        method => matches!(method, Method::UpdateTask | Method::CancelTask),
    };
    if !may_change && !audit.settings.required {
        return Ok(());
    }
    let subject = subject(audit, request, &request.notes.lock(), Some(handle.upstream()), false);
    let line = Started { subject, call_method: request.method.as_str() };
    let is_written = audit.commit(&line).await;
    if let Some(arguments) = line.subject.call.arguments {
        request.notes.lock().checks().arguments = Some(arguments);
    }
    if is_written || !audit.settings.required { Ok(()) } else { Err(unrecorded()) }
}

/// Refuses a call that [`before_sending`] is known to refuse, so that retries during an outage spend no quota.
pub async fn before_charging(audit: &Audit) -> Result<(), CallError> {
    if audit.settings.required && audit.stays_down().await { Err(unrecorded()) } else { Ok(()) }
}

fn unrecorded() -> CallError {
    let why = "The gateway cannot write its audit log, and sends nothing that it cannot record (audit.required). \
               This request did not run. Try again later, and tell the gateway's operator if this lasts.";
    let error = CallError::new(ErrorKind::Unavailable, RpcError::new(code::BUSY, why));
    error.caused_by(Side::Gateway, false).because("The audit log cannot be written (audit.required)")
}

/// Records a call, or any request that was refused. Connecting and listing leave no line.
pub(super) fn ended(audit: &Audit, request: &Request, notes: &Notes, ending: &Ending, took: Duration) {
    let (method, outcome, may_have_run) = (request.method, ending.outcome, ending.may_have_run);
    let is_refused = matches!(outcome, Outcome::Refused | Outcome::RateLimited);
    let is_call =
        matches!(method, Method::CallTool | Method::GetPrompt | Method::ReadResource | Method::Subscribe);
    let subscribed = subscribed(request);
    if !(is_call || is_refused || notes.upstream.is_some() || subscribed.is_some()) {
        return;
    }
    let snapshot = request.core.current();
    let was_sent = notes.is_let_through && (!is_refused || may_have_run == Some(true));
    let sent_to = notes.upstream.as_deref().filter(|_| was_sent);
    let sent_to = sent_to.and_then(|name| snapshot.policy.source(name)).map(|source| &*source.upstream);
    let mut subject = subject(audit, request, notes, sent_to, outcome == Outcome::Refused);
    subject.name = subject.name.or(subscribed);
    let reason = reason(ending);
    audit.record(&Ended {
        subject,
        method: method.as_str(),
        outcome,
        reason: reason.as_deref(),
        may_have_run,
        took,
    });
}

fn subject<'a>(
    audit: &Audit,
    request: &'a Request,
    notes: &Notes,
    sent_to: Option<&Upstream>,
    is_refused: bool,
) -> Subject<'a, Call> {
    let (asked, arguments) = name_and_arguments(request, notes.tool.is_some() || is_refused);
    let name = notes.tool.as_ref().map(|tool| tool.name().to_owned());
    let (trace, upstream) = (request.trace().own, notes.upstream.as_deref().map(str::to_owned));
    let mut call = Call {
        call_id: hex::encode(trace.span),
        continues: request.part(Message::request_state).is_set(),
        upstream_login: sent_to.map(|upstream| upstream.login_used_for(request.principal())),
        shared_login: upstream.clone().filter(|_| sent_to.is_some_and(Upstream::shares_login)),
        upstream,
        ..Call::default()
    };
    if let Some(checks) = &notes.checks {
        (call.limit, call.confirmed) = (checks.limit.clone(), checks.is_confirmed);
        call.approvers.clone_from(&checks.approvers);
        call.hooks = (!checks.hooks.is_empty()).then(|| checks.hooks.iter().map(hook).collect());
        call.arguments.clone_from(&checks.arguments);
    }
    if audit.settings.arguments && arguments.is_set() && call.arguments.is_none() {
        call.arguments = masking::arguments(arguments);
    }
    let name = name.or_else(|| asked.as_deref().map(safe_name));
    Subject { trace_id: trace.trace, actor: actor(request), name, call }
}

/// A hook's reason may quote the secret that it found.
fn hook(note: &HookNote) -> serde_json::Value {
    let mut shown = serde_json::json!(note);
    note.reason.iter().for_each(|reason| shown["reason"] = outside_text(reason).into());
    shown
}

/// It quotes no result.
pub(super) fn reason(ending: &Ending) -> Option<Cow<'_, str>> {
    Some(Cow::Borrowed(match (ending.outcome, ending.reason.as_deref()) {
        // These may have words of the upstream's.
        (Outcome::Failed, Some(reason)) => return Some(outside_text(reason).into()),
        (_, Some(reason)) => reason,
        (Outcome::ToolError, None) => "The tool reported an error in its result",
        (Outcome::Cancelled, None) => "The client hung up",
        _ => return None,
    }))
}

/// Clipped, and without what looks like a secret.
pub fn outside_text(text: &str) -> String {
    // A secret that is cut in two may no longer look like one.
    let masked = masking::text(&text[..text.floor_char_boundary(8 * MAX_REASON)]);
    format!("{masked:.MAX_REASON$}")
}

/// The resources that a `subscriptions/listen` names.
fn subscribed(request: &Request) -> Option<String> {
    let uris = request.params().get("notifications").get("resourceSubscriptions").items();
    let uris = uris.filter(|_| request.method == Method::Listen).take(20);
    let names: Vec<String> = uris.filter_map(|uri| Some(safe_name(&uri.as_str()?))).collect();
    (!names.is_empty()).then(|| names.join(" "))
}

/// The name and arguments that were meant, also through a `call_tool` that reached its tool or was refused.
fn name_and_arguments(request: &Request, is_reached: bool) -> (Option<Cow<'_, str>>, Val<'_>) {
    let (name, arguments) = (request.name(), request.arguments());
    match name.as_deref().and_then(BuiltIn::named) {
        Some(BuiltIn::CallTool | BuiltIn::CallReadTool)
            if is_reached && arguments.get("name").is_string() =>
        {
            (arguments.get("name").as_str(), arguments.get("arguments"))
        }
        _ => (name.or_else(|| request.params().get("uri").as_str()), arguments),
    }
}
