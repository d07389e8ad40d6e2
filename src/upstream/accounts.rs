//! Callers' own accounts at an upstream, as the rest of the gateway sees them.

use tokio::time::timeout;

use super::backend::Lists;
use super::credentials::{Account, Clients, Principal};
use super::error::Error;
use super::instance::Upstream;
use super::records::READ_WAIT;

impl Upstream {
    /// Whether each caller connects an account of their own. It may turn true while the gateway runs.
    pub fn takes_accounts(&self) -> bool {
        self.context.clients.as_ref().is_some_and(Clients::takes_accounts)
    }

    /// Whether this caller's requests go out with their own account, or else with none.
    pub fn takes_account_of(&self, caller: Principal<'_>) -> bool {
        self.context.clients.as_ref().is_some_and(|clients| clients.takes_account_of(caller))
    }

    /// Returns once it [takes accounts](Self::takes_accounts).
    pub async fn until_it_takes_accounts(&self) {
        match &self.context.clients {
            Some(clients) => clients.demand().known.cancelled().await,
            None => std::future::pending().await,
        }
    }

    /// Learns whether callers have connected accounts under an earlier process.
    pub async fn recall_accounts(&self) {
        let Some(clients) = self.context.clients.as_ref().filter(|it| it.demand().is_open_question()) else {
            return;
        };
        let in_use = timeout(READ_WAIT, self.context.environment.accounts.are_in_use(&clients.url())).await;
        if matches!(in_use, Ok(Ok(true))) {
            clients.demand().note();
        }
    }

    pub fn account<'a>(&'a self, caller: &'a str) -> Option<Account<'a>> {
        let clients = self.context.clients.as_ref().filter(|clients| clients.takes_accounts())?;
        Some(clients.account(&self.context.environment.accounts, caller))
    }

    /// Drops the tokens and the sessions of an account that has been connected or disconnected.
    pub fn forget_account(&self, caller: &str) {
        if let Some(clients) = &self.context.clients {
            clients.demand().note();
            clients.forget_account(caller);
            self.sessions().inspect(|sessions| sessions.retire_sessions_of(caller));
        }
    }

    /// Has every account read from the store again before its next use.
    pub fn doubt_accounts(&self) {
        self.context.clients.iter().for_each(Clients::doubt_accounts);
    }

    /// What it offers this caller's account. `None` if its kind lists the same for everyone.
    pub async fn list_for(&self, caller: &Principal<'_>) -> Result<Option<Lists>, Error> {
        self.failover(None, None).reopening().run(|failover| self.backend.list_for(failover, caller)).await
    }
}
