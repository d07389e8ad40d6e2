//! How much a caller may do. [`Limits`] says which limits apply to a call, and counts nothing.
//!
//! The state is in a [`Ledger`] for rates and quotas, and in [`ConcurrencyLimiter`] for calls in flight. Both go by keys that
//! are the same in every process, so they outlast the config that named them, and replicas can share them in
//! [`SharedLimits`].

mod concurrency;
mod keys;
mod ledger;
mod pending;
mod shared;
mod take;

use std::collections::BTreeMap;
use std::time::Duration;

use smallvec::SmallVec;

pub use concurrency::{ConcurrencyLimiter, Permits};
pub use ledger::Ledger;
pub use shared::SharedLimits;
pub use take::Waiter;

use self::keys::{KeyCache, Keys, Scope};
use super::{Caller, Item, Rule};
use crate::config::{self, Per};

const USUAL_QUEUE_TIMEOUT: Duration = Duration::from_secs(5);
const NO_GROUP: &[String] = &[String::new()];

pub struct Limits {
    limits: Vec<Limit>,
    keys: KeyCache,
}

struct Limit {
    name: String,
    settings: config::Limit,
    tools: Option<Vec<Rule>>,
}

/// What decides which limits apply to a call, and whose budgets it uses.
pub struct CallInfo<'a> {
    pub caller: &'a Caller,
    /// For limits that apply to some tools only.
    pub item: &'a Item<'a>,
    /// A tool's or a prompt's name. Resources of one upstream count as one.
    pub tool: &'a str,
    pub groups: &'a [String],
}

/// The budgets and caps that apply to one call. No key comes twice.
#[derive(Default)]
pub struct CallLimits<'a> {
    pub budgets: SmallVec<[Budget<'a>; 3]>,
    pub caps: SmallVec<[Cap<'a>; 2]>,
}

#[derive(Debug, Clone, Copy)]
pub struct Budget<'a> {
    pub limit: &'a str,
    pub key: u64,
    pub measure: Measure,
}

/// Files hold it too, so its names must not change.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    /// One call comes back every `interval`, and up to `burst` are saved.
    Rate { interval: Duration, burst: u64 },
    /// All come back at midnight UTC.
    Daily { calls: u64 },
}

#[derive(Debug, Clone, Copy)]
pub struct Cap<'a> {
    pub limit: &'a str,
    pub key: u64,
    pub in_flight: usize,
    pub queue: usize,
    pub patience: Duration,
}

#[derive(Debug)]
pub struct Refusal {
    pub limit: String,
    pub kind: LimitKind,
    pub wait: Duration,
}

/// What ran out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LimitKind {
    Rate,
    Daily,
    InFlight,
}

impl Limits {
    pub fn new(limits: &BTreeMap<String, config::Limit>) -> Self {
        let mut limits: Vec<_> = limits.iter().map(|(name, settings)| Limit::new(name, settings)).collect();
        // A call that waits behind its own caller's calls must not hold a slot that others share.
        limits.sort_by_key(|limit| !limit.settings.per.contains(&Per::Caller));
        Self { limits, keys: KeyCache::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.limits.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.limits.iter().map(|limit| limit.name.as_str())
    }

    pub fn for_call(&self, call: &CallInfo<'_>) -> CallLimits<'_> {
        let mut applying = CallLimits::default();
        for limit in self.limits.iter().filter(|limit| limit.applies_to(call)) {
            let by = |per| limit.settings.per.contains(&per);
            let part = |is_counted, text| if is_counted { text } else { "" };
            let caller = part(by(Per::Caller), &*call.caller.id);
            let upstream = part(by(Per::Upstream) || by(Per::Tool), call.item.upstream.unwrap_or_default());
            let tool = part(by(Per::Tool), call.tool);
            for group in if by(Per::Group) { call.groups } else { NO_GROUP } {
                let scope = Scope([&limit.name, caller, upstream, tool, group]);
                limit.add_to(&mut applying, self.keys.get(&scope));
            }
        }
        applying
    }
}

impl Limit {
    fn new(name: &str, settings: &config::Limit) -> Self {
        let tools = settings.tools.as_ref().map(|rules| Rule::all(name, rules));
        Self { name: name.to_owned(), settings: settings.clone(), tools }
    }

    fn applies_to(&self, call: &CallInfo<'_>) -> bool {
        let held = |role| call.caller.grant.roles.contains(role);
        self.settings.roles.as_ref().is_none_or(|roles| roles.iter().any(held))
            && self.tools.as_ref().is_none_or(|rules| rules.iter().any(|rule| rule.restricts(call.item)))
    }

    fn add_to<'a>(&'a self, applying: &mut CallLimits<'a>, keys: Keys) {
        let (limit, settings) = (self.name.as_str(), &self.settings);
        if let Some(rate) = settings.rate {
            let interval = Duration::from_nanos(nanos(rate.period) / rate.count.max(1));
            let measure = Measure::Rate { interval, burst: settings.burst.unwrap_or(rate.count) };
            applying.budgets.push(Budget { limit, key: keys.rate, measure });
        }
        if let Some(calls) = settings.daily {
            applying.budgets.push(Budget { limit, key: keys.daily, measure: Measure::Daily { calls } });
        }
        if let Some(in_flight) = settings.in_flight {
            let (queue, patience) =
                (settings.queue.unwrap_or(in_flight), settings.queue_timeout.unwrap_or(USUAL_QUEUE_TIMEOUT));
            applying.caps.push(Cap { limit, key: keys.in_flight, in_flight, queue, patience });
        }
    }
}

impl Refusal {
    fn full(cap: &Cap<'_>) -> Self {
        // Nobody knows when a running call will end.
        Self { limit: cap.limit.to_owned(), kind: LimitKind::InFlight, wait: Duration::from_secs(1) }
    }

    pub fn seconds(&self) -> u64 {
        self.wait.as_secs() + u64::from(self.wait.subsec_nanos() > 0)
    }

    pub fn cause(&self) -> String {
        let limit = &self.limit;
        match self.kind {
            LimitKind::Rate => format!("Rate limit \"{limit}\" is used up"),
            LimitKind::Daily => format!("Daily quota \"{limit}\" is used up until midnight UTC"),
            LimitKind::InFlight => format!("Limit \"{limit}\" allows no more calls at once"),
        }
    }

    pub fn advice(&self) -> String {
        format!("{}. The request did not run. Wait {} seconds, then try again.", self.cause(), self.seconds())
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
