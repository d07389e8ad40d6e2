//! One run of `take.lua`, which charges budgets and takes slots in Redis: all of them, or none.

use std::sync::LazyLock;
use std::time::Duration;

use redis::{Script, ScriptInvocation};

use super::Budget;
use super::ledger::Terms;
use crate::store::{Down, Redis};

/// Lua's numbers come back as 64-bit integers.
const MAX_DEBT: u64 = 1 << 62;

static TAKE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("take.lua")));

/// Its budgets must all be given before its caps.
pub(super) struct Take(ScriptInvocation<'static>);

/// Names one call over all its attempts, so that it keeps its turn at a full cap.
pub struct Waiter {
    pub call: u64,
    /// For how long it has waited, if it may go on waiting.
    pub waited: Option<Duration>,
}

impl Take {
    pub fn new(budgets: usize, Waiter { call, waited }: Waiter, lease_ms: u64) -> Self {
        let mut script = TAKE.arg(budgets);
        script.arg(call).arg(lease_ms).arg(waited.map_or(-1, |waited| waited.as_micros() as i64));
        Self(script)
    }

    /// A run that takes nothing and writes nothing.
    pub fn only_reading(budgets: usize) -> Self {
        Self::new(budgets, Waiter { call: 0, waited: None }, 0)
    }

    /// `debt` is what the replica knows of, in case Redis has lost it.
    pub fn budget(&mut self, key: &str, terms: &Terms, debt: u64) {
        let left_ms = terms.period.map_or(0, |(_, left)| left.div_ceil(1_000_000));
        self.0.key(key).arg(terms.cost).arg(terms.allowance.min(MAX_DEBT)).arg(debt).arg(left_ms);
    }

    pub fn cap(&mut self, key: &str, size: usize) {
        self.0.key(key).key(format!("{key}:next")).arg(size);
    }

    /// Whether it took, the number of a cap that is full, and each budget's debt before.
    pub async fn run(&self, redis: &Redis) -> Result<(bool, usize, Vec<u64>), Down> {
        redis.run_once(&self.0).await
    }

    /// Each budget's debt, for a run that is [`only_reading`](Self::only_reading). It holds up no call's connection.
    pub async fn read(&self, redis: &Redis) -> Result<Vec<u64>, Down> {
        redis.run_bulk(&self.0).await
    }
}

pub(super) fn key(redis: &Redis, budget: &Budget<'_>, terms: &Terms) -> String {
    redis.key(format_args!("budget:{:016x}:{}", budget.key, terms.last_day()))
}
