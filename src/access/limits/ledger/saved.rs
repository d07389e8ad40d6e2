//! The ledger as it is stored, and how a stored copy and the ledger take in each other's changes.

use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Account, Ledger, MAX_BUDGETS, make_room, nanos, shard_of, since_1970, update};

/// By each budget's key: when it is full again, and the share that is spent.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedCounts(HashMap<u64, (u64, u32)>);

impl SavedCounts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Ledger {
    pub(super) fn has_unsaved(&self, now: SystemTime, soon: Duration) -> bool {
        let soon = since_1970(now).saturating_add(nanos(soon));
        let is_unsaved = |of: &Account| of.full_at != of.saved && of.full_at.max(of.saved) > soon;
        self.0.iter().any(|shard| shard.lock().values().any(is_unsaved))
    }

    /// Adds the unsaved charges to `counts`. Returns each budget as it was then, for [`mark_saved`](Self::mark_saved).
    pub(super) fn merge_into(&self, counts: &mut SavedCounts, now: SystemTime) -> Vec<(u64, u64)> {
        let (now, mut merged) = (since_1970(now), Vec::new());
        for shard in &self.0 {
            let accounts = shard.lock().clone();
            for (key, account) in accounts {
                let (full_at, spent) = counts.0.entry(key).or_insert((account.saved, account.spent));
                (*full_at, *spent) = (account.merged_with(*full_at, now), account.spent.max(*spent));
                merged.push((key, account.full_at));
            }
        }
        counts.0.retain(|_, (full_at, _)| *full_at > now);
        while counts.0.len() > MAX_BUDGETS {
            make_room(&mut counts.0, |(full_at, spent)| (*spent, *full_at));
        }
        merged
    }

    /// Comes only after the write, so that the charges of a failed one are merged again.
    pub(super) fn mark_saved(&self, merged: &[(u64, u64)]) {
        for (key, full_at) in merged {
            self.0[shard_of(*key)].lock().entry(*key).and_modify(|account| account.saved = *full_at);
        }
    }

    /// Takes over `counts`, and keeps the unsaved charges on top of them.
    pub(super) fn rebase(&self, counts: &SavedCounts, now: SystemTime) {
        let now = since_1970(now);
        self.update_from(counts, |account, stored| {
            (account.full_at, account.saved) = (account.merged_with(stored, now), stored);
        });
    }

    /// Takes over each of `counts` that is higher than the ledger's own.
    pub(super) fn raise_to(&self, counts: &SavedCounts) {
        self.update_from(counts, |account, stored| account.full_at = account.full_at.max(stored));
    }

    fn update_from(&self, counts: &SavedCounts, change: impl Fn(&mut Account, u64)) {
        for (key, (full_at, spent)) in &counts.0 {
            update(&mut self.0[shard_of(*key)].lock(), *key, |account| {
                change(account, *full_at);
                account.spent = account.spent.max(*spent);
            });
        }
    }
}

impl Account {
    /// A three-way merge of this count and a `stored` one, which both went on from `saved`.
    fn merged_with(&self, stored: u64, now: u64) -> u64 {
        if self.full_at == self.saved {
            stored
        } else if stored == self.saved || self.full_at < self.saved {
            // A debt shrinks when its limit is changed, and the stored one must not bring it back.
            self.full_at
        } else {
            let clock = self.period.map_or(now, |period| period.end(now));
            stored.max(clock).saturating_add(self.full_at.saturating_sub(self.saved.max(clock)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::limits::{Budget, Measure};

    #[test]
    fn ledgers_that_share_saved_counts_count_each_call_once() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
        let interval = Duration::from_secs(60);
        let budgets = [
            (1, Measure::Daily { calls: 999 }),
            (2, Measure::Rate { interval, burst: 999 }),
            (3, Measure::Monthly { calls: 999 }),
        ]
        .map(|(key, measure)| Budget { limit: "l", role: None, key, measure });
        for seed in 0..50 {
            let (mut random, mut counts, mut calls) =
                (fastrand::Rng::with_seed(seed), SavedCounts::default(), 0);
            let ledgers = [(); 3].map(|()| Ledger::default());
            let mut charge = |ledger: &Ledger, times| {
                (0..times).for_each(|_| ledger.take(&budgets, now).unwrap());
                calls += times;
            };
            for _ in 0..40 {
                let ledger = &ledgers[random.usize(..3)];
                charge(ledger, random.u64(..3));
                if random.bool() {
                    let mut written = SavedCounts(counts.0.clone());
                    let merged = ledger.merge_into(&mut written, now);
                    // Calls go on during the write, which may fail.
                    charge(ledger, random.u64(..2));
                    if random.bool() {
                        counts = written;
                        ledger.mark_saved(&merged);
                    }
                }
                ledger.rebase(&counts, now);
            }
            ledgers.iter().for_each(|ledger| drop(ledger.merge_into(&mut counts, now)));
            let next = Ledger::default();
            next.rebase(&counts, now);
            assert_eq!(next.debts(&budgets, now)[..], [calls, calls * nanos(interval), calls], "seed {seed}");
        }
    }
}
