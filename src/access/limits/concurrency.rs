//! Caps on calls in flight in this process, each with a short queue that is served in order.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use futures_util::FutureExt;
use smallvec::SmallVec;
use smart_default::SmartDefault;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::shared::Lease;
use super::{Cap, Refusal};

#[derive(Default)]
pub struct ConcurrencyLimiter(DashMap<u64, CapState, foldhash::fast::RandomState>);

#[derive(Clone, Default)]
struct CapState {
    running: Slots,
    waiting: Slots,
}

#[derive(Clone, SmartDefault)]
struct Slots {
    #[default(Arc::new(Semaphore::new(0)))]
    free: Arc<Semaphore>,
    size: usize,
}

/// A call's slots in flight, until it is dropped.
#[derive(Default)]
pub struct Permits {
    /// Dropped first, so that the next call in this replica's queue finds the slot free.
    pub shared: Option<Lease>,
    own: SmallVec<[OwnedSemaphorePermit; 2]>,
}

impl ConcurrencyLimiter {
    /// A slot under every cap, if all have one now.
    pub fn try_acquire(&self, caps: &[Cap<'_>]) -> Option<Permits> {
        let mut permits = Permits::default();
        for cap in caps {
            permits.own.push(self.state(cap).running.free.try_acquire_owned().ok()?);
        }
        Some(permits)
    }

    /// Waits its turn at each cap, where the queue has room.
    pub async fn acquire(&self, caps: &[Cap<'_>]) -> Result<Permits, Refusal> {
        let mut permits = Permits::default();
        // All at once, since after a wait these caps may be out of date, and must resize nothing.
        let all: Vec<_> = caps.iter().map(|cap| self.state(cap)).collect();
        for (cap, state) in caps.iter().zip(all) {
            permits.own.push(state.acquire(cap.patience).await.ok_or_else(|| Refusal::full(cap))?);
        }
        Ok(permits)
    }

    /// Forgets the caps that no call holds or waits at.
    pub fn sweep(&self) {
        self.0.retain(|_, state| Arc::strong_count(&state.running.free) > 1);
    }

    fn state(&self, cap: &Cap<'_>) -> CapState {
        let mut state = self.0.entry(cap.key).or_default();
        state.running.resize(cap.in_flight);
        state.waiting.resize(cap.queue);
        state.clone()
    }
}

impl CapState {
    async fn acquire(self, patience: Duration) -> Option<OwnedSemaphorePermit> {
        if let Ok(permit) = self.running.free.clone().try_acquire_owned() {
            return Some(permit);
        }
        let _in_line = self.waiting.free.try_acquire().ok()?;
        tokio::time::timeout(patience, self.running.free.acquire_owned()).await.ok()?.ok()
    }
}

impl Slots {
    /// Those that are taken stay taken, and calls that wait already go ahead of a cut.
    fn resize(&mut self, size: usize) {
        let before = std::mem::replace(&mut self.size, size);
        if size > before {
            self.free.add_permits(size - before);
        } else if size < before {
            let surplus =
                self.free.clone().acquire_many_owned((before - size).try_into().unwrap_or(u32::MAX));
            let mut retiring = Box::pin(async move { surplus.await.map(OwnedSemaphorePermit::forget) });
            if (&mut retiring).now_or_never().is_none() {
                tokio::spawn(retiring);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cap(key: u64, patience: Duration) -> Cap<'static> {
        Cap { limit: "l", key, in_flight: 1, queue: 1, patience }
    }

    #[tokio::test]
    async fn the_queue_is_bounded_and_goes_ahead_of_newcomers() {
        let (limiter, caps) = (ConcurrencyLimiter::default(), [cap(1, Duration::from_secs(3600))]);
        let running = limiter.try_acquire(&caps).unwrap();
        // One that gives up leaves the queue.
        assert!(limiter.acquire(&caps).now_or_never().is_none());
        let mut queued = Box::pin(limiter.acquire(&caps));
        assert!((&mut queued).now_or_never().is_none());
        limiter.sweep();
        assert!(limiter.acquire(&caps).now_or_never().unwrap().is_err());
        drop(running);
        assert!(limiter.try_acquire(&caps).is_none());
        drop(queued.await.unwrap());
        limiter.sweep();
        assert!(limiter.0.is_empty());
    }

    #[tokio::test]
    async fn running_calls_count_when_a_cap_changes() {
        let limiter = ConcurrencyLimiter::default();
        let acquire =
            |in_flight, queue| limiter.try_acquire(&[Cap { in_flight, queue, ..cap(1, Duration::ZERO) }]);
        let first = acquire(1, 0).unwrap();
        assert!(acquire(1, 1).is_none());
        let second = acquire(2, 1).unwrap();
        assert!(acquire(2, 1).is_none() && acquire(1, 1).is_none());
        drop(first);
        assert!(acquire(1, 1).is_none());
        drop(second);
        assert!(acquire(1, 1).is_some());
    }

    #[tokio::test]
    async fn a_call_that_waits_in_vain_gives_back_its_other_slots() {
        let (limiter, caps) =
            (ConcurrencyLimiter::default(), [1, 2].map(|key| cap(key, Duration::from_millis(1))));
        let _running = limiter.try_acquire(&caps[1..]).unwrap();
        assert!(limiter.try_acquire(&caps).is_none() && limiter.acquire(&caps).await.is_err());
        assert!(limiter.try_acquire(&caps[..1]).is_some());
    }
}
