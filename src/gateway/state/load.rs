//! The requests in progress: their bound under overload, and the wait for their end when the gateway stops.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use prometheus::IntCounter;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::threads::{self, PerThread};
use crate::wire::{RpcError, code};

const DRAIN_POLL: Duration = Duration::from_millis(20);
/// How long the errors of requests that are cut off may take to write.
const LAST_ERRORS: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Load {
    threads: PerThread<ThreadLoad>,
    /// How many requests were beyond their thread's even share of the limit. With none, all are within the limit.
    beyond_share: AtomicUsize,
    is_stopping: AtomicBool,
    is_draining: AtomicBool,
    is_overdue: AtomicBool,
}

#[derive(Default)]
struct ThreadLoad {
    requests: AtomicUsize,
    /// Each thread has a signal of its own, so that requests on different cores share no lock.
    alerted: Notify,
}

/// Counts a request as in progress until it is dropped.
pub struct Admission {
    own: &'static AtomicUsize,
    beyond_share: Option<&'static AtomicUsize>,
}

impl Load {
    pub(super) fn admit(
        &'static self,
        limit: usize,
        continues: bool,
        refusals: &IntCounter,
    ) -> Result<Admission, RpcError> {
        let own = &self.threads.own().requests;
        let is_beyond = own.fetch_add(1, Ordering::SeqCst) >= limit / threads::count();
        let beyond_share = is_beyond.then_some(&self.beyond_share);
        beyond_share.inspect(|count| _ = count.fetch_add(1, Ordering::Relaxed));
        let admission = Admission { own, beyond_share };
        if self.is_draining() && !continues {
            return Err(busy("This gateway is stopping"));
        }
        let room = if continues { 2 * limit } else { limit };
        if self.beyond_share.load(Ordering::Relaxed) > 0 && self.requests() > room {
            refusals.inc();
            return Err(busy(&format!(
                "The gateway is at its limit of {limit} requests (server.max_requests)"
            )));
        }
        Ok(admission)
    }

    pub fn requests(&self) -> usize {
        self.threads.all().map(|thread| thread.requests.load(Ordering::SeqCst)).sum()
    }

    pub fn begin_stopping(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    /// Refuses new requests, and waits for those in progress and then for `last`. Cuts them off after `limit`.
    pub fn drain(&self, limit: Duration, last: impl Future<Output = ()>) -> impl Future<Output = ()> {
        self.is_draining.store(true, Ordering::Relaxed);
        tracing::info!(requests = self.requests(), "draining");
        async move {
            let mut finished = pin!(async {
                while self.requests() > 0 {
                    sleep(DRAIN_POLL).await;
                }
                last.await;
            });
            if timeout(limit, &mut finished).await.is_err() {
                tracing::warn!(
                    requests = self.requests(),
                    "server.drain_timeout is over, so requests are cut off"
                );
                self.is_overdue.store(true, Ordering::SeqCst);
                self.alert();
                drop(timeout(LAST_ERRORS, finished).await);
            }
        }
    }

    /// Whether a drain is out of time.
    pub fn is_overdue(&self) -> bool {
        self.is_overdue.load(Ordering::SeqCst)
    }

    /// Has all that waits in [`until`](Self::until) look again.
    pub fn alert(&self) {
        self.threads.all().for_each(|thread| thread.alerted.notify_waiters());
    }

    /// Returns what `look` finds, now or after an alert.
    pub async fn until<T>(&self, look: impl Fn() -> Option<T>) -> T {
        loop {
            let alerted = self.threads.own().alerted.notified();
            if let Some(found) = look() {
                return found;
            }
            alerted.await;
        }
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.own.fetch_sub(1, Ordering::Relaxed);
        self.beyond_share.inspect(|count| _ = count.fetch_sub(1, Ordering::Relaxed));
    }
}

pub(super) fn busy(cause: &str) -> RpcError {
    RpcError::new(code::BUSY, format!("{cause}. The request did not run. Try again in a second."))
}
