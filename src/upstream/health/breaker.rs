//! The circuit breaker of one node.
//!
//! Faults of requests only raise a suspicion, since one tool or one caller can cause any number of them. The breaker
//! opens when a probe fails too, and nothing else was answered meanwhile.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::upstream::error::Error;

const CLOSED: u8 = 0;
/// Closed, with a probe on its way.
const SUSPECT: u8 = 1;
const OPEN: u8 = 2;

#[derive(Default)]
pub struct Breaker {
    state: AtomicU8,
    /// Since the last probe.
    faults: AtomicUsize,
    faulted: Notify,
    /// The last failed probe.
    cause: Mutex<Option<(Instant, String)>>,
    /// How often it has opened since the metrics last took the count.
    trips: AtomicU64,
}

impl Breaker {
    pub fn is_open(&self) -> bool {
        self.state.load(Relaxed) == OPEN
    }

    /// When and why the last probe failed, while it is open.
    pub fn cause(&self) -> Option<(Instant, String)> {
        self.cause.lock().clone().filter(|_| self.is_open())
    }

    pub fn take_trips(&self) -> u64 {
        self.trips.swap(0, Relaxed)
    }

    pub fn observe<T>(&self, outcome: Result<T, Error>) -> Result<T, Error> {
        outcome.inspect(|_| self.answered()).inspect_err(|error| self.note(error))
    }

    /// For a healthy node this writes nothing.
    pub fn answered(&self) {
        if self.state.load(Relaxed) == SUSPECT {
            self.shift(SUSPECT, CLOSED);
        }
    }

    pub fn note(&self, error: &Error) {
        if error.is_fault {
            self.faults.fetch_add(1, Relaxed);
            self.faulted.notify_one();
        }
    }

    /// Returns when a probe is due: after this many faults, or at once if it is open.
    pub async fn suspect(&self, failures: usize) {
        while !self.is_open() && self.faults.load(Relaxed) < failures {
            self.faulted.notified().await;
        }
        self.shift(CLOSED, SUSPECT);
    }

    /// Takes a failed probe, and says whether that opened it.
    pub fn trip(&self, cause: &Error) -> bool {
        *self.cause.lock() = Some((Instant::now(), cause.detail.clone()));
        let opened = self.shift(SUSPECT, OPEN);
        self.trips.fetch_add(opened.into(), Relaxed);
        self.faults.store(0, Relaxed);
        opened
    }

    /// Says whether it was open.
    pub fn close(&self) -> bool {
        self.faults.store(0, Relaxed);
        self.state.swap(CLOSED, Relaxed) == OPEN
    }

    fn shift(&self, from: u8, to: u8) -> bool {
        self.state.compare_exchange(from, to, Relaxed, Relaxed).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn an_answer_during_the_probe_keeps_it_closed() {
        let (breaker, fault) = (Breaker::default(), Error::timed_out(std::time::Duration::from_secs(1)));
        assert!(breaker.suspect(1).now_or_never().is_none());
        breaker.note(&fault);
        assert!(breaker.suspect(1).now_or_never().is_some());
        assert!(breaker.observe(Ok(())).is_ok());
        assert!(!breaker.trip(&fault) && !breaker.is_open());
        breaker.note(&fault);
        assert!(breaker.suspect(1).now_or_never().is_some());
        assert!(breaker.trip(&fault) && breaker.is_open());
    }
}
