//! Calls, failures and refusals by tool, by caller and by limit, and what is left of each budget.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;

use crate::access::BudgetsLeft;
use crate::front::dashboard::history::SPAN;
use crate::gateway::Gateway;
use crate::telemetry::activity::{Tables, Tally, Trouble};

const MAX_BUDGETS: usize = 2000;
const MAX_FAILING: usize = 5;

/// There may be thousands of rows, so they are written with no tree of JSON values between.
#[derive(Serialize)]
pub struct Activity<'a> {
    totals: Row<'a>,
    tools: Vec<Row<'a>>,
    callers: Vec<Row<'a>>,
    limits: Vec<Row<'a>>,
    has_dropped_tools: bool,
    has_dropped_callers: bool,
    budgets: BudgetsLeft,
}

#[derive(Serialize)]
pub struct Row<'a> {
    id: &'a str,
    /// A caller's own name, or that of the caller whom a limit last refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    /// A caller's.
    #[serde(skip_serializing_if = "Option::is_none")]
    roles: Option<&'a [String]>,
    calls: u64,
    failures: u64,
    refusals: u64,
    last_failure: Option<Last<'a>>,
    last_refusal: Option<Last<'a>>,
}

#[derive(Serialize)]
struct Last<'a> {
    age: f64,
    outcome: &'static str,
    reason: Option<&'a str>,
}

pub async fn activity(gateway: &Gateway) -> serde_json::Result<String> {
    let budgets = gateway.budgets_left(MAX_BUDGETS).await;
    let (tables, policy, none) =
        (gateway.metrics.activity.tables(), gateway.snapshot().policy.clone(), Tally::default());
    let callers = tables.callers.rows().filter(|(_, row)| row.tally.calls > 0);
    let limits: BTreeSet<&str> =
        policy.limits.names().chain(tables.limits.rows().map(|(name, _)| name)).collect();
    let limits = limits.into_iter().map(|name| match tables.limits.get(name) {
        Some(row) => Row { name: Some(caller_name(&tables, &row.about)), ..Row::new(name, &row.tally) },
        None => Row::new(name, &none),
    });
    serde_json::to_string(&Activity {
        totals: Row::new("", &tables.totals),
        tools: tables.tools.rows().map(|(name, row)| Row::new(name, &row.tally)).collect(),
        callers: callers
            .map(|(id, row)| Row {
                name: Some(&row.about.name),
                roles: Some(&row.about.roles),
                ..Row::new(id, &row.tally)
            })
            .collect(),
        limits: limits.collect(),
        has_dropped_tools: tables.tools.has_dropped(),
        has_dropped_callers: tables.callers.has_dropped(),
        budgets,
    })
}

/// The tools with the most failures. Those that failed within the charts' span come first, since they explain the charts.
pub(super) fn failing_tools(tables: &Tables) -> Vec<Row<'_>> {
    let mut failing: Vec<_> = tables.tools.rows().filter(|(_, row)| row.tally.failures > 0).collect();
    failing.sort_by_cached_key(|(name, row)| {
        let is_recent = row.tally.last_failure.as_ref().is_some_and(|last| last.at.elapsed() < SPAN);
        (Reverse((is_recent, row.tally.failures)), *name)
    });
    failing.into_iter().take(MAX_FAILING).map(|(name, row)| Row::new(name, &row.tally)).collect()
}

/// Its id, if it has no row.
pub(super) fn caller_name<'a>(tables: &'a Tables, id: &'a str) -> &'a str {
    tables.callers.get(id).map_or(id, |row| &row.about.name)
}

impl<'a> Row<'a> {
    fn new(id: &'a str, tally: &'a Tally) -> Self {
        let last = |trouble: &'a Trouble| Last {
            age: trouble.at.elapsed().as_secs_f64(),
            outcome: trouble.outcome.as_str(),
            reason: trouble.reason.as_deref(),
        };
        Self {
            id,
            name: None,
            roles: None,
            calls: tally.calls,
            failures: tally.failures,
            refusals: tally.refusals,
            last_failure: tally.last_failure.as_deref().map(last),
            last_refusal: tally.last_refusal.as_deref().map(last),
        }
    }
}
