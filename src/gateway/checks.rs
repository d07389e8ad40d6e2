//! What stands between a request and its upstream: the rules for its arguments, the limits, and its caller's rights
//! after any wait.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use http::StatusCode;
use serde_json::json;

use super::request::Request;
use super::route::Call;
use super::{Gateway, Policy, Reply};
use crate::access::{
    CallInfo, CallLimits, Caller, Cap, Grant, LimitKind, Limits, Permits, Refusal, Rule, SharedLimits, Thing,
    ThingKind, Waiter,
};
use crate::catalog::Name;
use crate::telemetry::Outcome;
use crate::view::{Declaration, Directory};
use crate::wire::{Method, RpcError, code};

const CATALOG_WAIT: Duration = Duration::from_secs(60);

/// The refusal, if the caller's roles do not take these arguments. Nothing may change them after this.
pub(super) fn arguments(request: &Request, call: &Call) -> Option<Reply> {
    let fault = call.conditions.as_ref()?.check(call.arguments(request)).err()?;
    let advice = format!(
        "These arguments are not allowed: {fault}. The call did not run. Change them, or ask the gateway's operator."
    );
    Some(
        request
            .tool_error_as(StatusCode::FORBIDDEN, Outcome::Refused, &advice)
            .because("The arguments are not allowed"),
    )
}

/// Takes all that the limits ask of a call, or nothing. A later round that is `paid` for needs only its places.
pub(super) async fn charge(request: &Request, call: &Call, paid: bool) -> Result<Permits, Box<Reply>> {
    let gateway = request.gateway;
    let snapshot = gateway.current();
    if snapshot.policy.limits.is_empty() {
        return Ok(Permits::default());
    }
    let mut draws = draws(&snapshot.policy.limits, &snapshot.directory, request, call);
    if paid {
        draws.budgets.clear();
    }
    let refuse = |refusal| Box::new(refuse(request, &refusal));
    let mut judged = snapshot.policy.generation;
    let arrived = gateway.shared_limits.as_ref().map(|shared| (shared, Instant::now()));
    // Places come first, because they can be given back.
    let mut permits = match gateway.concurrency.try_acquire(&draws.caps) {
        Some(permits) => permits,
        None => {
            let permits = Box::pin(queue(gateway, &draws)).await.map_err(refuse)?;
            Box::pin(judge_again(request, call, &mut judged)).await?;
            permits
        }
    };
    match arrived.filter(|_| !(draws.budgets.is_empty() && draws.caps.is_empty())) {
        Some(shared) => Box::pin(share(request, call, judged, shared, &draws, &mut permits)).await?,
        None => gateway.ledger.take(&draws.budgets, SystemTime::now()).map_err(refuse)?,
    }
    Ok(permits)
}

/// Waits until the gateway is ready.
pub(super) async fn await_start(request: &Request) -> Result<(), Box<Reply>> {
    wait(request, request.gateway.ready()).await
}

/// New rights were written for the new groups and upstreams, and with the old ones could grant more than either config
/// does. So a caller whose rights a reload has changed waits for the catalog, while the others go on.
pub(super) async fn await_catalog(request: &Request) -> Result<(), Box<Reply>> {
    let snapshot = request.gateway.snapshot();
    let (before, now) = (snapshot.built_for.clone(), snapshot.policy.clone());
    drop(snapshot);
    let was = before.identities.renew(&request.caller).await;
    if was.is_ok_and(|was| has_same_rights((&was, &before), (&request.caller, &now))) {
        return Ok(());
    }
    let rebuilt = wait(request, request.gateway.rebuilt(now.generation));
    let slow = |_| try_again(request, "The gateway is still applying its new config");
    tokio::time::timeout(CATALOG_WAIT, rebuilt).await.map_err(slow)?
}

/// The caller's rights were read before the wait, and must still be the same after it.
async fn wait(request: &Request, until: impl Future<Output = ()>) -> Result<(), Box<Reply>> {
    let before = request.gateway.current().policy.clone();
    until.await;
    let now = request.gateway.current().policy.clone();
    if now.generation == before.generation
        || has_same_rights((&request.caller, &before), (&*renew(request, &now).await?, &now))
    {
        return Ok(());
    }
    Err(try_again(request, "Your rights changed while this request waited"))
}

fn has_same_rights((was, before): (&Caller, &Policy), (is, now): (&Caller, &Policy)) -> bool {
    let is_unchanged = |role: &String| before.config.roles.get(role) == now.config.roles.get(role);
    is.grant.is_like(&was.grant) && is.grant.roles.iter().all(is_unchanged)
}

fn try_again(request: &Request, cause: &str) -> Box<Reply> {
    let error = RpcError::new(code::BUSY, format!("{cause}. The request did not run. Try again."));
    Reply { status: StatusCode::SERVICE_UNAVAILABLE, retry_after: Some(1), ..request.error(&error) }.into()
}

async fn renew(request: &Request, policy: &Policy) -> Result<Arc<Caller>, Box<Reply>> {
    policy.identities.renew(&request.caller).await.map_err(|why| {
        let error = RpcError::new(code::UNAUTHORIZED, why.advice());
        Reply { status: StatusCode::UNAUTHORIZED, ..request.error(&error) }.into()
    })
}

