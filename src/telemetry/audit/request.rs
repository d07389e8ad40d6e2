//! The lines of the audit log that describe a request. Whoever fills them in clips what a caller wrote.

use std::time::Duration;

use serde::{Serialize, Serializer};

use super::Actor;
use super::names::spelled_out;
use crate::telemetry::{Outcome, TraceId};

/// What a call's two lines have in common. `T` has the fields that only a request to an upstream has.
#[derive(Serialize)]
pub struct Subject<'a, T = ()> {
    pub trace_id: TraceId,
    #[serde(flatten)]
    pub actor: Actor<'a>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "spelled_out")]
    pub name: Option<String>,
    #[serde(flatten)]
    pub call: T,
}

/// It has no `method` and no `outcome`, so that a program which selects by either sees each call once.
#[derive(Serialize)]
#[serde(tag = "event", rename = "call_started")]
pub struct Started<'a, T> {
    #[serde(flatten)]
    pub subject: Subject<'a, T>,
    pub call_method: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "event", rename = "request")]
pub struct Ended<'a, T = ()> {
    #[serde(flatten)]
    pub subject: Subject<'a, T>,
    pub method: &'a str,
    #[serde(serialize_with = "by_name")]
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "spelled_out")]
    pub reason: Option<&'a str>,
    /// Present if the request ended in an error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub may_have_run: Option<bool>,
    #[serde(rename = "duration_ms", serialize_with = "in_milliseconds")]
    pub took: Duration,
}

impl<'a> Ended<'a> {
    /// For a message that was refused before it became a request.
    pub fn refusal(trace_id: TraceId, actor: Actor<'a>, method: &'a str, name: Option<String>) -> Self {
        let subject = Subject { trace_id, actor, name, call: () };
        Self {
            subject,
            method,
            outcome: Outcome::Refused,
            reason: None,
            may_have_run: None,
            took: Duration::ZERO,
        }
    }
}

fn by_name<S: Serializer>(outcome: &Outcome, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(outcome.as_str())
}

fn in_milliseconds<S: Serializer>(took: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_f64(took.as_micros() as f64 / 1000.0)
}
