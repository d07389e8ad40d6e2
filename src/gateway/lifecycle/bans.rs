//! Follows the revocations in the store, and ends what a caller has here once it is revoked or blocked.
//!
//! Requests, streams and subscriptions end themselves: each judges its caller again after an alert.

use std::io;
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::changes;
use crate::gateway::parts::Gateway;
use crate::store::{Change, Revocations};

/// How long the start waits for a store that is silent. Tokens are refused until it has answered.
const FIRST_READ_WAIT: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_millis(250);
/// For a revocation that was stored and never announced.
const READ_EVERY: Duration = Duration::from_secs(30);
/// Time for calls to be cancelled upstream, before their sessions go.
const CANCELLING: Duration = Duration::from_millis(50);

impl Gateway {
    /// Returns once the revocations are known, or the store has failed to give them.
    pub async fn follow_revocations(&'static self) {
        let (tried, first_try) = oneshot::channel();
        self.spawn(self.keep_revocations(tried));
        if self.has_auth() {
            drop(timeout(FIRST_READ_WAIT, first_try).await);
        }
    }

    /// Has every request and stream judge its caller again, and then ends what the banned callers have left.
    pub(super) fn cut_off(&'static self, is_banned: impl Fn(&str) -> bool + Send + 'static) {
        self.load.alert();
        self.spawn(async move {
            sleep(CANCELLING).await;
            self.calls.bridge.rounds.parking.drop_calls_of(&is_banned);
            self.every_upstream().iter().for_each(|upstream| upstream.end_sessions_of_all(&is_banned));
        });
    }

    fn has_auth(&self) -> bool {
        self.current().policy.config.auth.is_some()
    }

    async fn keep_revocations(&'static self, tried: oneshot::Sender<()>) {
        let mut swapped = self.swapped.subscribe();
        while !self.has_auth() && swapped.changed().await.is_ok() {}
        let revoked = Notify::new();
        tokio::join!(changes::follow(self, &revoked), self.keep_reading(&revoked, tried));
    }

    async fn keep_reading(&'static self, revoked: &Notify, tried: oneshot::Sender<()>) {
        let (mut tried, mut was_failing) = (Some(tried), false);
        loop {
            let outcome = self.read_revocations().await;
            tried.take();
            if let (Err(error), false) = (&outcome, was_failing) {
                let is_informed = self.current().policy.identities.bans.revocations().is_some();
                let effect = if is_informed { "new ones are missed" } else { "tokens get 503" };
                tracing::error!(%error, "cannot read the revocations, so {effect} until that works");
            }
            was_failing = outcome.is_err();
            match outcome {
                Ok(()) => drop(timeout(READ_EVERY, revoked.notified()).await),
                Err(_) => sleep(RETRY_EVERY).await,
            }
        }
    }

    async fn read_revocations(&'static self) -> io::Result<()> {
        let stored = Revocations::read(&self.kv).await?;
        let identities = self.current().policy.identities.clone();
        let before = identities.bans.revocations();
        let known = before.iter().fold(stored.clone(), |known, before| known.merged(before));
        if before.as_deref() != Some(&known) {
            identities.bans.set_revocations(known.clone());
            if let Some(before) = before {
                let known = known.clone();
                self.cut_off(move |caller| known.adds(caller, &before));
            }
        }
        if known != stored {
            known.store(&self.kv).await?;
            // A replica that has started since the loss knows none of them.
            self.feed.announce(&Change::Missed).await?;
            tracing::warn!("the store had lost revocations, and they were written again");
        }
        Ok(())
    }
}
