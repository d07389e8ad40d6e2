//! Follows the store's feed, in which any replica or command says which callers have changed.

use tokio::sync::Notify;

use crate::gateway::parts::Gateway;
use crate::store::Change;
use crate::telemetry::audit::{Actor, Event};

/// Never returns. It raises `revoked` when the revocations may have changed.
pub(super) async fn follow(gateway: &Gateway, revoked: &Notify) {
    let (mut feed, logins) = (gateway.feed.reader(), &gateway.environment.accounts.logins);
    loop {
        for change in feed.next().await {
            let policy = gateway.policy.load_full();
            match change {
                Change::Account { caller, upstream } => {
                    logins.of(&caller).catch_up(Some(&upstream)).await;
                    policy.source(&upstream).inspect(|source| source.upstream.forget_account(&caller));
                    gateway.people.forget_account(&caller, &upstream);
                }
                Change::Revoked { caller } => {
                    tracing::info!(caller, "caller revoked");
                    Event::new("revocation_applied", Actor::default()).named(&caller).record(&gateway.audit);
                    revoked.notify_one();
                }
                Change::SignedOut { record } => {
                    revoked.notify_one();
                    // Renews this replica's copy, which must not bring the sign-in back after Redis has lost it.
                    drop(gateway.sign_ins.get(&record).await);
                }
                Change::Missed => {
                    revoked.notify_one();
                    logins.catch_up(None).await;
                    policy.upstreams().for_each(|upstream| upstream.doubt_accounts());
                    gateway.people.forget_all_accounts();
                }
            }
        }
    }
}
