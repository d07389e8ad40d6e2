//! The time that requests spend in the gateway itself. Under load it is sampled, since reading the clock twice for each
//! stretch of work is a noticeable share of a small call.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

/// This many stretches are all timed after each reading, so a quiet gateway's figure is exact.
const ALL_TIMED: u64 = 32;
/// One in this many of the rest stands for them all. A prime does not fall in step with the stretches of a call.
const SAMPLE_EVERY: u64 = 17;

/// One thread's work since the last reading.
#[derive(Default)]
pub(super) struct Work {
    stretches: AtomicU64,
    nanos: AtomicU64,
}

/// Counts the time until it is dropped.
pub struct WorkTimer<'a> {
    nanos: &'a AtomicU64,
    started: Instant,
    weight: u64,
}

impl Work {
    pub fn start(&self) -> Option<WorkTimer<'_>> {
        let weight = match self.stretches.fetch_add(1, Relaxed).checked_sub(ALL_TIMED) {
            None => 1,
            // The middle of each run, so that a run that a reading cuts short adds no bias.
            Some(later) if later % SAMPLE_EVERY == SAMPLE_EVERY / 2 => SAMPLE_EVERY,
            Some(_) => return None,
        };
        Some(WorkTimer { nanos: &self.nanos, started: Instant::now(), weight })
    }

    pub fn take(&self) -> Duration {
        self.stretches.store(0, Relaxed);
        Duration::from_nanos(self.nanos.swap(0, Relaxed))
    }
}

impl Drop for WorkTimer<'_> {
    fn drop(&mut self) {
        self.nanos.fetch_add(self.started.elapsed().as_nanos() as u64 * self.weight, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn little_work_is_timed_exactly_and_much_work_is_estimated() {
        let work = Work::default();
        // Each call has a short and a long stretch.
        for (calls, most_error) in [(1000, 0.01), (10, 0.0)] {
            for millis in [1, 9].repeat(calls) {
                let _timer = work.start();
                tokio::time::advance(Duration::from_millis(millis)).await;
            }
            let share = work.take().as_millis() as f64 / (calls * 10) as f64;
            assert!((share - 1.0).abs() <= most_error, "{calls}: {share}");
        }
    }
}
