//! Finds a tool's new definition after its upstream has refused the headers that the old one called for.

use std::sync::Arc;
use std::time::Duration;

use crate::catalog::Tool;
use crate::gateway::request::{Request, Target};
use crate::gateway::state::{Handle, Snapshot};
use crate::upstream::Session;
use crate::wire::{RpcError, code};

/// How long the upstream and the catalog get to come up with the new list.
const WAIT: Duration = Duration::from_secs(15);

/// Whether a call was refused for its headers, and so did not run. Only a modern server over HTTP means that by the code.
pub(super) fn has_wrong_headers(error: &RpcError, handle: &Handle, session: &dyn Session) -> bool {
    error.code == code::HEADER_MISMATCH
        && handle.tool.is_some()
        && session.profile().revision.is_modern()
        && !handle.upstream().is_child()
}

/// Lists the upstream again. The tool comes from the new catalog, so pins and roles have had their say on it.
pub(super) async fn relist(
    request: &Request,
    target: &Target,
    refusal: RpcError,
) -> Result<Arc<Tool>, RpcError> {
    let (core, handle) = (request.core, &target.handle);
    let relisted = async {
        if handle.upstream().takes_account_of(request.principal()) {
            return core
                .people
                .read_again(&core.snapshot(), request.reader(), handle.upstream_name())
                .await
                .ok()
                .map(drop);
        }
        let source = core.snapshot().policy.source(handle.upstream_name())?.clone();
        let (mut swapped, made) = (core.swapped.subscribe(), source.relist().await?.made);
        let has_it = |snapshot: &Snapshot| {
            let catalog = &snapshot.directory.catalog;
            let listing =
                catalog.server(handle.upstream_name()).and_then(|at| catalog.servers[at].listing.as_ref());
            !snapshot.is_outdated && listing.is_none_or(|listing| listing.made >= made)
        };
        while !has_it(&core.snapshot()) {
            swapped.changed().await.ok()?;
        }
        Some(())
    };
    tokio::time::timeout(WAIT, relisted).await.ok().flatten().ok_or(refusal)?;
    still_allowed(request, target).await.ok_or_else(|| {
        RpcError::invalid_params(format!(
            "Upstream \"{}\" has changed this tool, and this call of it is no longer offered. The call did not run. \
             List the tools again, or ask the gateway's operator.",
            handle.upstream_name()
        ))
    })
}

async fn still_allowed(request: &Request, target: &Target) -> Option<Arc<Tool>> {
    let (caller, snapshot) = request.core.reauthorize_own(&request.caller).await.ok()?;
    let (directory, handle) = (&snapshot.directory, &target.handle);
    let server = directory.catalog.server(handle.upstream_name())?;
    let view = directory.view(&caller.grant, &request.declared).ok()?;
    let is_it = |tool: &Tool| tool.name.server == server && tool.name.own == handle.subject;
    let tool =
        view.reach.ones().chain(view.tools.ones()).find(|tool| is_it(&directory.catalog.tools[*tool]))?;
    let rules = directory.conditions(&caller.grant, tool);
    rules
        .is_none_or(|rules| rules.check(target.arguments(request)).is_ok())
        .then(|| directory.catalog.tools[tool].clone())
}
