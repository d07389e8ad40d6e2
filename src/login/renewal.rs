//! A refresh at the provider, which outlives the client's request.
//!
//! A provider may replace its refresh token however late it answers, and whether or not the store is up. So a task of
//! its own waits for the answer, and lets nobody else spend the old token until the person's record has the new one.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::account::Account;
use super::provider::Doubt;
use super::{Authority, Error, person};

/// How long a client waits for the provider.
const PATIENCE: Duration = Duration::from_secs(10);
/// The last holder of a token's lock gives it back a moment after its answer.
const TURN_PATIENCE: Duration = Duration::from_secs(2);
const SAVE_PAUSE: Duration = Duration::from_millis(500);
const SAVE_PATIENCE: Duration = Duration::from_secs(3600);

impl Authority {
    /// Spends `token`, which is that of `account`. The caller holds the lock of the person `id`.
    pub(super) async fn renew(&self, id: &str, account: &mut Account, token: String) -> Result<(), Doubt> {
        let turn = self.kv.lock(&self.key("token-lock", &token), TURN_PATIENCE).await;
        let turn =
            turn.map_err(|why| Doubt::Outage(format!("an earlier refresh may be under way: {why}")))?;
        let (sender, answer) = oneshot::channel();
        let (authority, id, mut renewed) = (self.clone(), id.to_owned(), account.clone());
        tokio::spawn(async move {
            let provider = authority.caches.provider.get(&authority.issued).await;
            let outcome = async { renewed.refresh(&*provider?, &token).await }.await;
            let turn = Some(turn).filter(|_| renewed.refresh_token.as_ref() != Some(&token));
            let is_late = sender.send((renewed.clone(), outcome)).is_err();
            if is_late || turn.is_some() {
                authority.see_saved(&id, &token, &renewed).await;
            }
        });
        let Ok(Ok((renewed, outcome))) = timeout(PATIENCE, answer).await else {
            return Err(Doubt::Outage(format!("it has not answered within {} s", PATIENCE.as_secs())));
        };
        *account = renewed;
        outcome
    }

    /// Usually the client's request has saved it by the first look.
    async fn see_saved(&self, id: &str, spent: &str, renewed: &Account) {
        let (name, started) = (person::name(id), Instant::now());
        loop {
            sleep(SAVE_PAUSE).await;
            // An error is logged when it is made, so a long outage is waited out without one.
            if self.sign_ins.get(&self.key("person", &name)).await.is_err()
                && started.elapsed() < SAVE_PATIENCE
            {
                continue;
            }
            match self.catch_up(&name, spent, renewed).await {
                Ok(()) => return,
                Err(_) if started.elapsed() < SAVE_PATIENCE => {}
                Err(_) => return tracing::warn!(caller = id, "gave up saving the provider's refresh token"),
            }
        }
    }

    /// A record with another token than `spent` is newer, or has been deleted.
    async fn catch_up(&self, name: &str, spent: &str, renewed: &Account) -> Result<(), Error> {
        let is_behind = |account: &Account| account.refresh_token.as_deref() == Some(spent);
        if is_behind(&self.read(name).await?.account) {
            let mut locked = self.lock(name).await?;
            if is_behind(&locked.person.account) {
                locked.person.account.adopt(renewed);
                self.save(&locked).await?;
            }
        }
        Ok(())
    }
}
