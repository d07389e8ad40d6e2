//! What the dashboard is told of a request.

use std::time::Duration;

use super::ending::Ending;
use crate::gateway::request::{Notes, Request};
use crate::telemetry::Call;
use crate::wire::Method;

pub(super) fn ended(request: &Request, notes: Notes, ending: &Ending, took: Duration) {
    let (method, outcome) = (request.method, ending.outcome);
    if matches!(method, Method::CallTool | Method::GetPrompt | Method::ReadResource) {
        let (started, caller) = (ending.started, request.caller.id.clone());
        request.core.metrics.recent.add(Call { started, took, method, outcome, caller, tool: notes.tool });
    }
}
