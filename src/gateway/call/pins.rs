//! Holds a call of a pinned tool until its listing has been compared with what the upstream offers now.
//!
//! Otherwise a server that was upgraded while it or the gateway was stopped, or one that a reload put in its place, would
//! get a call of a tool that nobody approved.

use tokio::time::timeout;

use crate::gateway::request::{CallError, Request, Side, Target};
use crate::gateway::resolve;
use crate::gateway::state::Snapshot;
use crate::upstream;

pub(super) async fn verify(request: &Request, target: &Target) -> Result<(), CallError> {
    let (handle, name) = (&target.handle, target.handle.upstream_name());
    let late = || upstream::Error::unavailable("has not listed its tools, which are pinned, in time");
    let checked = timeout(handle.upstream().config().timeout, until_checked(request, name)).await;
    checked.unwrap_or_else(|_| Err(late())).map_err(|error| {
        // The caller's own account can confirm what the gateway, which has none, cannot.
        match error.is_about_credentials() && handle.upstream().takes_account_of(request.principal()) {
            true => request.needs_account(name, "needs a login"),
            false => request.upstream_error(handle, &error),
        }
    })?;

    let (caller, snapshot) = request.core.reauthorize_own(&request.caller).await?;
    if resolve::is_still_granted(request, target, &snapshot, &caller) {
        return Ok(());
    }
    let message = format!(
        "Upstream \"{name}\" has changed this tool, and it is no longer offered. The call did not run. \
         List the tools again, or ask the gateway's operator."
    );
    Err(CallError::forbidden(message)
        .caused_by(Side::Upstream(handle.clone()), false)
        .because("The tool differs from its pin"))
}

/// Returns once the catalog has been built from a listing that is vouched for.
async fn until_checked(request: &Request, upstream: &str) -> Result<(), upstream::Error> {
    let (core, mut swapped) = (request.core, request.core.swapped.subscribe());
    // One check is enough, even if the child has stopped again by the time that the catalog is built.
    let mut checked = None;
    let awaits_check = |snapshot: &Snapshot, checked| {
        let catalog = &snapshot.directory.catalog;
        let server = catalog.server(upstream).map(|at| &catalog.servers[at]);
        server.is_some_and(|server| server.awaits_check() && server.pinned != checked)
    };
    while let Some(source) = {
        let snapshot = core.snapshot();
        snapshot.policy.source(upstream).filter(|_| awaits_check(&snapshot, checked)).cloned()
    } {
        source.check().await?;
        checked = (!source.retired.is_cancelled()).then(|| source.status().vouched);
        swapped.changed().await.map_err(|_| upstream::Error::unavailable("is being stopped"))?;
    }
    Ok(())
}
