//! Budgets and caps that all replicas share, in one round trip to Redis for a call.
//!
//! The replica's own [`Ledger`] follows what Redis says. So it can go on from there while Redis is down, refuse a
//! flood without asking, and put back what Redis has lost.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use redis::Script;

use super::ledger::Terms;
use super::pending::{self, PendingCharges};
use super::take::{self, Take, Waiter};
use super::{Budget, CallLimits, Ledger, Refusal};
use crate::store::{Down, Redis};

/// How long a slot outlasts a replica that was killed.
const LEASE_MS: u64 = 5000;

/// Renews the slot that each name has under each cap. A lease of zero gives it up.
static RENEW: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local time, lease = redis.call('TIME'), tonumber(ARGV[1])
         for index, cap in ipairs(KEYS) do
           if lease == 0 then
             redis.call('ZREM', cap, ARGV[index + 1])
           else
             redis.call('ZADD', cap, time[1] * 1e6 + time[2] + lease * 1e3, ARGV[index + 1])
             redis.call('PEXPIRE', cap, lease)
           end
         end",
    )
});

pub struct SharedLimits {
    pub(super) redis: Arc<Redis>,
    /// The caps of each running call. Renewing puts back a slot that Redis has lost.
    held: Mutex<HashMap<u64, Vec<String>>>,
    pub(super) pending: PendingCharges,
}

/// A call's slots among all replicas, until it is dropped.
pub struct Lease {
    limits: Arc<SharedLimits>,
    call: u64,
    caps: Vec<String>,
}

impl SharedLimits {
    pub fn new(redis: Arc<Redis>) -> Arc<Self> {
        Arc::new(Self { redis, held: Mutex::default(), pending: PendingCharges::default() })
    }

    /// Takes from every budget and cap, or from none.
    pub async fn take(
        self: &Arc<Self>,
        ledger: &Ledger,
        applying: &CallLimits<'_>,
        waiter: Waiter,
    ) -> Result<Result<Option<Lease>, Refusal>, Down> {
        let (now, budgets, call) = (SystemTime::now(), &applying.budgets, waiter.call);
        if let Err(refusal) = ledger.peek(budgets, now) {
            return Ok(Err(refusal));
        }
        let mut take = Take::new(budgets.len(), waiter, LEASE_MS);
        for (budget, debt) in budgets.iter().zip(ledger.debts(budgets, now)) {
            self.add_budget(&mut take, budget, debt, now);
        }
        let caps: Vec<_> =
            applying.caps.iter().map(|cap| self.redis.key(format_args!("cap:{:016x}", cap.key))).collect();
        caps.iter().zip(&applying.caps).for_each(|(key, cap)| take.cap(key, cap.in_flight));
        // Made first, since the slots may be taken even if this future is dropped.
        let mut lease = (!caps.is_empty()).then(|| Lease { limits: self.clone(), call, caps });

        let (taken, full, debts) = take.run(&self.redis).await?;
        let refusal = ledger.adopt(budgets, &debts, taken, now);
        if taken {
            lease.iter().for_each(|lease| _ = self.held.lock().insert(call, lease.caps.clone()));
            return Ok(Ok(lease));
        }
        lease.iter_mut().for_each(|lease| lease.caps.clear());
        let cap = || full.checked_sub(1).and_then(|full| applying.caps.get(full)).map(Refusal::full);
        // With no cause, the script's rounding was stricter than the ledger's.
        Ok(refusal.or_else(cap).map_or(Ok(None), Err))
    }

    /// What all replicas owe to some budgets, each of which comes with the debt that this replica knows of.
    pub(super) async fn debts(&self, known: &[(Budget<'_>, u64)], now: SystemTime) -> Result<Vec<u64>, Down> {
        let mut take = Take::only_reading(known.len());
        let pending: Vec<_> =
            known.iter().map(|(budget, debt)| self.add_budget(&mut take, budget, *debt, now)).collect();
        let stored = take.read(&self.redis).await?;
        Ok(stored.into_iter().zip(pending).map(|(stored, pending)| stored.saturating_add(pending)).collect())
    }

    /// Returns the budget's pending charges. They reach Redis by themselves, and must not count twice.
    fn add_budget(&self, take: &mut Take, budget: &Budget<'_>, debt: u64, now: SystemTime) -> u64 {
        let terms = Terms::of(budget.measure, now);
        let key = take::key(&self.redis, budget, &terms);
        let pending = self.pending.of(&key, &terms);
        take.budget(&key, &terms, debt.saturating_sub(pending));
        pending
    }

    /// Charges the budgets on this replica alone, for a call that Redis did not answer.
    pub fn take_alone(&self, ledger: &Ledger, budgets: &[Budget<'_>], down: &Down) -> Result<(), Refusal> {
        let now = SystemTime::now();
        let debts = ledger.debts(budgets, now);
        ledger.take(budgets, now)?;
        for (budget, debt) in budgets.iter().zip(debts).filter(|_| !down.may_run) {
            let key = take::key(&self.redis, budget, &Terms::of(budget.measure, now));
            self.pending.note(key, budget.measure, debt, now);
        }
        Ok(())
    }

    /// Renews the slots of running calls, and sends the pending charges. Never returns.
    pub async fn keep_up(self: Arc<Self>) {
        let renewing = async {
            loop {
                tokio::time::sleep(Duration::from_millis(LEASE_MS / 5)).await;
                let held = self.held.lock().clone();
                self.renew(held, LEASE_MS).await;
            }
        };
        let flushing = async {
            loop {
                self.pending.flush(&self.redis).await;
                tokio::time::sleep(pending::PAUSE).await;
            }
        };
        tokio::join!(renewing, flushing);
    }

    async fn renew(&self, held: HashMap<u64, Vec<String>>, lease_ms: u64) {
        let mut script = RENEW.arg(lease_ms);
        for (call, caps) in &held {
            caps.iter().for_each(|cap| _ = script.key(cap).arg(call));
        }
        if !held.is_empty() {
            drop(self.redis.run::<()>(&script).await);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (limits, held) = (self.limits.clone(), (self.call, std::mem::take(&mut self.caps)));
        limits.held.lock().remove(&self.call);
        if let (false, Ok(runtime)) = (held.1.is_empty(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { limits.renew([held].into(), 0).await });
        }
    }
}
