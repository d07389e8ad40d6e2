//! What the audit log and spans both say of a request.

use std::time::Instant;

use crate::gateway::request::ErrorKind;
use crate::telemetry::Outcome;

const MAX_NAME: usize = 512;

pub struct Ending {
    pub started: Instant,
    pub outcome: Outcome,
    pub reason: Option<Box<str>>,
    /// That of the JSON-RPC error in the reply.
    pub code: Option<i32>,
    /// These two are set if it ended in a `CallError`.
    pub error: Option<ErrorKind>,
    pub may_have_run: Option<bool>,
}

/// Clipped, and without the parts of a URI that carry credentials.
pub fn safe_name(name: &str) -> String {
    let name = name.split(['?', '#']).next().unwrap_or_default();
    let without_user = name.split_once("://").and_then(|(scheme, rest)| {
        let at = rest.split('/').next()?.rfind('@')?;
        Some(format!("{scheme}://{}", &rest[at + 1..]))
    });
    format!("{:.MAX_NAME$}", without_user.as_deref().unwrap_or(name))
}
