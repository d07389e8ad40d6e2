//! The lines of the audit log that are not a request's ending, such as a sign-in or a reload.

use std::borrow::Cow;
use std::net::IpAddr;

use http::HeaderMap;
use http::header::USER_AGENT;
use serde::Serialize;
use serde_json::Value;

use super::Audit;
use super::names::spelled_out;
use crate::telemetry::TraceId;

/// In bytes.
const MAX_CLIENT: usize = 200;
const MAX_LISTED: usize = 1000;

/// Who did it, as every kind of line says that.
#[derive(Default, Serialize)]
pub struct Actor<'a> {
    /// Null if no credential was accepted, and for what the gateway does by itself.
    pub caller: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "spelled_out")]
    pub caller_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roles: Option<&'a [String]>,
    /// What the client calls itself.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "spelled_out")]
    pub client: Option<Cow<'a, str>>,
    /// The client that its token was issued to.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "spelled_out")]
    pub oauth_client: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
}

/// Whoever fills this in clips outside text, and leaves secrets out.
#[derive(Serialize)]
#[must_use]
pub struct Event<'a> {
    event: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<TraceId>,
    #[serde(flatten)]
    actor: Actor<'a>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "spelled_out")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Value::is_null")]
    details: Value,
}

impl<'a> Actor<'a> {
    /// It also names the client, unless a better name is known.
    pub fn through(self, oauth_client: Option<&'a str>) -> Self {
        let oauth_client = oauth_client.map(|name| &name[..name.floor_char_boundary(MAX_CLIENT)]);
        Self { client: self.client.or(oauth_client.map(Cow::Borrowed)), oauth_client, ..self }
    }

    /// `User-Agent` names the client if nothing else does.
    pub fn at(self, address: Option<IpAddr>, headers: Option<&'a HeaderMap>) -> Self {
        let agent = || headers?.get(USER_AGENT)?.as_bytes().chunks(MAX_CLIENT).next();
        Self { client: self.client.or_else(|| agent().map(String::from_utf8_lossy)), address, ..self }
    }
}

impl<'a> Event<'a> {
    /// `kind` is in snake case and the past tense, as in `signed_in`.
    pub fn new(kind: &'static str, actor: Actor<'a>) -> Self {
        Self { event: kind, trace_id: None, actor, name: None, details: Value::Null }
    }

    /// The tool, upstream or caller that it concerns.
    pub fn named(self, name: &'a str) -> Self {
        Self { name: Some(name), ..self }
    }

    pub fn with(self, details: Value) -> Self {
        Self { details, ..self }
    }

    pub fn in_trace(self, trace: TraceId) -> Self {
        Self { trace_id: Some(trace), ..self }
    }

    /// Never waits.
    pub fn record(self, audit: &Option<Audit>) {
        if let Some(audit) = audit {
            audit.add(&self, None);
        }
    }
}

/// A list for an event's details, with a last item that counts any that are left out. `None` if it is empty.
pub fn listed(mut items: impl Iterator<Item = impl Serialize>) -> Option<Value> {
    let mut shown: Vec<Value> = items.by_ref().take(MAX_LISTED).map(|item| serde_json::json!(item)).collect();
    shown.extend(Some(items.count()).filter(|more| *more > 0).map(|more| format!("and {more} more").into()));
    (!shown.is_empty()).then(|| shown.into())
}
