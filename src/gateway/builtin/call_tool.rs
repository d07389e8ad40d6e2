//! `call_tool` and `call_read_tool`: run a tool that is not in the caller's list.

use std::sync::Arc;

use super::arguments::{check_strays, required};
use crate::gateway::request::{
    CallError, CallService, Callee, ErrorKind, Given, Out, Output, Request, Target,
};
use crate::gateway::resolve::{self, Missing};
use crate::gateway::state::Scope;
use crate::view::Lookup;
use crate::wire::RpcError;

pub async fn call(
    calls: impl CallService,
    request: &Arc<Request>,
    scope: Scope,
    out: &Out,
    read_only: bool,
) -> Result<Output, CallError> {
    let target = find(request, scope, read_only)?;
    calls.enter(request, out, Callee::Resolved(target)).await
}

fn find(request: &Request, scope: Scope, read_only: bool) -> Result<Target, CallError> {
    let refuse = |why: String| Err(CallError::advice(RpcError::invalid_params(why)));
    let arguments = request.arguments();
    let name = required(arguments, "name").map_err(CallError::advice)?;
    if scope.view.built_in(scope.directory()).any(|tool| tool.name() == name) {
        return refuse(format!("{name} is in your list of tools. Call it directly."));
    }
    let Some(target) = resolve::tool(request, &scope, &name, Lookup::BuiltIn) else {
        return Err(Missing::new(request, &scope, &name, Lookup::BuiltIn).refuse(
            request,
            &scope,
            ErrorKind::BadArguments,
        ));
    };
    check_strays(arguments, &["arguments"], "name").map_err(CallError::advice)?;
    let inner = arguments.get("arguments");
    if inner.is_set() && !inner.is_object() {
        return refuse("`arguments` must be a JSON object, not a string or a list.".to_owned());
    }
    if read_only && !target.handle.tool.as_ref().is_some_and(|tool| tool.offer.read_only) {
        request.notes.lock().tool.clone_from(&target.handle.counters);
        return refuse(format!("{name} is not read-only, so it did not run. Use call_tool."));
    }
    Ok(Target { given: Given::Nested, ..target })
}
