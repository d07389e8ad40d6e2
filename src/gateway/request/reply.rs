//! The last thing that a request sends, encoded for its client.

use http::StatusCode;

use crate::generator::Emitter;
use crate::telemetry::{Outcome, TraceId};
use crate::wire::{self, Fields, Rope, RpcError, code};

/// Where a request puts the messages that go ahead of its reply.
pub type Out = Emitter<Rope>;

pub struct Reply {
    pub status: StatusCode,
    /// Absent for a notification, and for a request that was cancelled.
    pub body: Option<Rope>,
    /// A new session's token.
    pub session: Option<Box<str>>,
    pub retry_after: Option<u64>,
    pub outcome: Outcome,
    /// Why it is a refusal or a failure, for the audit log. It quotes nothing that the caller sent.
    pub reason: Option<Box<str>>,
    /// That of the JSON-RPC error in its body.
    pub code: Option<i32>,
}

impl Reply {
    pub fn ok(body: Rope) -> Self {
        Self { body: Some(body), ..Self::empty(StatusCode::OK, Outcome::Ok) }
    }

    /// A JSON-RPC response. `write` writes the members of its result, and says how the request ended.
    pub fn result(id: &[u8], write: impl FnOnce(&mut Fields<'_>) -> Outcome) -> Self {
        let mut outcome = Outcome::Ok;
        let body = wire::response(id, |out| outcome = write(out));
        Self { outcome, ..Self::ok(body) }
    }

    pub fn empty(status: StatusCode, outcome: Outcome) -> Self {
        Self { status, body: None, session: None, retry_after: None, outcome, reason: None, code: None }
    }

    pub fn because(self, reason: impl Into<Box<str>>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    pub fn error(status: StatusCode, id: &[u8], error: &RpcError) -> Self {
        let retry_after = (status == StatusCode::SERVICE_UNAVAILABLE).then_some(1);
        let (body, code) = (Some(error.response(id)), i32::try_from(error.code).ok());
        Self { body, retry_after, code, ..Self::empty(status, Outcome::Refused) }
            .because(code::name(error.code))
    }

    /// Adds the trace id to the message of the JSON-RPC error in its body.
    #[cold]
    pub fn show_trace(&mut self, trace: TraceId) {
        let traced =
            self.body.clone().and_then(|body| trace.within(body.into_bytes(), &["error", "message"]));
        self.body = traced.or(self.body.take());
    }

    /// For a message that is refused before it becomes a request.
    pub fn not_admitted(id: &[u8], error: &RpcError) -> Self {
        let status = match error.code {
            code::SESSION_NOT_FOUND => StatusCode::NOT_FOUND,
            code::UNAUTHORIZED => StatusCode::UNAUTHORIZED,
            code::BUSY => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::error(status, id, error)
    }
}
