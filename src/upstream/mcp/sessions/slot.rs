//! The place of one owner's session, with the failures to open it.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::time::Instant;

use crate::upstream::credentials::{Client, IdentityDigest};
use crate::upstream::mcp::session::{Session, Usage};
use crate::upstream::{Backoff, Error, Loss, Owner};

/// A session that ends sooner than this counts as a failure.
pub const SETTLED: Duration = Duration::from_secs(10);

/// Whose slot it is. With the node, where requests are spread.
pub type Key = (Owner, Option<IdentityDigest>, Option<usize>);

#[derive(Default)]
pub struct Slot {
    pub session: ArcSwapOption<Session>,
    /// With its owner's credentials, where those are personal.
    pub client: Option<Arc<Client>>,
    /// Held while opening, so that many callers cause one handshake.
    pub attempts: tokio::sync::Mutex<Attempts>,
}

pub struct Attempts {
    pub backoff: Backoff,
    pub opened: Option<Instant>,
    pub not_before: Instant,
    pub error: Option<Error>,
}

impl Default for Attempts {
    fn default() -> Self {
        Self {
            backoff: Backoff::up_to(Duration::from_secs(5)),
            opened: None,
            not_before: Instant::now(),
            error: None,
        }
    }
}

impl Slot {
    pub fn current(&self) -> Option<Arc<Session>> {
        self.session.load_full().filter(|session| !session.link.is_lost())
    }

    /// How it was last used, if nothing holds it now.
    pub fn idle(self: &Arc<Self>) -> Option<Usage> {
        self.current()
            .filter(|session| Arc::strong_count(session) == 2 && Arc::strong_count(self) == 1)?
            .usage()
    }

    pub fn ends(&self, cause: Loss) {
        self.current().inspect(|session| session.link.record.ends(cause));
    }

    pub fn forget_failure(&self) {
        drop(self.attempts.try_lock().map(|mut attempts| attempts.error = None));
    }

    pub fn is_backing_off(&self) -> bool {
        let recent = |attempts: &Attempts| attempts.opened.unwrap_or(attempts.not_before).elapsed() < SETTLED;
        self.attempts.try_lock().is_ok_and(|attempts| recent(&attempts))
    }
}
