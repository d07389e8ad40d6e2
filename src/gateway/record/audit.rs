//! What the audit log says of a request.

use std::borrow::Cow;
use std::net::IpAddr;
use std::time::Duration;

use http::HeaderMap;
use serde_json::value::RawValue;

use super::ending::{Ending, safe_name};
use crate::gateway::incoming::Incoming;
use crate::gateway::request::{CallError, Notes, Reply, Request, Target};
use crate::gateway::state::Core;
use crate::telemetry::audit::{Actor, Audit, Entry, Event};
use crate::telemetry::{Outcome, TraceId};
use crate::view::built_in::BuiltIn;
use crate::wire::Method;
use crate::wire::json::{Val, quote};

const MAX_ARGUMENTS: usize = 64 << 10;

/// What is known of a message that is refused before it becomes a request.
pub struct Sender<'a> {
    pub caller: &'a str,
    pub address: Option<IpAddr>,
    pub headers: Option<&'a HeaderMap>,
    pub meta: Val<'a>,
    pub method: Method,
    /// The tool or agent that its URL names.
    pub name: Option<&'a str>,
}

impl<'a> Sender<'a> {
    pub fn new(caller: &'a str, address: Option<IpAddr>, headers: Option<&'a HeaderMap>) -> Self {
        Self { caller, address, headers, meta: Val::missing(), method: Method::Other, name: None }
    }

    pub fn of(incoming: &'a Incoming) -> Self {
        Self::new(&incoming.caller.id, incoming.address, incoming.headers.as_ref())
    }

    pub fn calling(self, name: &'a str) -> Self {
        Self { method: Method::CallTool, name: Some(name), ..self }
    }

    /// Records the refusal, and gives it back.
    pub fn refuse(self, core: &Core, reply: Reply) -> Reply {
        if let Some(audit) = &core.audit {
            let name = self.name.map(safe_name);
            let entry = Entry {
                caller: Some(self.caller),
                address: self.address,
                method: self.method.as_str(),
                name: name.as_deref(),
                outcome: reply.outcome.as_str(),
                reason: reply.reason.as_deref(),
                ..Entry::default()
            };
            audit.record(&entry, TraceId::of(self.meta, self.headers), Duration::ZERO);
        }
        core.metrics.count_request(self.method, reply.outcome);
        reply
    }
}

/// An event in the course of a request, with its caller and its trace.
pub fn event<'a>(kind: &'static str, request: &'a Request) -> Event<'a> {
    let actor = Actor { address: request.address, ..request.caller.actor() };
    Event::new(kind, actor).in_trace(request.trace().own.trace)
}

pub async fn before_sending(_: &Request, _: &Target) -> Result<(), CallError> {
    Ok(())
}

/// Records a call, or any request that was refused. Connecting and listing leave no line.
pub(super) fn ended(audit: &Audit, request: &Request, notes: &Notes, ending: &Ending, took: Duration) {
    let method = request.method;
    let is_refused = matches!(ending.outcome, Outcome::Refused | Outcome::RateLimited);
    let is_call =
        matches!(method, Method::CallTool | Method::GetPrompt | Method::ReadResource | Method::Subscribe);
    let subscribed = request.params().get("notifications").get("resourceSubscriptions");
    let subscribed: Vec<String> = subscribed
        .items()
        .filter(|_| method == Method::Listen)
        .take(20)
        .filter_map(|uri| Some(safe_name(&uri.as_str()?)))
        .collect();
    if !(is_call || is_refused || notes.upstream.is_some()) && subscribed.is_empty() {
        return;
    }
    let (asked, arguments) =
        name_and_arguments(request, notes.tool.is_some() || ending.outcome == Outcome::Refused);
    let name =
        notes.tool.as_ref().map(|tool| tool.name().to_owned()).or_else(|| asked.as_deref().map(safe_name));
    let name = name.or_else(|| (!subscribed.is_empty()).then(|| subscribed.join(" ")));
    let arguments = Some(arguments).filter(|given| audit.settings.arguments && given.is_set());
    let arguments = arguments.and_then(|given| match given.raw().len() {
        0..=MAX_ARGUMENTS => RawValue::from_string(String::from_utf8_lossy(given.raw()).into()).ok(),
        size => RawValue::from_string(quote(&format!("{size} bytes, left out"))).ok(),
    });
    let entry = Entry {
        caller: Some(&request.caller.id),
        address: request.address,
        method: method.as_str(),
        name: name.as_deref(),
        upstream: notes.upstream.as_deref(),
        shared_login: notes.upstream.as_deref().filter(|name| !is_refused && shares_login(request, name)),
        outcome: ending.outcome.as_str(),
        reason: ending.reason.as_deref().filter(|_| is_refused),
        arguments: arguments.as_deref(),
    };
    audit.record(&entry, request.trace().own.trace, took);
}

fn shares_login(request: &Request, upstream: &str) -> bool {
    request.core.current().policy.source(upstream).is_some_and(|source| source.upstream.shares_login())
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