/// A key or a right may be taken away while a call waits. `judged` is the generation of the config that last allowed it.
async fn judge_again(request: &Request, call: &Call, judged: &mut u64) -> Result<(), Box<Reply>> {
    if request.gateway.current().policy.generation == *judged {
        return Ok(());
    }
    let snapshot = request.gateway.snapshot();
    *judged = snapshot.policy.generation;
    let caller = renew(request, &snapshot.policy).await?;
    if is_granted(&snapshot.directory, &caller.grant, request, call) {
        return Ok(());
    }
    let advice =
        "The gateway's rules changed while this call waited, and no longer allow it. It did not run.";
    let reply = match request.message.method() {
        Method::CallTool => request.tool_error_as(StatusCode::FORBIDDEN, Outcome::Refused, advice),
        _ => request.error(&RpcError::invalid_params(advice)),
    };
    Err(Box::new(reply.because("It is no longer allowed")))
}

fn is_granted(directory: &Directory, grant: &Arc<Grant>, request: &Request, call: &Call) -> bool {
    let catalog = &directory.catalog;
    let server = catalog.server(call.upstream_name());
    let (Some(server), Ok(view)) = (server, directory.view(grant, &Declaration::default())) else {
        return false;
    };
    let is_subject = |name: &Name| name.server == server && name.own == call.subject;
    match call.method {
        Method::CallTool => {
            view.reach.ones().find(|tool| is_subject(&catalog.tools[*tool].name)).is_some_and(|tool| {
                directory
                    .conditions(grant, tool)
                    .is_none_or(|rules| rules.check(call.arguments(request)).is_ok())
            })
        }
        Method::GetPrompt => view.prompts.ones().any(|prompt| is_subject(&catalog.prompts[prompt].name)),
        Method::ReadResource => directory.may_read(grant, server, &call.subject),
        // No limit makes the others wait.
        _ => true,
    }
}

/// Charges what all replicas share. Nothing tells of a place that another gives up, so it asks again while it may wait.
async fn share(
    request: &Request,
    call: &Call,
    mut judged: u64,
    (shared, started): (&Arc<SharedLimits>, Instant),
    draws: &CallLimits<'_>,
    permits: &mut Permits,
) -> Result<(), Box<Reply>> {
    let (gateway, name, mut pause) = (request.gateway, fastrand::u64(..), Duration::from_millis(5));
    let may_wait = |refusal: &Refusal| {
        let patient =
            |cap: &Cap<'_>| cap.limit == refusal.limit && cap.queue > 0 && started.elapsed() < cap.patience;
        refusal.kind == LimitKind::InFlight && draws.caps.iter().any(patient)
    };
    let taken = loop {
        let waited = draws.caps.iter().any(|cap| cap.queue > 0).then(|| started.elapsed());
        match shared.take(&gateway.ledger, draws, Waiter { call: name, waited }).await {
            Ok(Err(refusal)) if may_wait(&refusal) => tokio::time::sleep(pause).await,
            Ok(taken) => break taken.map(|lease| permits.shared = lease),
            Err(down) => {
                gateway.metrics.cluster.local_limits.inc();
                break shared.take_alone(&gateway.ledger, &draws.budgets, &down);
            }
        }
        judge_again(request, call, &mut judged).await?;
        pause = (pause * 2).min(Duration::from_millis(40));
    };
    taken.map_err(|refusal| refuse(request, &refusal))?;
    judge_again(request, call, &mut judged).await
}

fn draws<'a>(limits: &'a Limits, directory: &Directory, request: &Request, call: &Call) -> CallLimits<'a> {
    let (kind, tool) = match call.method {
        Method::CallTool => (ThingKind::tool_of(call.server.upstream.config()), &*call.subject),
        Method::GetPrompt => (ThingKind::Prompt, &*call.subject),
        Method::ReadResource => (ThingKind::Resource, ""),
        _ => return CallLimits::default(),
    };
    let upstream = call.upstream_name();
    let is_caught_by = &|rule: &Rule| call.tool.is_some() && directory.catches_tool(rule, upstream, tool);
    let thing = Thing { is_caught_by, ..Thing::unnamed(kind, Some(upstream)) };
    limits.for_call(&CallInfo { caller: &request.caller, target: &thing, tool, groups: &call.groups })
}

async fn queue(gateway: &Gateway, draws: &CallLimits<'_>) -> Result<Permits, Refusal> {
    // A call that a budget will refuse must not take another's place in line.
    gateway.ledger.peek(&draws.budgets, SystemTime::now())?;
    gateway.concurrency.acquire(&draws.caps).await
}

fn refuse(request: &Request, refusal: &Refusal) -> Reply {
    request.gateway.metrics.rate_limited.with_label_values(&[&refusal.limit]).inc();
    let reply = match request.message.method() {
        Method::CallTool => request.tool_error(Outcome::RateLimited, &refusal.advice()),
        _ => {
            let error = RpcError::new(code::RATE_LIMITED, refusal.advice())
                .with_data(json!({ "retryAfterSeconds": refusal.seconds() }));
            Reply {
                status: StatusCode::TOO_MANY_REQUESTS,
                outcome: Outcome::RateLimited,
                ..request.error(&error)
            }
        }
    };
    Reply { retry_after: Some(refusal.seconds()), ..reply }.because(refusal.cause())
}
