//! Answers a call of `UPSTREAM__connect`, or of a tool that only the caller's own account could list.

use std::sync::Arc;

use serde_json::json;
use tokio::time::timeout;

use crate::catalog::connect_name;
use crate::gateway::request::{CallError, CallService, Callee, Out, Output, Request};
use crate::gateway::resolve;
use crate::gateway::state::Handle;
use crate::upstream::Error;

pub(super) async fn call(
    calls: impl CallService,
    request: &Arc<Request>,
    handle: &Arc<Handle>,
    out: &Out,
) -> Result<Output, CallError> {
    let (core, upstream, name) = (request.core, handle.upstream(), handle.upstream_name());
    if !upstream.takes_account_of(request.principal()) {
        let error = match request.caller.is_operator() {
            true => upstream.why_unlisted(),
            false => Error::denied(
                "takes each caller's own account, so it serves only callers who sign in to the gateway",
            ),
        };
        return Err(request.upstream_error(handle, &error));
    }
    // The account may have been connected a moment ago, through another replica.
    let (shared, limit) = (core.snapshot(), upstream.config().timeout);
    let outcome = match core.people.is_connected(&request.caller.id, name) {
        Some(true) => Ok(Ok(true)),
        _ => timeout(limit, core.people.read_again(&shared, request.reader(), name)).await,
    };
    drop(shared);
    match outcome.unwrap_or_else(|_| Err(Error::timed_out(limit).before_sending())) {
        Ok(true) => {}
        Ok(false) => return Err(request.needs_account(name, "needs a login")),
        Err(error) => return Err(request.upstream_error(handle, &error)),
    }

    let scope = resolve::scope(request).await?;
    let catalog = &scope.directory().catalog;
    let Some(server) = catalog.server(name).filter(|server| !catalog.servers[*server].has_stand_in()) else {
        return Err(CallError::upstream(handle, &upstream.why_unlisted()));
    };
    if *handle.subject != connect_name(upstream) {
        drop(scope);
        return calls.enter(request, out, Callee::Named(request.name().unwrap_or_default())).await;
    }
    let tools = if scope.view.search { &scope.view.reach } else { &scope.view.tools };
    let count = catalog.tools_of(server).filter(|tool| tools.contains(*tool)).count();
    let text = format!(
        "The user's {name} account is connected. Tools of {name} in your view: {count}. If you do not see them, list \
         the tools again, or ask the user to reconnect this client."
    );
    Ok(Output::content(&json!([{ "type": "text", "text": text }])))
}
