//! Why a request has no result. Each adapter maps the kinds to its own statuses and codes, in one place.

use std::sync::Arc;

use http::StatusCode;

use super::reply::Reply;
use crate::access::AuthFailure;
use crate::gateway::state::Handle;
use crate::telemetry::Outcome;
use crate::upstream;
use crate::wire::{RpcError, code};

pub struct CallError {
    pub kind: ErrorKind,
    pub side: Side,
    pub may_have_run: bool,
    /// The message, with the code and data that it has as a JSON-RPC error.
    pub rpc: RpcError,
    /// The cause, for the audit log. It quotes nothing that the caller sent.
    pub reason: Option<Box<str>>,
    /// In seconds.
    pub retry_after: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request is malformed, or names what its caller cannot see.
    Invalid,
    UnknownTool,
    /// The credential stopped being valid while the request waited.
    Unauthorized,
    /// The caller was blocked or revoked while the request ran. A 401 would have its client send the request again.
    Banned,
    /// The gateway cannot take the request just now.
    Busy,
    Cancelled,
    /// The gateway stopped before the request ended.
    Aborted,
    /// The exchange with the upstream ended in a JSON-RPC error, which is passed on.
    Relayed,

    // A model can act on the rest, so an MCP client gets them as a tool's own errors.
    BadArguments,
    Forbidden,
    /// The caller must first connect an account of their own. The error's data has the link.
    NeedsAccount,
    /// A person must first agree to the call. The error's data has the link.
    NeedsApproval,
    RateLimited,
    /// Something that the call needs is known to be down.
    Unavailable,
    TimedOut,
    Failed,
}

/// Who is at fault.
pub enum Side {
    Client,
    Gateway,
    /// Another replica, to which the request was forwarded.
    Replica,
    Upstream(Arc<Handle>),
}

impl CallError {
    /// A refusal of what the client sent. Nothing has run.
    pub fn new(kind: ErrorKind, rpc: RpcError) -> Self {
        Self { kind, side: Side::Client, may_have_run: false, rpc, reason: None, retry_after: None }
    }

    pub fn caused_by(self, side: Side, may_have_run: bool) -> Self {
        Self { side, may_have_run, ..self }
    }

    pub fn because(self, reason: impl Into<Box<str>>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    pub fn busy(cause: &str) -> Self {
        let rpc = RpcError::new(code::BUSY, format!("{cause}. The request did not run. Try again."));
        Self { retry_after: Some(1), ..Self::new(ErrorKind::Busy, rpc).caused_by(Side::Gateway, false) }
    }

    /// An error of the gateway's own, as advice to the model that made the call.
    pub fn advice(rpc: RpcError) -> Self {
        match rpc.code {
            code::BUSY => Self::new(ErrorKind::Unavailable, rpc).caused_by(Side::Gateway, false),
            _ => Self::new(ErrorKind::BadArguments, rpc),
        }
    }

    /// The arguments could mean one thing to a reader and another to the upstream.
    pub fn ambiguous(fault: String) -> Self {
        let advice = format!("These arguments cannot be checked: {fault}. The call did not run.");
        Self::new(ErrorKind::BadArguments, RpcError::invalid_params(advice))
            .because("The arguments cannot be checked")
    }

    /// A refusal by the gateway's rules, with advice for the model.
    pub fn forbidden(advice: impl Into<String>) -> Self {
        Self::new(ErrorKind::Forbidden, RpcError::invalid_params(advice))
    }

    /// The upstream gave no usable reply.
    pub fn upstream(handle: &Arc<Handle>, error: &upstream::Error) -> Self {
        let (kind, code) = match error.kind {
            upstream::ErrorKind::Denied => (ErrorKind::Forbidden, code::FORBIDDEN),
            upstream::ErrorKind::TimedOut => (ErrorKind::TimedOut, code::INTERNAL),
            upstream::ErrorKind::Tripped(_) | upstream::ErrorKind::Paused(_) => {
                (ErrorKind::Unavailable, code::INTERNAL)
            }
            _ => (ErrorKind::Failed, code::INTERNAL),
        };
        Self {
            kind,
            side: Side::Upstream(handle.clone()),
            may_have_run: error.may_have_run(),
            rpc: RpcError::new(code, error.advice(handle.upstream_name())),
            reason: (kind == ErrorKind::Forbidden).then(|| format!("The upstream {error}").into()),
            retry_after: if let upstream::ErrorKind::Tripped(seconds) | upstream::ErrorKind::Paused(seconds) =
                error.kind
            {
                Some(seconds)
            } else {
                None
            },
        }
    }

    pub fn relayed(handle: &Arc<Handle>, rpc: RpcError) -> Self {
        Self::new(ErrorKind::Relayed, rpc).caused_by(Side::Upstream(handle.clone()), true)
    }

    /// The error as a JSON-RPC response.
    pub fn reply(self, status: StatusCode, id: &[u8]) -> Reply {
        let (outcome, reply) = (self.outcome(), Reply::error(status, id, &self.rpc));
        let (reason, retry_after) = (self.reason.or(reply.reason), self.retry_after.or(reply.retry_after));
        Reply { outcome, reason, retry_after, ..reply }
    }

    pub fn is_for_model(&self) -> bool {
        use ErrorKind::*;
        matches!(
            self.kind,
            BadArguments
                | Forbidden
                | NeedsAccount
                | NeedsApproval
                | RateLimited
                | Unavailable
                | TimedOut
                | Failed
        )
    }

    pub fn outcome(&self) -> Outcome {
        use ErrorKind::*;
        match self.kind {
            Invalid | UnknownTool | Unauthorized | Busy | BadArguments | Forbidden | NeedsAccount => {
                Outcome::Refused
            }
            Unavailable if matches!(self.side, Side::Gateway) => Outcome::Refused,
            NeedsApproval => Outcome::InputRequired,
            RateLimited => Outcome::RateLimited,
            Banned if !self.may_have_run => Outcome::Refused,
            Cancelled | Banned => Outcome::Cancelled,
            Aborted | Relayed | Unavailable | TimedOut | Failed => Outcome::Failed,
        }
    }
}

impl From<RpcError> for CallError {
    fn from(rpc: RpcError) -> Self {
        Self::new(ErrorKind::Invalid, rpc)
    }
}

impl From<AuthFailure> for CallError {
    fn from(why: AuthFailure) -> Self {
        if why.is_final() {
            Self::new(ErrorKind::Banned, RpcError::new(code::FORBIDDEN, why.advice()))
        } else {
            Self::new(ErrorKind::Unauthorized, RpcError::new(code::UNAUTHORIZED, why.advice()))
        }
    }
}

impl Side {
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Gateway => "gateway",
            Self::Replica => "replica",
            Self::Upstream(_) => "upstream",
        }
    }
}
