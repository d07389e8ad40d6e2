//! Messages that wait for a listening stream, in bounded memory.

use std::collections::VecDeque;
use std::pin::pin;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::wire::Rope;

/// Once a reader is this far behind, an update replaces the one that waits on the same subject.
const BEHIND: usize = 64;
const MAX_MESSAGES: usize = 2048;
const MAX_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Inbox {
    waiting: Mutex<Waiting>,
    arrived: Notify,
    /// Each open stream holds a copy.
    pub readers: std::sync::Arc<()>,
}

#[derive(Default)]
struct Waiting {
    messages: VecDeque<(String, Rope)>,
    bytes: usize,
}

impl Inbox {
    pub fn push(&self, subject: &str, message: Rope) {
        let mut waiting = self.waiting.lock();
        if waiting.messages.len() >= BEHIND
            && let Some(at) = waiting.messages.iter().rposition(|(known, _)| known == subject)
        {
            waiting.remove(at);
        }
        while waiting.messages.len() >= MAX_MESSAGES || waiting.bytes > MAX_BYTES {
            waiting.remove(0);
        }
        waiting.bytes += message.len();
        waiting.messages.push_back((subject.to_owned(), message));
        self.arrived.notify_waiters();
    }

    pub fn has_reader(&self) -> bool {
        std::sync::Arc::strong_count(&self.readers) > 1
    }

    pub async fn next(&self) -> Rope {
        loop {
            let arrived = pin!(self.arrived.notified());
            if let Some(message) = self.waiting.lock().remove(0) {
                return message;
            }
            arrived.await;
        }
    }
}

impl Waiting {
    fn remove(&mut self, at: usize) -> Option<Rope> {
        let (_, message) = self.messages.remove(at)?;
        self.bytes -= message.len();
        Some(message)
    }
}
