//! What the stages of a call leave for its record.

use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::telemetry::ToolCounters;

/// What the stages of a call have found out, for metrics, the audit log and spans.
#[derive(Default)]
pub struct Notes {
    pub tool: Option<Arc<ToolCounters>>,
    /// Set only where requests are audited or traced.
    pub upstream: Option<Arc<str>>,
    /// Whether another replica has the request, and so records it.
    pub is_forwarded: bool,
    /// Whether it came as far as being sent. Set only where requests are audited.
    pub is_let_through: bool,
    /// Few calls have any, so they take no room in the others.
    pub checks: Option<Box<Checks>>,
}

/// Who and what had a say in a call.
#[derive(Default)]
pub struct Checks {
    /// The limit that refused it.
    pub limit: Option<Box<str>>,
    /// The digest of the call that people agreed to. Its later rounds must have the same.
    pub agreed: Option<String>,
    /// Whether the caller's own person confirmed it.
    pub is_confirmed: bool,
    /// The other people who approved it or turned it down.
    pub approvers: Vec<Approver>,
    /// What hooks made of it, unless they only allowed it.
    pub hooks: Vec<HookNote>,
    /// As its first audit line had them, so that they are masked only once.
    pub arguments: Option<Box<RawValue>>,
}

#[derive(Clone, Serialize)]
pub struct Approver {
    pub caller: String,
    pub name: String,
}

#[derive(Serialize)]
pub struct HookNote {
    pub hook: Arc<str>,
    pub phase: &'static str,
    /// `deny`, `replace`, or `error` if the hook gave no usable answer.
    pub action: &'static str,
    /// False if the call went on unchanged, since the hook only records or may fail open.
    pub enforced: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Notes {
    pub fn checks(&mut self) -> &mut Checks {
        self.checks.get_or_insert_default()
    }
}
