//! Counts of calls, and of those that went wrong.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use crate::telemetry::Outcome;

#[derive(Default, Clone)]
pub struct Tally {
    pub calls: u64,
    pub failures: u64,
    pub refusals: u64,
    pub last_failure: Option<Arc<Trouble>>,
    pub last_refusal: Option<Arc<Trouble>>,
}

/// A failure or a refusal.
pub struct Trouble {
    pub at: Instant,
    pub outcome: Outcome,
    /// It never quotes a result.
    pub reason: Option<String>,
}

impl Trouble {
    /// Absent if the outcome is neither.
    #[inline]
    pub fn of<'a>(
        outcome: Outcome,
        at: impl FnOnce() -> Instant,
        reason: impl FnOnce() -> Option<Cow<'a, str>>,
    ) -> Option<Arc<Self>> {
        let reason = match outcome {
            Outcome::Ok | Outcome::InputRequired | Outcome::Cancelled => return None,
            Outcome::ToolError => None,
            Outcome::Failed | Outcome::Refused | Outcome::RateLimited => reason(),
        };
        Some(Arc::new(Self { at: at(), outcome, reason: reason.map(|reason| format!("{reason:.300}")) }))
    }
}

impl Tally {
    pub fn errors(&self) -> u64 {
        self.failures + self.refusals
    }

    #[inline]
    pub(super) fn count(&mut self, trouble: &Option<Arc<Trouble>>) {
        self.calls += 1;
        if let Some(trouble) = trouble {
            let (count, last) = match trouble.outcome {
                Outcome::ToolError | Outcome::Failed => (&mut self.failures, &mut self.last_failure),
                _ => (&mut self.refusals, &mut self.last_refusal),
            };
            *count += 1;
            *last = Some(trouble.clone());
        }
    }

    pub(super) fn add(&mut self, other: Self) {
        let later = |a: Option<Arc<Trouble>>, b| a.into_iter().chain(b).max_by_key(|trouble| trouble.at);
        self.calls += other.calls;
        self.failures += other.failures;
        self.refusals += other.refusals;
        self.last_failure = later(self.last_failure.take(), other.last_failure);
        self.last_refusal = later(self.last_refusal.take(), other.last_refusal);
    }
}
