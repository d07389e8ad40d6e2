//! How much a caller may do. [`Limits`] says which limits apply to a call, and counts nothing.
//!
//! The state is in a [`Ledger`] for rates and quotas, and in [`ConcurrencyLimiter`] for calls in flight. Both go by keys that
//! are the same in every process, so they outlast the config that named them, and replicas can share them in
//! [`SharedLimits`].

mod concurrency;
mod keys;
mod ledger;
mod left;
mod pending;
mod period;
mod shared;
mod take;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use smallvec::SmallVec;

pub use concurrency::{ConcurrencyLimiter, Permits};
pub use keys::KeyCache;
pub use ledger::Ledger;
pub use left::BudgetsLeft;
pub use shared::SharedLimits;
pub use take::Waiter;

use self::keys::{Keys, Scope};
use super::{Caller, Item, Rule};
use crate::config::{self, Per};

const USUAL_QUEUE_TIMEOUT: Duration = Duration::from_secs(5);
const NO_GROUP: &[String] = &[String::new()];

pub struct Limits {
    limits: Vec<Limit>,
}

struct Limit {
    name: String,
    settings: config::Limit,
    tools: Option<Vec<Rule>>,
    per: CountedBy,
    measures: Vec<Measure>,
}

/// What has a budget of its own under a limit.
#[derive(Clone, Copy)]
struct CountedBy {
    caller: bool,
    upstream: bool,
    tool: bool,
    group: bool,
    role: bool,
}

/// What decides which limits apply to a call, and whose budgets it uses.
pub struct CallInfo<'c, 'a> {
    pub caller: &'c Caller,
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
    /// Whose it is, if the limit counts by role.
    pub role: Option<&'a String>,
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
    /// All come back as the next month begins in UTC.
    Monthly { calls: u64 },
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
    pub role: Option<String>,
    pub kind: LimitKind,
    pub wait: Duration,
}

/// What ran out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LimitKind {
    Rate,
    Daily,
    Monthly,
    InFlight,
}

impl Limits {
    pub fn new(limits: &BTreeMap<String, config::Limit>) -> Self {
        let mut limits: Vec<_> = limits.iter().map(|(name, settings)| Limit::new(name, settings)).collect();
        // A call that waits behind its own caller's calls must not hold a slot that others share.
        limits.sort_by_key(|limit| !limit.per.caller);
        Self { limits }
    }

    pub fn is_empty(&self) -> bool {
        self.limits.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.limits.iter().map(|limit| limit.name.as_str())
    }

    pub fn for_call<'a>(&'a self, call: &CallInfo<'a, '_>, keys: &KeyCache) -> CallLimits<'a> {
        let (mut applying, caller) = (CallLimits::default(), call.caller);
        for limit in self.limits.iter().filter(|limit| limit.applies_to(call)) {
            let upstream = call.item.upstream.unwrap_or_default();
            for group in if limit.per.group { call.groups } else { NO_GROUP } {
                limit.each_role(&caller.grant.roles, |role| {
                    let scope = limit.scope(&caller.id, upstream, call.tool, group, role);
                    limit.add_to(&mut applying, keys.get(&scope), role);
                });
            }
        }
        applying
    }
}

impl Limit {
    fn new(name: &str, settings: &config::Limit) -> Self {
        let tools = settings.tools.as_ref().map(|rules| Rule::all(name, rules));
        let by = |per| settings.per.contains(&per);
        let per = CountedBy {
            caller: by(Per::Caller),
            upstream: by(Per::Upstream) || by(Per::Tool),
            tool: by(Per::Tool),
            group: by(Per::Group),
            role: by(Per::Role),
        };
        let rate = settings.rate.map(|rate| Measure::Rate {
            interval: Duration::from_nanos(nanos(rate.period) / rate.count.max(1)),
            burst: settings.burst.unwrap_or(rate.count),
        });
        let daily = settings.daily.map(|calls| Measure::Daily { calls });
        let monthly = settings.monthly.map(|calls| Measure::Monthly { calls });
        let measures = [rate, daily, monthly].into_iter().flatten().collect();
        Self { name: name.to_owned(), settings: settings.clone(), tools, per, measures }
    }

    fn applies_to(&self, call: &CallInfo<'_, '_>) -> bool {
        self.is_for(&call.caller.grant.roles)
            && self.tools.as_ref().is_none_or(|rules| rules.iter().any(|rule| rule.restricts(call.item)))
    }

    fn is_for(&self, held: &[String]) -> bool {
        self.settings.roles.as_ref().is_none_or(|roles| roles.iter().any(|role| held.contains(role)))
    }

    /// A call counts for each of its caller's roles that the limit is for, so that no further role is a way round.
    /// `None` stands for all callers who have no role, and for everyone where the limit does not count by role.
    fn each_role<'r>(&self, held: &'r [String], mut count: impl FnMut(Option<&'r String>)) {
        if !self.per.role || held.is_empty() {
            return count(None);
        }
        held.iter().filter(|role| self.is_for(std::slice::from_ref(role))).map(Some).for_each(count);
    }

    #[inline]
    fn scope<'a>(
        &'a self,
        caller: &'a str,
        upstream: &'a str,
        tool: &'a str,
        group: &'a str,
        role: Option<&'a String>,
    ) -> Scope<&'a str> {
        let (per, part) = (self.per, |is_counted, text| if is_counted { text } else { "" });
        let role = role.map_or("", String::as_str);
        Scope {
            limit: &self.name,
            caller: part(per.caller, caller),
            upstream: part(per.upstream, upstream),
            tool: part(per.tool, tool),
            group,
            role,
        }
    }

    #[inline]
    fn add_to<'a>(&'a self, applying: &mut CallLimits<'a>, keys: Keys, role: Option<&'a String>) {
        let (limit, settings) = (self.name.as_str(), &self.settings);
        for &measure in &self.measures {
            applying.budgets.push(Budget { limit, role, key: keys.of(measure), measure });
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
        Self {
            limit: cap.limit.to_owned(),
            role: None,
            kind: LimitKind::InFlight,
            wait: Duration::from_secs(1),
        }
    }

    pub fn seconds(&self) -> u64 {
        self.wait.as_secs() + u64::from(self.wait.subsec_nanos() > 0)
    }

    pub fn cause(&self) -> String {
        let limit = &self.limit;
        let whose = self.role.as_ref().map(|role| format!(" for the role {role}")).unwrap_or_default();
        match self.kind {
            LimitKind::Rate => format!("Rate limit \"{limit}\" is used up{whose}"),
            LimitKind::Daily => format!("Daily quota \"{limit}\" is used up{whose} until midnight UTC"),
            LimitKind::Monthly => {
                format!("Monthly quota \"{limit}\" is used up{whose} until the next month begins in UTC")
            }
            LimitKind::InFlight => format!("Limit \"{limit}\" allows no more calls at once"),
        }
    }

    pub fn advice(&self) -> String {
        let next = match self.kind {
            LimitKind::Rate | LimitKind::InFlight => {
                format!("Wait {} seconds, then try again.", self.seconds())
            }
            LimitKind::Daily | LimitKind::Monthly => {
                // The wait ends at a midnight, by a clock that may not be this one.
                let noon = SystemTime::now() + self.wait + Duration::from_secs(12 * 3600);
                let date = humantime::format_rfc3339_seconds(noon).to_string();
                format!(
                    "Do not retry before {date:.10} 00:00 UTC. If it cannot wait, ask the gateway's operator for more."
                )
            }
        };
        format!("{}. The request did not run. {next}", self.cause())
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
