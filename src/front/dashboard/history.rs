//! The last five minutes of tool calls, for the charts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::telemetry::activity::{Activity, Latencies, Tally};

pub const STEP: Duration = Duration::from_secs(2);
const KEPT: usize = 150;
pub const SPAN: Duration = STEP.saturating_mul(KEPT as u32);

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
    pub fn start(activity: &'static Activity) -> Self {
        let samples = Arc::new(Mutex::new(VecDeque::with_capacity(KEPT)));
        let (written, mut before) = (samples.clone(), activity.totals());
        let sampler = tokio::spawn(async move {
            loop {
                let since = Instant::now();
                sleep(STEP).await;
                let (now, latencies) = (activity.totals(), activity.take_latencies());
                let mut samples = written.lock();
                if samples.len() == KEPT {
                    samples.pop_front();
                }
                samples.push_back(Sample::between(&before, &now, &latencies, since.elapsed()));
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
    fn between(before: &Tally, now: &Tally, latencies: &Latencies, span: Duration) -> Self {
        let rate = |before: u64, now: u64| now.saturating_sub(before) as f64 / span.as_secs_f64();
        Self {
            calls: rate(before.calls, now.calls),
            errors: rate(before.errors(), now.errors()),
            p50: latencies.quantile(0.5),
            p95: latencies.quantile(0.95),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_describes_only_its_own_step() {
        let totals = |calls, failures, refusals| Tally { calls, failures, refusals, ..Tally::default() };
        let (before, now, mut latencies) = (totals(100, 7, 2), totals(120, 8, 4), Latencies::default());
        let idle = Sample { calls: 0.0, errors: 0.0, p50: None, p95: None };
        assert_eq!(Sample::between(&now, &now, &latencies, STEP), idle);
        [1, 1, 3].into_iter().for_each(|seconds| latencies.add(Duration::from_secs(seconds)));
        let busy = Sample { calls: 10.0, errors: 1.5, p50: Some(1.0), p95: Some(3.0) };
        assert_eq!(Sample::between(&before, &now, &latencies, STEP), busy);
    }
}
