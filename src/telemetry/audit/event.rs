//! The lines of the audit log that are not a request's ending, such as a sign-in or a reload.

use std::borrow::Cow;
use std::net::IpAddr;

use serde::Serialize;
use serde_json::Value;

use super::Audit;
use crate::telemetry::TraceId;

/// Who did it, as every kind of line says that.
#[derive(Default, Serialize)]
pub struct Actor<'a> {
    /// Null if no credential was accepted, and for what the gateway does by itself.
    pub caller: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roles: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Cow<'a, str>>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Value::is_null")]
    details: Value,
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
            audit.add(&self);
        }
    }
}
