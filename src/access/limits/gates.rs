//! Caps on calls in flight in this process, each with a short queue that is served in order.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use smallvec::SmallVec;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::shared::Lease;
use super::{Cap, Refusal};

/// A cap whose sizes change gets a new gate.
#[derive(Default)]
pub struct Gates(DashMap<(u64, usize, usize), Gate, foldhash::fast::RandomState>);

#[derive(Clone)]
struct Gate {
    running: Arc<Semaphore>,
    waiting: Arc<Semaphore>,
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
            .map(|cap| self.gate(cap).running.try_acquire_owned().ok())
            .collect::<Option<_>>()
            .map(|own| Permits { own, shared: None })
    }

    /// Waits its turn at each cap, where the queue has room.
    pub async fn enter(&self, caps: &[Cap<'_>]) -> Result<Permits, Refusal> {
        let mut permits = Permits::default();
        for cap in caps {
            permits.own.push(self.gate(cap).pass(cap.patience).await.ok_or_else(|| Refusal::full(cap))?);
        }
        Ok(permits)
    }

    /// Forgets gates that no call holds or waits at.
    pub fn sweep(&self) {
        self.0.retain(|_, gate| Arc::strong_count(&gate.running) > 1);
    }

    fn gate(&self, cap: &Cap<'_>) -> Gate {
        let new = || Gate {
            running: Semaphore::new(cap.in_flight).into(),
            waiting: Semaphore::new(cap.queue).into(),
        };
        self.0.entry((cap.key, cap.in_flight, cap.queue)).or_insert_with(new).clone()
    }
}

impl Gate {
    async fn pass(self, patience: Duration) -> Option<OwnedSemaphorePermit> {
        if let Ok(permit) = self.running.clone().try_acquire_owned() {
            return Some(permit);
        }
        let _in_line = self.waiting.try_acquire().ok()?;
        tokio::time::timeout(patience, self.running.acquire_owned()).await.ok()?.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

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
    async fn a_call_that_waits_in_vain_gives_back_its_other_places() {
        let (gates, caps) = (Gates::default(), [1, 2].map(|key| cap(key, Duration::from_millis(1))));
        let _running = gates.try_enter(&caps[1..]).unwrap();
        assert!(gates.try_enter(&caps).is_none() && gates.enter(&caps).await.is_err());
        assert!(gates.try_enter(&caps[..1]).is_some());
    }
}
