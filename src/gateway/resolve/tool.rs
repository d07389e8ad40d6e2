//! Finds the handle of a tool in its caller's view.

use std::sync::Arc;

use super::missing::Missing;
use super::unconnected;
use crate::access::Caller;
use crate::catalog::Name;
use crate::gateway::request::{CallError, ErrorKind, Request, Target};
use crate::gateway::state::{Scope, Snapshot, ToolGuards};
use crate::view::{Declaration, Lookup};
use crate::wire::Method;

/// The tool that a client calls by a name in its list.
pub fn listed_tool(request: &Request, scope: &Scope, name: &str) -> Result<Target, CallError> {
    let Some(target) = tool(request, scope, name, Lookup::Listed) else {
        return Err(Missing::new(request, scope, name, Lookup::Listed).refuse(
            request,
            scope,
            ErrorKind::UnknownTool,
        ));
    };
    if let Some(Err(error)) =
        target.handle.tool.as_ref().map(|tool| request.adapter.check_call(request, tool))
    {
        request.notes.lock().tool.clone_from(&target.handle.counters);
        return Err(error.into());
    }
    Ok(target)
}

pub fn tool(request: &Request, scope: &Scope, name: &str, lookup: Lookup) -> Option<Target> {
    let (directory, view) = (scope.directory(), &scope.view);
    let tool = match lookup {
        Lookup::Listed => view.find_callable(directory, name, || request.adapter.may_show_pages()),
        Lookup::BuiltIn => view.find_tool(directory, &view.reach, name),
    };
    let Some(tool) = tool else { return unconnected::stand_in(request, scope, name) };
    let mut target = Target::new(scope.snapshot.handles[tool].clone());
    target.conditions = directory.conditions(&request.caller.grant, tool).map(Arc::new);
    target.guards = scope.snapshot.guards_of(tool, &request.caller);
    Some(target)
}

/// Whether the rules of `snapshot` allow a call that was resolved under earlier ones, with no hook or approval that it
/// has not met. `snapshot` and `caller` are as they are now.
pub fn is_still_granted(request: &Request, target: &Target, snapshot: &Snapshot, caller: &Caller) -> bool {
    let (directory, grant) = (&snapshot.directory, &caller.grant);
    let handle = &target.handle;
    let catalog = &directory.catalog;
    let server = catalog.server(handle.upstream_name());
    let (Some(server), Ok(view)) = (server, directory.view(grant, &Declaration::default())) else {
        return false;
    };
    let is_subject = |name: &Name| name.server == server && name.own == handle.subject;
    let takes_call = |tool| {
        let has_met = |now: Arc<ToolGuards>| {
            target
                .guards
                .as_ref()
                .is_some_and(|met| met.covers(&request.caller.grant.roles, &now, &grant.roles))
        };
        directory.conditions(grant, tool).is_none_or(|rules| rules.check(target.arguments(request)).is_ok())
            && snapshot.guards_of(tool, caller).is_none_or(has_met)
    };
    match handle.method {
        Method::CallTool => {
            view.reach.ones().find(|tool| is_subject(&catalog.tools[*tool].name)).is_some_and(takes_call)
        }
        Method::GetPrompt => view.prompts.ones().any(|prompt| is_subject(&catalog.prompts[prompt].name)),
        Method::ReadResource => directory.may_read(grant, server, &handle.subject),
        // No limit makes the others wait.
        _ => true,
    }
}
