//! What the audit log says of a request.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use serde_json::value::RawValue;

use super::dispatch::Record;
use super::request::Request;
use super::{Gateway, Incoming, Reply};
use crate::telemetry::audit::{Audit, Entry};
use crate::telemetry::{Outcome, TraceId};
use crate::view::built_in::BuiltIn;
use crate::wire::Method;
use crate::wire::json::{Val, quote};

const MAX_NAME: usize = 512;
const MAX_ARGUMENTS: usize = 64 << 10;

/// The sender of a message that may be refused before it becomes a request.
pub(super) struct Sender {
    caller: Arc<str>,
    address: Option<IpAddr>,
    trace: TraceId,
    /// The tool or agent that its URL names.
    name: Option<String>,
}

impl Sender {
    /// Absent while nothing is audited.
    pub fn of(gateway: &Gateway, incoming: &Incoming, meta: Val<'_>) -> Option<Self> {
        let trace = || TraceId::of(meta, incoming.headers.as_ref());
        gateway.audit.as_ref().map(|_| Self {
            caller: incoming.caller.id.clone(),
            address: incoming.address,
            trace: trace(),
            name: None,
        })
    }

    /// For a message that another replica took from the client.
    pub fn handed_over(caller: &Arc<str>, address: Option<IpAddr>, headers: &HeaderMap) -> Self {
        Self {
            caller: caller.clone(),
            address,
            trace: TraceId::of(Val::missing(), Some(headers)),
            name: None,
        }
    }

    pub fn naming(self, name: &str) -> Self {
        Self { name: Some(safe_name(name)), ..self }
    }

    fn refused(&self, audit: &Audit, method: Method, reply: &Reply) {
        let entry = Entry {
            caller: Some(&self.caller),
            address: self.address,
            method: method.as_str(),
            name: self.name.as_deref(),
            outcome: reply.outcome.as_str(),
            reason: reply.reason.as_deref(),
            ..Entry::default()
        };
        audit.record(&entry, self.trace, Duration::ZERO);
    }
}

impl Gateway {
    /// Records the refusal of a message that never became a request.
    pub fn record_refusal(&self, incoming: &Incoming, reply: Reply) -> Reply {
        self.record_refusal_of(Sender::of(self, incoming, Val::missing()), Method::Other, reply)
    }

    pub(super) fn record_refusal_of(&self, sender: Option<Sender>, method: Method, reply: Reply) -> Reply {
        sender.zip(self.audit.as_ref()).inspect(|(sender, audit)| sender.refused(audit, method, &reply));
        self.metrics.count_request(method, reply.outcome);
        reply
    }
}

/// Records a call, or any request that was refused. Connecting and listing leave no line.
pub(super) fn ended(audit: &Audit, record: &Record<'_>, took: Duration) {
    let (request, method) = (record.request, record.request.message.method());
    let is_refused = matches!(record.outcome, Outcome::Refused | Outcome::RateLimited);
    let is_call =
        matches!(method, Method::CallTool | Method::GetPrompt | Method::ReadResource | Method::Subscribe);
    let subscribed = request.params().get("notifications").get("resourceSubscriptions");
    let subscribed: Vec<String> = subscribed
        .items()
        .filter(|_| method == Method::Listen)
        .take(20)
        .filter_map(|uri| Some(safe_name(&uri.as_str()?)))
        .collect();
    if !(is_call || is_refused || record.upstream.is_some()) && subscribed.is_empty() {
        return;
    }
    let params = unwrapped(request, record);
    let asked = params.get("name").as_str().or_else(|| params.get("uri").as_str());
    let name =
        record.tool.as_ref().map(|tool| tool.name().to_owned()).or_else(|| asked.as_deref().map(safe_name));
    let name = name.or_else(|| (!subscribed.is_empty()).then(|| subscribed.join(" ")));
    let arguments = Some(params.get("arguments")).filter(|given| audit.settings.arguments && given.is_set());
    let arguments = arguments.and_then(|given| match given.raw().len() {
        0..=MAX_ARGUMENTS => RawValue::from_string(String::from_utf8_lossy(given.raw()).into()).ok(),
        size => RawValue::from_string(quote(&format!("{size} bytes, left out"))).ok(),
    });
    let entry = Entry {
        caller: Some(&request.caller.id),
        address: request.address,
        method: method.as_str(),
        name: name.as_deref(),
        upstream: record.upstream.as_deref(),
        shared_login: record.upstream.as_deref().filter(|name| !is_refused && shares_login(request, name)),
        outcome: record.outcome.as_str(),
        reason: record.reason.as_deref().filter(|_| is_refused),
        arguments: arguments.as_deref(),
    };
    audit.record(&entry, request.trace().own.trace, took);
}

fn shares_login(request: &Request, upstream: &str) -> bool {
    let policy = &request.gateway.current().policy;
    policy.source(upstream).is_some_and(|source| source.upstream.shares_login())
}

/// The name and arguments of the tool that was meant, also through `call_tool`.
fn unwrapped<'a>(request: &'a Request, record: &Record<'_>) -> Val<'a> {
    let params = request.params();
    let built_in = params.get("name").as_str().and_then(|name| BuiltIn::named(&name));
    let is_reached = record.tool.is_some() || record.outcome == Outcome::Refused;
    match built_in {
        Some(BuiltIn::CallTool | BuiltIn::CallReadTool)
            if is_reached && params.get("arguments").get("name").is_string() =>
        {
            params.get("arguments")
        }
        _ => params,
    }
}

/// Clipped, and without the parts of a URI that carry credentials.
pub(super) fn safe_name(name: &str) -> String {
    let name = name.split(['?', '#']).next().unwrap_or_default();
    let without_user = name.split_once("://").and_then(|(scheme, rest)| {
        let at = rest.split('/').next()?.rfind('@')?;
        Some(format!("{scheme}://{}", &rest[at + 1..]))
    });
    format!("{:.MAX_NAME$}", without_user.as_deref().unwrap_or(name))
}
