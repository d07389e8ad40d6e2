//! Names that are in no list, but that belong to an upstream at which the caller has an account or could have one.

use crate::catalog::{connect_name, has_prefix};
use crate::gateway::request::{Request, Target};
use crate::gateway::state::{Handle, Scope};
use crate::view::Lookup;

/// A client keeps `UPSTREAM__connect` in its list after the account is connected, and a skill may name a tool before it is.
pub(super) fn stand_in(request: &Request, scope: &Scope, name: &str, lookup: Lookup) -> Option<Target> {
    let (directory, view) = (scope.directory(), &scope.view);
    let visible = if lookup == Lookup::Listed { &view.tools } else { &view.reach };
    let (server, _) = directory.catalog.servers.iter().enumerate().find(|(at, server)| {
        let upstream = &server.upstream;
        let may_be_listed = || server.has_stand_in() && has_prefix(name, &upstream.config().prefix);
        let is_kept = || upstream.takes_account_of(request.principal()) && name == connect_name(upstream);
        (may_be_listed() || is_kept()) && directory.catalog.tools_of(*at).any(|tool| visible.contains(tool))
    })?;
    Some(Target::new(Handle::stand_in(directory, server, name.into())))
}
