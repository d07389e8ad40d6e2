//! Caps on calls in flight in this process, each with a short queue that is served in order.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use futures_util::FutureExt;
use smallvec::SmallVec;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::shared::Lease;
use super::{Cap, Refusal};

#[derive(Default)]
pub struct Gates(DashMap<u64, Gate, foldhash::fast::RandomState>);

#[derive(Clone, Default)]
struct Gate {
    running: Places,
    waiting: Places,
}

#[derive(Clone)]
struct Places {
    free: Arc<Semaphore>,
    size: usize,
}

/// A call's places in flight, until it is dropped.
#[derive(Default)]
pub struct Permits {
    /// Dropped first, so that the next call in this replica's queue finds the place free.
    pub shared: Option<Lease>,
    own: SmallVec<[OwnedSemaphorePermit; 2]>,
}

impl Gates {
    /// A place under every cap, if all have one now.
    pub fn try_enter(&self, caps: &[Cap<'_>]) -> Option<Permits> {
        caps.iter()
            .map(|cap| self.gate(cap).running.free.try_acquire_owned().ok())
            .collect::<Option<_>>()
            .map(|own| Permits { own, shared: None })
    }

    /// Waits its turn at each cap, where the queue has room.
    pub async fn enter(&self, caps: &[Cap<'_>]) -> Result<Permits, Refusal> {
        let mut permits = Permits::default();
        // All at once, since after a wait these caps may be out of date, and must resize nothing.
        let gates: Vec<_> = caps.iter().map(|cap| self.gate(cap)).collect();
        for (cap, gate) in caps.iter().zip(gates) {
            permits.own.push(gate.pass(cap.patience).await.ok_or_else(|| Refusal::full(cap))?);
        }
        Ok(permits)
    }

    /// Forgets gates that no call holds or waits at.
    pub fn sweep(&self) {
        self.0.retain(|_, gate| Arc::strong_count(&gate.running.free) > 1);
    }

    fn gate(&self, cap: &Cap<'_>) -> Gate {
        let mut gate = self.0.entry(cap.key).or_default();
        gate.running.resize(cap.in_flight);
        gate.waiting.resize(cap.queue);
        gate.clone()
    }
}

impl Gate {
    async fn pass(self, patience: Duration) -> Option<OwnedSemaphorePermit> {
        if let Ok(permit) = self.running.free.clone().try_acquire_owned() {
            return Some(permit);
        }
        let _in_line = self.waiting.free.try_acquire().ok()?;
        tokio::time::timeout(patience, self.running.free.acquire_owned()).await.ok()?.ok()
    }
}

impl Places {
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

impl Default for Places {
    fn default() -> Self {
        Self { free: Semaphore::new(0).into(), size: 0 }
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
        let (gates, caps) = (Gates::default(), [cap(1, Duration::from_secs(3600))]);
        let running = gates.try_enter(&caps).unwrap();
        // One that gives up leaves its place in the queue.
        assert!(gates.enter(&caps).now_or_never().is_none());
        let mut queued = Box::pin(gates.enter(&caps));
        assert!((&mut queued).now_or_never().is_none());
        gates.sweep();
        assert!(gates.enter(&caps).now_or_never().unwrap().is_err());
        drop(running);
        assert!(gates.try_enter(&caps).is_none());
        drop(queued.await.unwrap());
        gates.sweep();
        assert!(gates.0.is_empty());
    }

    #[tokio::test]
    async fn running_calls_count_when_a_cap_changes() {
        let gates = Gates::default();
        let enter = |in_flight, queue| gates.try_enter(&[Cap { in_flight, queue, ..cap(1, Duration::ZERO) }]);
        let first = enter(1, 0).unwrap();
        assert!(enter(1, 1).is_none());
        let second = enter(2, 1).unwrap();
        assert!(enter(2, 1).is_none() && enter(1, 1).is_none());
        drop(first);
        assert!(enter(1, 1).is_none());
        drop(second);
        assert!(enter(1, 1).is_some());
    }

    #[tokio::test]
    async fn a_call_that_waits_in_vain_gives_back_its_other_places() {
        let (gates, caps) = (Gates::default(), [1, 2].map(|key| cap(key, Duration::from_millis(1))));
        let _running = gates.try_enter(&caps[1..]).unwrap();
        assert!(gates.try_enter(&caps).is_none() && gates.enter(&caps).await.is_err());
        assert!(gates.try_enter(&caps[..1]).is_some());
    }
}
