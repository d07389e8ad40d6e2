//! What this replica charged alone while Redis was down, kept until Redis has added it to the shared budgets.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::Measure;
use super::ledger::Terms;
use super::take::{Take, Waiter};
use crate::store::Redis;

const MAX_BUDGETS: usize = 100_000;
const BATCH: usize = 500;
pub(super) const PAUSE: Duration = Duration::from_millis(250);
const BATCH_KNOWN_MS: u64 = 24 * 3600 * 1000;

/// By each budget's key in Redis.
#[derive(Default)]
pub(super) struct PendingCharges(RwLock<HashMap<String, PendingCharge>>);

/// As in the ledger, a debt is the moment at which time will have paid it off.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct PendingCharge {
    measure: Measure,
    /// The debt before these calls.
    before: u64,
    added: u64,
}

impl PendingCharge {
    pub fn is_monthly(&self) -> bool {
        matches!(self.measure, Measure::Monthly { .. })
    }
}

impl PendingCharges {
    /// Notes one call, which found the budget at `debt`.
    pub fn note(&self, key: String, measure: Measure, debt: u64, now: SystemTime) {
        let Terms { clock, cost, .. } = Terms::of(measure, now);
        let [before, added] = [debt, cost].map(|amount| clock.saturating_add(amount));
        self.add(key, PendingCharge { measure, before, added }, clock);
    }

    /// Adds what another process still owed when it stopped.
    pub fn inherit(&self, pending: Vec<(String, PendingCharge)>, now: SystemTime) {
        for (key, owed) in pending {
            let clock = Terms::of(owed.measure, now).clock;
            if owed.added > clock {
                self.add(key, owed, clock);
            }
        }
    }

    pub fn list(&self, at_most: usize) -> Vec<(String, PendingCharge)> {
        self.0.read().iter().take(at_most).map(|(key, owed)| (key.clone(), *owed)).collect()
    }

    fn add(&self, key: String, PendingCharge { measure, before, added }: PendingCharge, clock: u64) {
        let mut all = self.0.write();
        if all.len() < MAX_BUDGETS || all.contains_key(&key) {
            let owed = all.entry(key).or_insert(PendingCharge { measure, before, added: clock });
            let added = owed.added.max(clock).saturating_add(added - clock);
            *owed = PendingCharge { measure, before: owed.before.min(before), added };
        }
    }

    pub fn of(&self, key: &str, terms: &Terms) -> u64 {
        self.0.read().get(key).map_or(0, |owed| owed.added.saturating_sub(terms.clock))
    }

    /// Returns when Redis has them all.
    pub async fn flush(&self, redis: &Redis) {
        loop {
            let batch = self.list(BATCH);
            if batch.is_empty() {
                return;
            }
            self.send(batch, redis).await;
        }
    }

    async fn send(&self, batch: Vec<(String, PendingCharge)>, redis: &Redis) {
        let name = fastrand::u64(..);
        let sent_at = loop {
            let now = SystemTime::now();
            let mut take = Take::new(batch.len(), Waiter { call: name, waited: None }, BATCH_KNOWN_MS);
            for (key, owed) in &batch {
                let terms = Terms::of(owed.measure, now);
                let [cost, debt] = [owed.added, owed.before].map(|until| until.saturating_sub(terms.clock));
                take.budget(key, &Terms { cost, allowance: u64::MAX, ..terms }, debt);
            }
            // With room for one, so that a batch that is sent again after a timeout adds nothing.
            take.cap(&redis.key(format_args!("arrears:{name:016x}")), 1);
            match take.run(redis).await {
                Ok(_) => break now,
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        };
        let mut all = self.0.write();
        for (key, sent) in batch {
            let paid = sent.added.saturating_sub(Terms::of(sent.measure, sent_at).clock);
            if let Some(owed) = all.remove(&key).filter(|owed| owed.added > sent.added) {
                let (before, added) = (owed.before.saturating_add(paid), owed.added - paid);
                all.insert(key, PendingCharge { before, added, ..owed });
            }
        }
    }
}
