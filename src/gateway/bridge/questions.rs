//! Which questions of an upstream a client can be asked.

use crate::gateway::request::{Questions, Request};
use crate::gateway::state::Handle;
use crate::wire::json::Val;
use crate::wire::{Method, RpcError};

/// Other clients see no rounds and no tasks extension. The gateway sees those through for them.
pub(super) fn is_modern(request: &Request) -> bool {
    request.adapter.questions() == Questions::InResult
}

/// A modern client can be asked a question only in answer to these methods.
pub(super) fn takes_questions(request: &Request) -> bool {
    !is_modern(request)
        || matches!(request.method, Method::CallTool | Method::GetPrompt | Method::ReadResource)
}

pub(super) fn method_of(request: Val<'_>) -> Method {
    Method::parse(request.get("method").as_bytes().unwrap_or_default())
}

/// Refuses a question that this client cannot answer, or that this upstream may not ask.
pub(super) fn check_question(
    request: &Request,
    handle: &Handle,
    method: Method,
    params: Val<'_>,
) -> Result<(), RpcError> {
    if method == Method::ListRoots && !handle.upstream().config().roots {
        let why = format!(
            "Upstream \"{}\" asked for the client's roots, which needs `roots = true` in its config.",
            handle.upstream_name()
        );
        return Err(RpcError::internal(why));
    }
    request.capabilities().check(method, params)
}
