//! What the dashboard is told of a request.

use std::sync::Arc;
use std::time::Duration;

use super::audit;
use super::ending::Ending;
use crate::access::Caller;
use crate::gateway::request::{ErrorKind, Notes, Request};
use crate::telemetry::activity::{Call, Profile, Profiled, Trouble};
use crate::telemetry::{Outcome, ToolCounters};
use crate::wire::Method;

pub(super) fn ended(request: &Request, notes: &mut Notes, ending: &Ending, took: Duration) {
    let (activity, method, caller) = (&request.core.metrics.activity, request.method, &request.caller);
    if !matches!(method, Method::CallTool | Method::GetPrompt | Method::ReadResource) {
        return activity.meet(caller);
    }
    let outcome =
        if ending.error.is_some_and(awaits_person) { Outcome::InputRequired } else { ending.outcome };
    let trouble = Trouble::of(outcome, || ending.started + took, || audit::reason(ending));
    if let Some(limit) = notes.checks.as_ref().and_then(|checks| checks.limit.as_deref()) {
        activity.add_refusal(limit, &caller.id, &trouble);
    }
    let tool = notes.tool.take().or_else(|| hidden_tool(request, outcome));
    let call = Call { started: ending.started, took, method, outcome, caller: caller.id.clone(), tool };
    activity.add(call, caller, trouble);
}

/// The tool of a call that was refused before it led to one, as when roles hide it. The name that is kept is the
/// catalog's, and never the caller's text.
#[cold]
fn hidden_tool(request: &Request, outcome: Outcome) -> Option<Arc<ToolCounters>> {
    if (request.method, outcome) != (Method::CallTool, Outcome::Refused) {
        return None;
    }
    let (name, snapshot) = (request.name()?, request.core.current_for(&request.caller));
    snapshot.handles.get(snapshot.directory.catalog.tool(&name)?)?.counters.clone()
}

/// A client that cannot be asked a question is told of these by an error, though nothing has gone wrong.
fn awaits_person(error: ErrorKind) -> bool {
    matches!(error, ErrorKind::NeedsAccount | ErrorKind::NeedsApproval)
}

impl Profiled for Caller {
    fn id(&self) -> &str {
        &self.id
    }

    fn update(&self, profile: &mut Profile) {
        // A person's clients may hold tokens of different ages.
        if self.claims.is_some() && (self.signed_in, self.expires) < (profile.signed_in, profile.expires) {
            return;
        }
        self.name().clone_into(&mut profile.name);
        profile.roles.clone_from(&self.grant.roles);
        profile.claims.clone_from(&self.claims);
        (profile.signed_in, profile.expires) = (self.signed_in, self.expires);
    }
}
