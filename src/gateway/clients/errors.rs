//! How both eras of MCP encode an error.

use http::StatusCode;
use serde_json::json;

use super::connecting;
use crate::gateway::bridge::translate_error;
use crate::gateway::request::{CallError, ErrorKind, Output, Reply, Request, Side};
use crate::wire::{Method, RpcError, code};

/// `status_of` gives the HTTP status that the era has for a JSON-RPC code.
pub fn encode(request: &Request, mut error: CallError, status_of: fn(i64) -> StatusCode) -> Reply {
    let outcome = error.outcome();
    // A client that takes only JSON is owed some, even for a request that it cancelled.
    if error.kind == ErrorKind::Cancelled && request.streams {
        return Reply::empty(StatusCode::OK, outcome);
    }
    // A protocol error would reach only the model's host. But a call that was to start a task has no result to fail in.
    let starts_task = request.asks_for_task()
        && match &error.side {
            Side::Upstream(handle) => handle.method == Method::CallTool,
            Side::Replica => true,
            // The model must be able to read why a rule holds its call back.
            _ => matches!(error.kind, ErrorKind::Forbidden | ErrorKind::NeedsApproval),
        };
    let is_elicitation = connecting::elicitation(request, &error).is_some();
    if error.is_for_model() && request.method == Method::CallTool && !starts_task && !is_elicitation {
        let content = json!([{ "type": "text", "text": error.rpc.message }]).to_string();
        let reply = request
            .adapter
            .encode(request, Output::own([("content", content.into()), ("isError", "true".into())]));
        return Reply { outcome, reason: error.reason, retry_after: error.retry_after, ..reply };
    }
    if error.kind == ErrorKind::NeedsAccount && !is_elicitation {
        error.rpc = RpcError::new(code::FORBIDDEN, error.rpc.message);
    }
    translate_error(request, &mut error);
    let status = match error.kind {
        ErrorKind::Unauthorized => StatusCode::UNAUTHORIZED,
        ErrorKind::Banned => StatusCode::FORBIDDEN,
        ErrorKind::Busy => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        _ => status_of(error.rpc.code),
    };
    error.retry_after.take_if(|_| status == StatusCode::OK);
    error.reply(status, request.id().raw())
}
