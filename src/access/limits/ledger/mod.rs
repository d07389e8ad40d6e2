//! Rates and quotas in this process's memory, by the generic cell rate algorithm: each budget is one timestamp.
//!
//! A quota is a budget whose clock stands at the end of its day or month, and whose calls cost a nanosecond each.

mod file;
mod handover;
mod saved;

use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;
use smart_default::SmartDefault;

use self::saved::SavedCounts;
use super::period::{DAY, Period};
use super::{Budget, LimitKind, Measure, Refusal, nanos};

const SHARDS: usize = 250;
const MAX_BUDGETS: usize = 500_000;

#[derive(SmartDefault)]
pub struct Ledger(#[default((0..SHARDS).map(|_| Mutex::default()).collect())] Box<[Mutex<Shard>]>);

/// A budget that is full needs no entry.
type Shard = HashMap<u64, Account>;

#[derive(Clone, Copy, Default)]
struct Account {
    /// Nanoseconds since 1970.
    full_at: u64,
    /// The share that was spent after the last call, in millionths.
    spent: u32,
    /// What `full_at` is in the stored copy, as far as this process knows.
    saved: u64,
    /// Absent for a rate.
    period: Option<Period>,
}

/// A measure at one moment, in nanoseconds.
pub(super) struct Terms {
    pub clock: u64,
    pub cost: u64,
    pub allowance: u64,
    /// For a quota: its period, and what is left of that.
    pub period: Option<(Period, u64)>,
}

/// What is owed to each of some budgets.
pub(super) type Debts = SmallVec<[u64; 4]>;

impl Ledger {
    /// Takes one call from every budget, or from none. A refusal has the longest wait.
    pub fn take(&self, budgets: &[Budget<'_>], now: SystemTime) -> Result<(), Refusal> {
        let mut held = self.hold(budgets, now);
        held.refusal().map_or(Ok(()), Err)?;
        held.store(true);
        Ok(())
    }

    /// What [`take`](Self::take) would say.
    pub fn peek(&self, budgets: &[Budget<'_>], now: SystemTime) -> Result<(), Refusal> {
        self.hold(budgets, now).refusal().map_or(Ok(()), Err)
    }

    /// Forgets budgets that are full.
    pub fn sweep(&self, now: SystemTime) {
        let now = since_1970(now);
        for mut shard in self.0.iter().map(Mutex::lock) {
            shard.retain(|_, account| account.full_at.max(account.saved) > now);
            let room = shard.len() * 2 + 4;
            shard.shrink_to(room);
        }
    }

    pub(super) fn debts(&self, budgets: &[Budget<'_>], now: SystemTime) -> Debts {
        self.hold(budgets, now).balances.iter().map(|balance| balance.debt).collect()
    }

    /// Takes over debts that were counted elsewhere, and one more call if it was `charged`. Returns why that call
    /// would not fit, if it would not.
    pub(super) fn adopt(
        &self,
        budgets: &[Budget<'_>],
        debts: &[u64],
        charged: bool,
        now: SystemTime,
    ) -> Option<Refusal> {
        let mut held = self.hold(budgets, now);
        held.balances.iter_mut().zip(debts).for_each(|(balance, debt)| balance.debt = *debt);
        held.store(charged);
        held.refusal()
    }

    /// All are held at once, so no other call sees a charge that is then undone. One order rules out deadlock.
    fn hold<'a>(&'a self, budgets: &'a [Budget<'a>], now: SystemTime) -> Held<'a> {
        let (mut held, now) = (Held::default(), since_1970(now));
        let shards = || budgets.iter().map(|budget| shard_of(budget.key));
        let mut next = shards().min();
        while let Some(shard) = next {
            held.shards.push((shard, self.0[shard].lock()));
            next = shards().filter(|later| *later > shard).min();
        }
        for budget in budgets {
            let terms = Terms::at(budget.measure, now);
            let shard = held.shards.partition_point(|(shard, _)| *shard < shard_of(budget.key));
            let debt = held.shards[shard].1.get_mut(&budget.key).map_or(0, |account| account.debt(&terms));
            held.balances.push(Balance { budget, shard, terms, debt });
        }
        held
    }
}

/// The budgets of one call, locked.
#[derive(Default)]
struct Held<'a> {
    shards: SmallVec<[(usize, MutexGuard<'a, Shard>); 2]>,
    balances: SmallVec<[Balance<'a>; 2]>,
}

struct Balance<'a> {
    budget: &'a Budget<'a>,
    /// Its index in [`Held::shards`].
    shard: usize,
    terms: Terms,
    debt: u64,
}

impl Held<'_> {
    /// Why one more call does not fit, with the longest wait.
    fn refusal(&self) -> Option<Refusal> {
        let lacking = self.balances.iter().filter_map(|Balance { budget, terms, debt, .. }| {
            let excess =
                debt.saturating_add(terms.cost).checked_sub(terms.allowance).filter(|excess| *excess > 0)?;
            let wait = terms.period.map_or((excess, LimitKind::Rate), |(period, left)| (left, period.kind()));
            Some((wait, budget))
        });
        let ((wait, kind), budget) = lacking.min_by_key(|((wait, _), _)| std::cmp::Reverse(*wait))?;
        Some(Refusal {
            limit: budget.limit.to_owned(),
            role: budget.role.cloned(),
            kind,
            wait: Duration::from_nanos(wait),
        })
    }

    fn store(&mut self, charged: bool) {
        for Balance { budget, shard, terms, debt } in &self.balances {
            let owed = debt.saturating_add(if charged { terms.cost } else { 0 });
            update(&mut self.shards[*shard].1, budget.key, |account| {
                account.full_at = terms.clock.saturating_add(owed);
                account.spent = (owed as f64 / terms.allowance as f64 * 1e6) as u32;
                account.period = terms.period.map(|(period, _)| period);
            });
        }
    }
}

impl Account {
    fn debt(&mut self, &Terms { clock, allowance, period, .. }: &Terms) -> u64 {
        // No debt is larger than the budget, even after the clock is set back or the limit is changed.
        // The count of a quota stays as it is, though, for when that is raised again.
        if period.is_none() || self.full_at >= clock.saturating_add(DAY) {
            self.full_at = self.full_at.min(clock.saturating_add(allowance));
        }
        self.full_at.saturating_sub(clock).min(allowance)
    }
}

impl Terms {
    pub fn of(measure: Measure, now: SystemTime) -> Self {
        Self::at(measure, since_1970(now))
    }

    fn at(measure: Measure, now: u64) -> Self {
        match measure {
            Measure::Rate { interval, burst } => Self {
                clock: now,
                cost: nanos(interval),
                allowance: nanos(interval).saturating_mul(burst),
                period: None,
            },
            Measure::Daily { calls } => Self::of_quota(Period::Day, calls, now),
            Measure::Monthly { calls } => Self::of_quota(Period::Month, calls, now),
        }
    }

    fn of_quota(period: Period, calls: u64, now: u64) -> Self {
        let end = period.end(now);
        Self { clock: end, cost: 1, allowance: calls, period: Some((period, end - now)) }
    }

    /// Tells a quota's periods apart: the number of the period's last day. Zero for a rate.
    pub fn last_day(&self) -> u64 {
        self.period.map_or(0, |_| self.clock / DAY - 1)
    }
}

fn shard_of(key: u64) -> usize {
    (key % SHARDS as u64) as usize
}

fn update(shard: &mut Shard, key: u64, change: impl FnOnce(&mut Account)) {
    change(shard.entry(key).or_default());
    if shard.len() > MAX_BUDGETS / SHARDS {
        make_room(shard, |account| (account.spent, account.full_at));
    }
}

/// Forgets the least spent quarter, so that a crowd of new callers does not refill a heavy one's budget.
fn make_room<T>(budgets: &mut HashMap<u64, T>, weight: impl Fn(&T) -> (u32, u64)) {
    let mut ranked: Vec<_> = budgets.iter().map(|(key, budget)| (weight(budget), *key)).collect();
    let (lightest, ..) = ranked.select_nth_unstable(budgets.len() / 4);
    lightest.iter().for_each(|(_, key)| _ = budgets.remove(key));
}

fn since_1970(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, nanos)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::access::{CallInfo, Caller, Grant, Item, ItemKind, KeyCache, Limits};

    fn at(hours: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs((20_000 * 24 + hours) * 3600)
    }

    fn hourly(key: u64, burst: u64) -> Budget<'static> {
        Budget {
            limit: "hourly",
            role: None,
            key,
            measure: Measure::Rate { interval: Duration::from_secs(3600), burst },
        }
    }

    fn daily(calls: u64) -> Budget<'static> {
        Budget { limit: "daily", role: None, key: 0, measure: Measure::Daily { calls } }
    }

    #[test]
    fn a_quota_comes_back_at_midnight_and_keeps_its_count_when_it_is_raised() {
        let ledger = Ledger::default();
        ledger.take(&[daily(2)], at(1)).unwrap();
        ledger.sweep(at(20));
        ledger.take(&[daily(2)], at(20)).unwrap();
        let refusal = ledger.take(&[daily(2)], at(21)).unwrap_err();
        assert_eq!((refusal.kind, refusal.seconds()), (LimitKind::Daily, 3 * 3600));
        assert_eq!([22, 23].map(|hour| ledger.take(&[daily(3)], at(hour)).is_ok()), [true, false]);
        assert_eq!([24; 3].map(|hour| ledger.take(&[daily(2)], at(hour)).is_ok()), [true, true, false]);
    }

    #[test]
    fn a_monthly_quota_follows_the_calendar() {
        let (ledger, quota) =
            (Ledger::default(), Budget { measure: Measure::Monthly { calls: 1 }, ..daily(1) });
        let time = |text: &str| humantime::parse_rfc3339(&format!("{text}Z")).unwrap();
        for (first, last) in
            [("2027-12-01", "2027-12-31"), ("2028-01-01", "2028-01-31"), ("2028-02-01", "2028-02-29")]
        {
            ledger.take(&[quota], time(&format!("{first}T00:00:00"))).unwrap();
            let late = time(&format!("{last}T23:59:59"));
            ledger.sweep(late);
            let refusal = ledger.take(&[quota], late).unwrap_err();
            assert_eq!((refusal.kind, refusal.seconds()), (LimitKind::Monthly, 1));
        }
    }

    #[test]
    fn a_refusal_uses_up_nothing_and_names_the_longest_wait() {
        let (ledger, both) = (Ledger::default(), [hourly(SHARDS as u64, 1), daily(2)]);
        assert_eq!([0; 3].map(|hour| ledger.take(&both, at(hour)).is_ok()), [true, false, false]);
        ledger.peek(&both, at(1)).unwrap();
        ledger.take(&both, at(1)).unwrap();
        assert_eq!(ledger.take(&both, at(1)).unwrap_err().limit, "daily");
    }

    #[test]
    fn each_of_many_budgets_is_charged_once_in_its_own_shard() {
        let (ledger, budgets) =
            (Ledger::default(), [7, 3, 7 + SHARDS as u64, 5, 1].map(|key| hourly(key, 2)));
        ledger.take(&budgets, at(0)).unwrap();
        for budget in budgets {
            assert_eq!([0; 2].map(|hour| ledger.take(&[budget], at(hour)).is_ok()), [true, false]);
        }
    }

    #[test]
    fn refused_calls_never_crowd_out_others_on_a_shared_budget() {
        let (ledger, shared) = (Ledger::default(), hourly(1, 2));
        ledger.take(&[shared, hourly(2, 1)], at(0)).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| (0..20_000).for_each(|_| drop(ledger.take(&[shared, hourly(2, 1)], at(0)))));
            assert!((0..20_000).all(|_| ledger.peek(&[hourly(3, 1), shared], at(0)).is_ok()));
        });
    }

    #[test]
    fn a_clock_that_is_set_back_costs_one_interval() {
        let ledger = Ledger::default();
        ledger.take(&[hourly(1, 1)], at(100)).unwrap();
        assert_eq!(ledger.take(&[hourly(1, 1)], at(0)).unwrap_err().seconds(), 3600);
        ledger.take(&[hourly(1, 1)], at(1)).unwrap();
    }

    #[test]
    fn a_million_callers_fit_in_bounded_memory_and_free_no_heavy_one() {
        let limits = Limits::new(&toml::from_str("l.daily = 3").unwrap());
        let (ledger, grant) = (Ledger::default(), Arc::new(Grant::everything()));
        let (item, keys) = (Item::unnamed(ItemKind::Tool, None), KeyCache::default());
        let call = |id: &str| {
            let caller = Caller::new(id, grant.clone());
            let applying =
                limits.for_call(&CallInfo { caller: &caller, item: &item, tool: "", groups: &[] }, &keys);
            ledger.take(&applying.budgets, at(0)).is_ok()
        };
        let bytes = || {
            ledger.0.iter().map(|shard| shard.lock().capacity()).sum::<usize>() * size_of::<(u64, Account)>()
        };

        assert_eq!(["heavy"; 4].map(call), [true, true, true, false]);
        assert!((0..1_000_000).all(|caller| call(&caller.to_string())));
        assert!(!call("heavy"));
        assert!(ledger.0.iter().map(|shard| shard.lock().len()).sum::<usize>() <= MAX_BUDGETS);
        assert!(bytes() < 48 << 20, "{}", bytes());
        ledger.sweep(at(25));
        assert!(bytes() < 64 << 10, "{}", bytes());
    }
}
