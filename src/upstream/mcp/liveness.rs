//! Finds a child that has hung, so that the next call gets a new one.
//!
//! A child that owes an answer and is silent gets a ping. A server that does one thing at a time answers none while
//! it works, so it counts as hung only if it says nothing for as long as a call may take after that ping.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::wire::{Message, Method};

const LONGEST_SILENCE: Duration = Duration::from_secs(10);
/// What a ping gets beyond the time of a call.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Liveness {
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

    /// Called about once a second. If a ping is due, returns how long it may take, and then [`survived`](Self::survived)
    /// must be called. `timeout` is how long a call may go without an answer.
    pub fn ping_due(&self, has_calls: bool, timeout: Duration) -> Option<Duration> {
        if self.probing.load(Relaxed) {
            return None;
        }
        let mut silent_since = self.silent_since.lock();
        if self.heard.swap(false, Relaxed) {
            *silent_since = None;
        }
        if self.abandoned.swap(false, Relaxed) || has_calls {
            silent_since.get_or_insert_with(Instant::now);
        }
        silent_since.filter(|since| since.elapsed() >= LONGEST_SILENCE.min(timeout / 4))?;
        self.probing.store(true, Relaxed);
        Some(timeout.saturating_add(GRACE))
    }

    /// Ends a ping, and says whether the server has shown meanwhile that it works.
    pub fn survived(&self) -> bool {
        let heard = self.heard.load(Relaxed);
        self.probing.store(false, Relaxed);
        heard
    }
}
