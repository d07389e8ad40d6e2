//! The place of one owner's session: opened once for all who wait, with backoff, and under the cap.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::time::Instant;

use super::{Choice, Key, Pool};
use crate::upstream::http::Client;
use crate::upstream::mcp::{Backoff, Error, ErrorKind, Loss, Owner, Session};

/// A session that ends sooner than this counts as a failure.
const SETTLED: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Slot {
    pub session: ArcSwapOption<Session>,
    /// With its owner's credentials, where those are personal.
    pub client: Option<Arc<Client>>,
    /// Held while opening, so that many callers cause one handshake.
    attempts: tokio::sync::Mutex<Attempts>,
}

struct Attempts {
    backoff: Backoff,
    opened: Option<Instant>,
    not_before: Instant,
    error: Option<Error>,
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

impl Pool {
    /// Opens the session of `key`, or the `common` one if there is no key.
    pub(super) fn start(
        self: &Arc<Self>,
        key: Option<Key>,
        common: &Arc<Slot>,
        client: Option<Arc<Client>>,
        choice: Choice,
    ) -> impl Future<Output = Result<Arc<Session>, Error>> + use<> {
        let (slot, owner) = match key {
            Some(key) => {
                let empty = || Arc::new(Slot { client, ..Slot::default() });
                (self.slots.entry(key.clone()).or_insert_with(empty).clone(), key.0)
            }
            None => (common.clone(), self.main_owner.clone()),
        };
        // In a task of its own, so that a slow start survives a client that gives up and tries again.
        let upstream = self.clone();
        let opening =
            self.shared.environment.tasks.spawn(async move { upstream.ensure(&slot, &owner, choice).await });
        async move {
            let opened = opening.await.unwrap_or_else(|_| Err(Error::unavailable("is shutting down")));
            opened.map_err(Error::before_sending)
        }
    }

    /// A session on a replica that is not among the `choice` is replaced, but only once another has opened.
    pub(super) async fn ensure(
        &self,
        slot: &Arc<Slot>,
        owner: &Owner,
        choice: Choice,
    ) -> Result<Arc<Session>, Error> {
        let mut attempts = slot.attempts.lock().await;
        match slot.current() {
            Some(session) if choice.replicas.contains(&session.link.replica) => return Ok(session),
            Some(_) => attempts.opened = None,
            None => slot.session.store(None),
        }
        if let Some(error) = attempts.error.as_ref().filter(|_| Instant::now() < attempts.not_before) {
            return Err(error.clone());
        }
        match attempts.opened.take() {
            Some(opened) if opened.elapsed() >= SETTLED => attempts.backoff.reset(),
            Some(opened) => tokio::time::sleep_until(opened + attempts.backoff.fail()).await,
            None => {}
        }
        let is_main = Arc::ptr_eq(slot, &self.main);
        let is_common = is_main || self.lanes.iter().any(|lane| Arc::ptr_eq(slot, lane));
        let permit = if is_common { None } else { Some(Arc::new(self.make_room(owner).await?)) };
        let mut opened = Err(Error::unavailable("has no replica"));
        for (tried, &replica) in choice.replicas.iter().enumerate() {
            // A silent replica gets no more than a probe's time while there is another to try.
            let has_fallback = choice.has_fallback || tried + 1 < choice.replicas.len();
            let limit = has_fallback.then_some(choice.patience);
            opened = self.open(slot, owner, is_main, permit.clone(), replica, limit).await;
            if opened.is_ok() {
                break;
            }
        }
        match opened {
            Ok(_) if self.room.is_closed() => Err(Error::unavailable("is shutting down")),
            Ok(session) => {
                let session = Arc::new(session);
                (attempts.opened, attempts.error) = (Some(Instant::now()), None);
                slot.session.swap(Some(session.clone())).inspect(|replaced| replaced.link.retire());
                Ok(session)
            }
            Err(error) => {
                // Whoever is told to log in will try again the moment that is done.
                let wants_login =
                    matches!(error.kind, ErrorKind::Status(status) if matches!(status.as_u16(), 401 | 403));
                (attempts.not_before, attempts.error) =
                    (Instant::now() + attempts.backoff.fail(), (!wants_login).then(|| error.clone()));
                if !is_main {
                    self.shared.stale.notify_one();
                }
                Err(error)
            }
        }
    }
}

impl Slot {
    pub(super) fn current(&self) -> Option<Arc<Session>> {
        self.session.load_full().filter(|session| !session.link.is_lost())
    }

    /// When it was last used, if nothing holds it now.
    pub(super) fn idle_since(self: &Arc<Self>) -> Option<Instant> {
        let session = self
            .current()
            .filter(|session| Arc::strong_count(session) == 2 && Arc::strong_count(self) == 1)?;
        Some(session.link.router.lock().last_used)
    }

    pub(super) fn ends(&self, cause: Loss) {
        self.current().inspect(|session| session.link.life.ends(cause));
    }

    pub(super) fn forget_failure(&self) {
        drop(self.attempts.try_lock().map(|mut attempts| attempts.error = None));
    }

    pub(super) fn is_backing_off(&self) -> bool {
        let recent = |attempts: &Attempts| attempts.opened.unwrap_or(attempts.not_before).elapsed() < SETTLED;
        self.attempts.try_lock().is_ok_and(|attempts| recent(&attempts))
    }
}
