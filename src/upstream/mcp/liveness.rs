//! Finds a child that has hung, so that the next call gets a new one.
//!
//! A child that owes an answer and is silent gets a ping. A server that does one thing at a time answers none while
//! it works, so it counts as hung only if it says nothing for as long as a call may take after that ping.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Link, Loss, Request};
use crate::wire::{Message, Method};

const LONGEST_SILENCE: Duration = Duration::from_secs(10);
/// What a ping gets beyond the time of a call.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Liveness {
    /// Whether the server has shown that it works since the last check.
    heard: AtomicBool,
    /// Whether a request was given up since then. Its answer counts as owed, though nobody waits for it.
    abandoned: AtomicBool,
    probing: AtomicBool,
    silent_since: Mutex<Option<Instant>>,
}

impl Liveness {
    /// A hung server may well go on logging.
    pub fn hear(&self, message: &Message) {
        if message.method() != Method::Log {
            self.hear_answer();
        }
    }

    pub fn hear_answer(&self) {
        self.heard.store(true, Relaxed);
    }

    pub fn abandon(&self) {
        self.abandoned.store(true, Relaxed);
    }
}

impl Link {
    /// The least that a live server answers.
    pub(super) fn probe_method(&self) -> Method {
        if self.revision.get().is_some_and(|revision| revision.is_modern()) {
            Method::Discover
        } else {
            Method::Ping
        }
    }

    /// Called about once a second. `timeout` is how long a call may go without an answer.
    pub(super) fn check_alive(self: &Arc<Self>, timeout: Duration) {
        let liveness = &self.liveness;
        if liveness.probing.load(Relaxed) || self.revision.get().is_none() || self.closed.is_cancelled() {
            return;
        }
        let mut silent_since = liveness.silent_since.lock();
        if liveness.heard.swap(false, Relaxed) {
            *silent_since = None;
        }
        if liveness.abandoned.swap(false, Relaxed) || !self.router.lock().is_unused() {
            silent_since.get_or_insert_with(Instant::now);
        }
        if silent_since.is_some_and(|since| since.elapsed() >= LONGEST_SILENCE.min(timeout / 4)) {
            liveness.probing.store(true, Relaxed);
            tokio::spawn(self.clone().replace_if_silent(timeout.saturating_add(GRACE)));
        }
    }

    async fn replace_if_silent(self: Arc<Self>, patience: Duration) {
        drop(self.request(&Request::new(self.probe_method(), &|_| {}).within(patience)).await);
        if !self.liveness.heard.load(Relaxed) && !self.closed.is_cancelled() {
            tracing::warn!(upstream = &*self.shared.name, "child is hung, and will be replaced");
            self.life.ends(Loss::Hung);
            self.retire();
        }
        self.liveness.probing.store(false, Relaxed);
    }
}
