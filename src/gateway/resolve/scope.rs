//! Gets a request's view, after whatever must be waited for first.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::Guard;
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::access::Caller;
use crate::catalog::{Stage, Status};
use crate::gateway::request::{CallError, Request};
use crate::gateway::state::{Need, Policy, Scope, Snapshot};
use crate::wire::Method;

const CATALOG_WAIT: Duration = Duration::from_secs(60);
/// Clients give a handshake as little as 10 s, and drop every server behind the gateway if it takes longer.
const HANDSHAKE_WAIT: Duration = Duration::from_secs(5);
const HANDSHAKE_POLL: Duration = Duration::from_millis(100);

/// Held while a request's inline skills are resolved, so that such work takes one thread at most.
static RESOLVING: Mutex<()> = Mutex::const_new(());

pub async fn scope(request: &Arc<Request>) -> Result<Scope, CallError> {
    await_ready(request).await?;
    if request.declared.inline_skills.is_empty()
        && let Some(snapshot) = request.core.prepared_for(&request.caller, true)
        && !snapshot.is_outdated
    {
        return Ok(Scope::new(snapshot, &request.caller, &request.declared)?);
    }
    Box::pin(prepare(request)).await
}

async fn prepare(request: &Arc<Request>) -> Result<Scope, CallError> {
    let (core, name) = (request.core, named(request));
    let prepared = wait(request, async {
        let snapshot = core.prepare_for(request.reader(), &request.declared, name.as_deref()).await;
        resolve_inline_skills(request.clone(), snapshot).await
    });
    let mut snapshot = prepared.await?;
    if snapshot.is_outdated {
        drop(snapshot);
        await_catalog(request).await?;
        snapshot =
            wait(request, core.prepare_for(request.reader(), &request.declared, name.as_deref())).await?;
    }
    Ok(Scope::new(Guard::from_inner(snapshot), &request.caller, &request.declared)?)
}

/// The tool or prompt that the request is for.
fn named(request: &Request) -> Option<Cow<'_, str>> {
    request.name().filter(|_| matches!(request.method, Method::CallTool | Method::GetPrompt))
}

pub async fn await_ready(request: &Request) -> Result<(), CallError> {
    if request.core.is_ready() { Ok(()) } else { Box::pin(await_upstreams(request)).await }
}

async fn await_upstreams(request: &Request) -> Result<(), CallError> {
    let name = named(request);
    let need = Need { caller: &request.caller, declared: &request.declared, name: name.as_deref() };
    let ready = async {
        tokio::select! { () = request.core.ready_for(need) => {}, () = handshake_due(request) => {} }
    };
    wait(request, ready).await
}

/// Returns when a handshake should go on without the upstreams that are still starting, and never for another request.
async fn handshake_due(request: &Request) {
    let is_handshake = matches!(request.method, Method::Initialize | Method::Discover | Method::SetLevel);
    if !is_handshake || !request.declared.inline_skills.is_empty() {
        return std::future::pending().await;
    }
    // An upstream that is not running yet learns the level with its first call.
    if request.method != Method::SetLevel {
        sleep(HANDSHAKE_WAIT).await;
    }
    let is_starting = |status: Status| status.stage == Stage::Following && !status.is_settled();
    // The catalog may lack listings that have come, and a declared group may exist only once its upstream has answered.
    while !request.scope().is_ok_and(|scope| scope.snapshot.awaited.iter().all(|it| is_starting(it.status())))
    {
        sleep(HANDSHAKE_POLL).await;
    }
}

/// Builds a view that has inline skills, which may be long, apart from the threads that serve calls.
async fn resolve_inline_skills(request: Arc<Request>, snapshot: Arc<Snapshot>) -> Arc<Snapshot> {
    let (directory, declared) = (snapshot.directory.clone(), &request.declared);
    if declared.inline_skills.is_empty() || directory.has_view(&request.caller.grant, declared) {
        return snapshot;
    }
    // The work keeps its turn even if its request is cancelled.
    let turn = RESOLVING.lock().await;
    let resolve = move || {
        let _turn = turn;
        drop(directory.view(&request.caller.grant, &request.declared));
    };
    drop(tokio::task::spawn_blocking(resolve).await);
    snapshot
}

/// New rights were written for the new groups and upstreams, and with the old ones could grant more than either config
/// does. So a caller whose rights a reload has changed waits for the catalog, while the others go on.
async fn await_catalog(request: &Request) -> Result<(), CallError> {
    let snapshot = request.core.snapshot();
    let (before, now) = (snapshot.built_for.clone(), snapshot.policy.clone());
    drop(snapshot);
    let was = before.identities.renew(&request.caller).await;
    if was.is_ok_and(|was| has_same_rights((&was, &before), (&request.caller, &now))) {
        return Ok(());
    }
    let rebuilt = wait(request, request.core.rebuilt(now.generation));
    let slow = |_| CallError::busy("The gateway is still applying its new config");
    tokio::time::timeout(CATALOG_WAIT, rebuilt).await.map_err(slow)?
}

/// The caller's rights were read before the wait, and must still be the same after it.
async fn wait<T>(request: &Request, until: impl Future<Output = T>) -> Result<T, CallError> {
    let before = request.core.current().policy.clone();
    let awaited = until.await;
    if request.core.generation() == before.generation {
        return Ok(awaited);
    }
    let (caller, now) = request.core.reauthorize(&request.caller).await?;
    match has_same_rights((&request.caller, &before), (&caller, &now.policy)) {
        true => Ok(awaited),
        false => Err(CallError::busy("Your rights changed while this request waited")),
    }
}

fn has_same_rights((was, before): (&Caller, &Policy), (is, now): (&Caller, &Policy)) -> bool {
    let is_unchanged = |role: &String| before.config.roles.get(role) == now.config.roles.get(role);
    is.grant.is_like(&was.grant) && is.grant.roles.iter().all(is_unchanged)
}
