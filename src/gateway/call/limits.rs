//! Counts a call against the rate limits, quotas and caps on calls in flight, and makes it wait where a limit has a queue.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::json;
use tokio::time::Instant;

use crate::access::{
    BudgetsLeft, CallInfo, CallLimits, Cap, ConcurrencyLimiter, Item, ItemKind, KeyCache, Ledger, LimitKind,
    Permits, Refusal, Rule, SharedLimits, Waiter,
};
use crate::gateway::record;
use crate::gateway::request::{CallError, ErrorKind, Request, Target};
use crate::gateway::resolve::is_still_granted;
use crate::gateway::state::{Core, Handle, Snapshot};
use crate::wire::{Method, RpcError, code};

/// What the limits have counted. It is kept apart from the policy, and so outlasts a change of config.
pub struct Limiter {
    pub core: &'static Core,
    pub ledger: Ledger,
    pub concurrency: ConcurrencyLimiter,
    pub shared: Option<Arc<SharedLimits>>,
    keys: KeyCache,
}

/// A call that may have to wait for its limits.
struct Waiting<'a> {
    request: &'a Request,
    target: &'a Target,
    limits: CallLimits<'a>,
    /// The generation of the config that last allowed the call.
    allowed_by: u64,
}

impl Limiter {
    pub fn new(core: &'static Core) -> Self {
        Self {
            core,
            ledger: Ledger::default(),
            concurrency: ConcurrencyLimiter::default(),
            shared: core.redis.clone().map(SharedLimits::new),
            keys: KeyCache::default(),
        }
    }

    /// What is left of the most spent budgets. It is too slow for the path of a call.
    pub async fn budgets_left(&self, at_most: usize) -> BudgetsLeft {
        let snapshot = self.core.snapshot();
        let policy = &snapshot.policy;
        policy.limits.left(&policy.config, &self.keys, &self.ledger, self.shared.as_deref(), at_most).await
    }

    /// Takes all that the limits ask of a call, or nothing. A later round that `is_prepaid` needs only its slots.
    pub async fn charge(
        &self,
        request: &Request,
        target: &Target,
        is_prepaid: bool,
    ) -> Result<Permits, CallError> {
        let snapshot = self.core.current();
        if snapshot.policy.limits.is_empty() {
            return Ok(Permits::default());
        }
        if let Some(audit) = &self.core.audit {
            Box::pin(record::before_charging(audit)).await?;
        }
        let mut limits = limits_of(&snapshot, request, &target.handle, &self.keys);
        if is_prepaid {
            limits.budgets.clear();
        }
        let mut call = Waiting { request, target, limits, allowed_by: snapshot.policy.generation };
        let arrived = self.shared.as_ref().map(|shared| (shared, Instant::now()));
        // Slots come first, because they can be given back.
        let mut permits = match self.concurrency.try_acquire(&call.limits.caps) {
            Some(permits) => permits,
            None => Box::pin(self.queue(&mut call)).await?,
        };
        match arrived.filter(|_| !(call.limits.budgets.is_empty() && call.limits.caps.is_empty())) {
            Some((shared, arrived)) => Box::pin(self.share(shared, arrived, &mut call, &mut permits)).await?,
            None => self
                .ledger
                .take(&call.limits.budgets, SystemTime::now())
                .map_err(|why| self.refuse(call.request, &why))?,
        }
        Ok(permits)
    }

    async fn queue(&self, call: &mut Waiting<'_>) -> Result<Permits, CallError> {
        // A call that a budget will refuse must not take another's place in line.
        self.ledger
            .peek(&call.limits.budgets, SystemTime::now())
            .map_err(|why| self.refuse(call.request, &why))?;
        let permits = self
            .concurrency
            .acquire(&call.limits.caps)
            .await
            .map_err(|why| self.refuse(call.request, &why))?;
        call.reauthorize().await.map(|()| permits)
    }

    /// Charges what all replicas share. Nothing tells of a slot that another gives up, so it asks again while it may wait.
    async fn share(
        &self,
        shared: &Arc<SharedLimits>,
        arrived: Instant,
        call: &mut Waiting<'_>,
        permits: &mut Permits,
    ) -> Result<(), CallError> {
        let (id, mut pause) = (fastrand::u64(..), Duration::from_millis(5));
        let taken = loop {
            let limits = &call.limits;
            let may_wait = |refusal: &Refusal| {
                let is_patient = |cap: &Cap<'_>| {
                    cap.limit == refusal.limit && cap.queue > 0 && arrived.elapsed() < cap.patience
                };
                refusal.kind == LimitKind::InFlight && limits.caps.iter().any(is_patient)
            };
            let waited = limits.caps.iter().any(|cap| cap.queue > 0).then(|| arrived.elapsed());
            match shared.take(&self.ledger, limits, Waiter { call: id, waited }).await {
                Ok(Err(refusal)) if may_wait(&refusal) => tokio::time::sleep(pause).await,
                Ok(taken) => break taken.map(|lease| permits.shared = lease),
                Err(down) => {
                    self.core.metrics.cluster.local_limits.inc();
                    break shared.take_alone(&self.ledger, &limits.budgets, &down);
                }
            }
            call.reauthorize().await?;
            pause = (pause * 2).min(Duration::from_millis(40));
        };
        taken.map_err(|why| self.refuse(call.request, &why))?;
        call.reauthorize().await
    }

    fn refuse(&self, request: &Request, refusal: &Refusal) -> CallError {
        request.notes.lock().checks().limit = Some(refusal.limit.as_str().into());
        self.core.metrics.rate_limited.with_label_values(&[&refusal.limit]).inc();
        let data = json!({ "retryAfterSeconds": refusal.seconds() });
        let error = CallError::new(
            ErrorKind::RateLimited,
            RpcError::new(code::RATE_LIMITED, refusal.advice()).with_data(data),
        );
        CallError { retry_after: Some(refusal.seconds()), ..error }.because(refusal.cause())
    }
}

impl Waiting<'_> {
    async fn reauthorize(&mut self) -> Result<(), CallError> {
        let core = self.request.core;
        if core.generation() == self.allowed_by {
            return Ok(());
        }
        let (caller, snapshot) = core.reauthorize_own(&self.request.caller).await?;
        self.allowed_by = snapshot.policy.generation;
        if is_still_granted(self.request, self.target, &snapshot, &caller) {
            return Ok(());
        }
        let advice =
            "The gateway's rules changed while this call waited, and no longer allow it. It did not run.";
        Err(CallError::forbidden(advice).because("It is no longer allowed"))
    }
}

fn limits_of<'a>(
    snapshot: &'a Snapshot,
    request: &'a Request,
    handle: &Handle,
    keys: &KeyCache,
) -> CallLimits<'a> {
    let (kind, tool) = match handle.method {
        Method::CallTool => (ItemKind::tool_of(handle.upstream().config()), &*handle.subject),
        Method::GetPrompt => (ItemKind::Prompt, &*handle.subject),
        Method::ReadResource => (ItemKind::Resource, ""),
        _ => return CallLimits::default(),
    };
    let upstream = handle.upstream_name();
    let is_caught_by = &|rule: &Rule| {
        let own = || snapshot.overlays.as_ref().map(|_| request.core.current_for(&request.caller));
        handle.tool.is_some()
            && own().as_deref().map_or(snapshot, Arc::as_ref).directory.catches_tool(rule, upstream, tool)
    };
    let item = Item { is_caught_by, ..Item::unnamed(kind, Some(upstream)) };
    snapshot
        .policy
        .limits
        .for_call(&CallInfo { caller: &request.caller, item: &item, tool, groups: &handle.groups }, keys)
}
