//! How much is left of budgets, for the operator.
//!
//! Counts are kept by digests, so only some can be named: the budgets that follow from the config, and those that this
//! process has used lately.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::Serialize;

use super::keys::{Keys, Scope};
use super::ledger::Terms;
use super::{Budget, KeyCache, Ledger, Limit, Limits, Measure, SharedLimits};
use crate::config::Config;

/// How many owners of budgets are taken from the config.
const MAX_CONFIGURED: usize = 8192;
/// How many budgets Redis is asked about. It serves nobody else meanwhile.
const MAX_ASKED: usize = 2000;

#[derive(Serialize)]
pub struct BudgetsLeft {
    /// The most spent share comes first.
    pub budgets: Vec<BudgetLeft>,
    /// How many there were before the list was cut.
    pub total: usize,
    /// Whether Redis did not answer, so that these are this replica's last figures.
    pub is_local: bool,
}

#[derive(Serialize)]
pub struct BudgetLeft {
    pub limit: String,
    /// Such as `everyone`, `role sales` or `key:ci, upstream crm`. It holds outside text.
    pub owner: String,
    /// The caller's id, if the limit counts by caller.
    pub caller: Option<String>,
    /// If the limit counts by role. It is empty for the callers who have none.
    pub role: Option<String>,
    pub measure: &'static str,
    pub left: u64,
    /// The quota, or a rate's burst.
    pub of: u64,
    /// Until it is whole again.
    pub refills_in_seconds: u64,
}

struct Row<'a> {
    limit: &'a Limit,
    scope: &'a Scope<Box<str>>,
    budget: Budget<'a>,
    terms: Terms,
    debt: u64,
}

impl Limits {
    pub async fn left(
        &self,
        config: &Config,
        keys: &KeyCache,
        ledger: &Ledger,
        shared: Option<&SharedLimits>,
        at_most: usize,
    ) -> BudgetsLeft {
        let (now, scopes) = (SystemTime::now(), self.known_scopes(config, keys));
        let mut rows = Vec::new();
        for (scope, keys) in &scopes {
            let Some(limit) = self.limits.iter().find(|limit| limit.still_counts(scope, config)) else {
                continue;
            };
            rows.extend(limit.measures.iter().map(|&measure| {
                let budget = Budget { limit: &limit.name, role: None, key: keys.of(measure), measure };
                Row {
                    limit,
                    scope,
                    budget,
                    terms: Terms::of(measure, now),
                    debt: ledger.debts(&[budget], now)[0],
                }
            }));
        }
        let (total, mut is_local) = (rows.len(), false);
        let most_spent_first = |a: &Row<'_>, b: &Row<'_>| b.spent().total_cmp(&a.spent());
        rows.sort_by(most_spent_first);
        if let Some(shared) = shared.filter(|_| total > 0) {
            // Other replicas may have spent a budget that callers share, though this one has not.
            rows.sort_by_key(|row| row.limit.per.caller);
            rows.truncate(MAX_ASKED);
            let known: Vec<_> = rows.iter().map(|row| (row.budget, row.debt)).collect();
            match shared.debts(&known, now).await {
                Ok(debts) => rows.iter_mut().zip(debts).for_each(|(row, debt)| row.debt = debt),
                Err(_) => is_local = true,
            }
            rows.sort_by(most_spent_first);
        }
        BudgetsLeft { budgets: rows.iter().take(at_most).map(Row::describe).collect(), total, is_local }
    }

    fn known_scopes(&self, config: &Config, keys: &KeyCache) -> BTreeMap<Scope<Box<str>>, Keys> {
        let mut scopes: BTreeMap<_, _> = keys.recent().collect();
        let room = scopes.len() + MAX_CONFIGURED;
        // Budgets that callers share come last in the list of limits, and matter most.
        for limit in self.limits.iter().rev().filter(|limit| !limit.per.upstream && !limit.per.group) {
            let mut add = |caller: &str, role: Option<&String>| {
                if scopes.len() < room {
                    let scope = limit.scope(caller, "", "", "", role);
                    scopes.entry(scope.owned()).or_insert_with(|| scope.keys());
                }
            };
            if limit.per.caller {
                let keys = config.auth.iter().flat_map(|auth| &auth.keys);
                for (name, key) in keys.filter(|(_, key)| limit.is_for(&key.roles)) {
                    limit.each_role(&key.roles, |role| add(&format!("key:{name}"), role));
                }
            } else {
                limit.each_role(&Vec::from_iter(config.roles.keys().cloned()), |role| add("", role));
            }
        }
        scopes
    }
}

