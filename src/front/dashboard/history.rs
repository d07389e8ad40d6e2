//! The last five minutes of tool calls, sampled from the metrics so that calls pay nothing for the charts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::gateway::Gateway;
use crate::telemetry::Totals;

pub const STEP: Duration = Duration::from_secs(2);
const KEPT: usize = 150;

pub struct History {
    samples: Arc<Mutex<VecDeque<Sample>>>,
    _sampler: AbortOnDropHandle<()>,
}

/// One step: rates for each second, and latencies in seconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Sample {
    calls: f64,
    errors: f64,
    p50: Option<f64>,
    p95: Option<f64>,
}

impl History {
    pub fn start(gateway: &'static Gateway) -> Self {
        let samples = Arc::new(Mutex::new(VecDeque::with_capacity(KEPT)));
        let (written, mut before) = (samples.clone(), gateway.metrics.totals());
        let sampler = tokio::spawn(async move {
            loop {
                let since = Instant::now();
                sleep(STEP).await;
                let (now, mut samples) = (gateway.metrics.totals(), written.lock());
                if samples.len() == KEPT {
                    samples.pop_front();
                }
                samples.push_back(Sample::between(&before, &now, since.elapsed()));
                before = now;
            }
        });
        Self { samples, _sampler: AbortOnDropHandle::new(sampler) }
    }

    /// Oldest first.
    pub fn samples(&self) -> VecDeque<Sample> {
        self.samples.lock().clone()
    }
}

impl Sample {
    fn between(before: &Totals, now: &Totals, span: Duration) -> Self {
        let gained = |before: u64, now: u64| now.saturating_sub(before) as f64;
        let buckets = before.within.iter().zip(&now.within);
        let within: Vec<_> = buckets.map(|(before, now)| (now.0, gained(before.1, now.1))).collect();
        Self {
            calls: gained(before.calls, now.calls) / span.as_secs_f64(),
            errors: gained(before.errors, now.errors) / span.as_secs_f64(),
            p50: quantile(0.5, &within),
            p95: quantile(0.95, &within),
        }
    }
}

/// Interpolates within a bucket, as Prometheus does.
fn quantile(share: f64, within: &[(f64, f64)]) -> Option<f64> {
    let rank = share * within.last().filter(|(_, all)| *all > 0.0)?.1;
    let at = within.iter().position(|(_, count)| *count >= rank)?;
    let ((low, below), (high, count)) = (at.checked_sub(1).map_or((0.0, 0.0), |at| within[at]), within[at]);
    Some(low + (high - low) * (rank - below) / (count - below))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_describes_only_its_own_step() {
        let totals = |calls, errors, counts: [u64; 3]| Totals {
            calls,
            errors,
            within: [1.0, 2.0, 4.0].into_iter().zip(counts).collect(),
        };
        let (before, now) = (totals(100, 7, [100, 100, 100]), totals(120, 8, [100, 116, 120]));
        let busy = Sample { calls: 10.0, errors: 0.5, p50: Some(1.625), p95: Some(3.5) };
        assert_eq!(Sample::between(&before, &now, STEP), busy);
        assert_eq!(
            Sample::between(&now, &now, STEP),
            Sample { calls: 0.0, errors: 0.0, p50: None, p95: None }
        );
    }
}
