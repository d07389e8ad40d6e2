//! Names that are in no list, but that belong to an upstream at which the caller has an account or could have one.

use crate::access::ItemKind;
use crate::catalog::{Server, connect_name};
use crate::gateway::request::{Request, Target};
use crate::gateway::state::{Handle, Scope};
use crate::view::Prospect;

/// A client keeps `UPSTREAM__connect` in its list after the account is connected, and a skill may name a tool that only
/// the caller's own account would list.
pub(super) fn stand_in(request: &Request, scope: &Scope, name: &str) -> Option<Target> {
    let (directory, config, grant) =
        (scope.directory(), &scope.snapshot.policy.config, &request.caller.grant);
    let owns_it = |server: &Server| {
        let upstream = &server.upstream;
        let is_unconnected =
            || request.core.people.is_connected(&request.caller.id, upstream.name()) == Some(false);
        let own = name.strip_prefix(&upstream.config().prefix).and_then(|rest| rest.strip_prefix("__"));
        let may_be_listed = own.is_some_and(|own| {
            (server.has_stand_in() || is_unconnected())
                && directory.would_allow(grant, ItemKind::Tool, upstream.name(), name, own)
        });
        let prospect = Prospect { config, upstream: upstream.name() };
        (may_be_listed || (upstream.takes_account_of(request.principal()) && name == connect_name(upstream)))
            && prospect.may_have_tools(grant)
            && prospect.is_in_view(grant, &request.declared)
    };
    let servers = &directory.catalog.servers;
    let server = servers.iter().position(|server| server.upstream.takes_accounts() && owns_it(server))?;
    // A tool that is listed and outside the view has advice of its own. One that the roles hide was not matched above.
    let is_known =
        directory.catalog.tool(name).is_some_and(|tool| directory.decide_tool(grant, tool).is_allowed());
    (!is_known).then(|| Target::new(Handle::stand_in(directory, server, name.into())))
}