impl Limit {
    /// Whether a scope, which may be from before a reload, is one of this limit's.
    fn still_counts(
        &self,
        Scope { limit, caller, upstream, tool, group, role }: &Scope<Box<str>>,
        config: &Config,
    ) -> bool {
        let per = self.per;
        let fits_role = || match &**role {
            "" => !per.role || self.is_for(&[]),
            role => per.role && config.roles.contains_key(role) && self.is_for(&[role.to_owned()]),
        };
        **limit == self.name
            && [per.caller, per.upstream, per.group] == [caller, upstream, group].map(|part| !part.is_empty())
            && (per.tool || tool.is_empty())
            && fits_role()
    }
}

impl Row<'_> {
    fn spent(&self) -> f64 {
        self.debt as f64 / self.terms.allowance.max(1) as f64
    }

    fn describe(&self) -> BudgetLeft {
        let (measure, of) = match self.budget.measure {
            Measure::Rate { burst, .. } => ("rate", burst),
            Measure::Daily { calls } => ("daily", calls),
            Measure::Monthly { calls } => ("monthly", calls),
        };
        let refills_in = self.terms.period.filter(|_| self.debt > 0).map_or(self.debt, |(_, left)| left);
        let Scope { caller, role, .. } = self.scope;
        BudgetLeft {
            limit: self.limit.name.clone(),
            owner: self.owner(),
            caller: self.limit.per.caller.then(|| caller.to_string()),
            role: self.limit.per.role.then(|| role.to_string()),
            measure,
            left: of.saturating_sub(self.debt.div_ceil(self.terms.cost.max(1))),
            of,
            refills_in_seconds: refills_in.div_ceil(1_000_000_000),
        }
    }

    fn owner(&self) -> String {
        let Scope { caller, upstream, tool, group, role, .. } = self.scope;
        let no_role = if self.limit.per.role && role.is_empty() { "no role" } else { "" };
        let parts: [(_, &str); 6] = [
            ("", caller),
            ("role ", role),
            ("", no_role),
            ("upstream ", upstream),
            ("tool ", tool),
            ("group ", group),
        ];
        let named = parts.iter().filter(|(_, name)| !name.is_empty());
        let named: Vec<_> = named.map(|(kind, name)| format!("{kind}{name:.200}")).collect();
        if named.is_empty() { "everyone".to_owned() } else { named.join(", ") }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::access::{CallInfo, Caller, Item, ItemKind, Roles};

    #[tokio::test]
    async fn budgets_are_named_and_the_most_spent_comes_first() {
        let text = "upstreams.up.url = 'http://127.0.0.1:1'\nroles = { sales = {}, ops = {} }
            limits.teams = { per = ['role'], monthly = 10 }
            limits.each = { per = ['caller', 'tool'], rate = '4/h' }";
        let config = crate::config::from_toml(text, &std::env::temp_dir()).unwrap();
        let (limits, keys, ledger) = (Limits::new(&config.limits), KeyCache::default(), Ledger::default());
        let caller = Arc::new(Caller::new("cert:ann", Roles::new(&config.roles).grant(["sales"])));
        let item = Item::unnamed(ItemKind::Tool, Some("up"));
        let applying =
            limits.for_call(&CallInfo { caller: &caller, item: &item, tool: "find", groups: &[] }, &keys);
        ledger.take(&applying.budgets, SystemTime::now()).unwrap();

        let left = limits.left(&config, &keys, &ledger, None, 9).await.budgets;
        let rows: Vec<_> = left.iter().map(|row| (&*row.owner, row.measure, row.left, row.of)).collect();
        let own = ("cert:ann, upstream up, tool find", "rate", 3, 4);
        assert_eq!(rows, [own, ("role sales", "monthly", 9, 10), ("role ops", "monthly", 10, 10)]);
        assert!((800..=900).contains(&left[0].refills_in_seconds) && left[2].refills_in_seconds == 0);

        let reloaded =
            Limits::new(&toml::from_str("each.daily = 1\nteams = { per = [], daily = 1 }").unwrap());
        let left = reloaded.left(&config, &keys, &ledger, None, 9).await;
        assert_eq!((left.total, &*left.budgets[0].owner), (1, "everyone"));
    }
}
