//! Finds the session for a request, and chooses the replica for one that must be opened.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Key, Pool};
use crate::upstream::credentials::Acting;
use crate::upstream::health::{Candidates, Failover, Retry};
use crate::upstream::http::Client;
use crate::upstream::mcp::Session;
use crate::upstream::{Error, Principal, Requester};

/// The replicas to try for a session.
pub(super) struct Choice {
    /// In order, and never empty.
    pub replicas: Candidates,
    /// Whether there are others to try if all of these fail.
    pub has_fallback: bool,
    /// How long a silent replica gets while there is another to try.
    pub patience: Duration,
}

impl Choice {
    fn of(replicas: Candidates, failover: &Failover<'_>) -> Self {
        Self { replicas, has_fallback: false, patience: failover.settings.probe_timeout }
    }
}

impl Pool {
    /// The session that serves this client of this caller.
    pub async fn session(
        self: &Arc<Self>,
        failover: &mut Failover<'_>,
        caller: Principal<'_>,
        client: &Requester,
    ) -> Result<Arc<Session>, Error> {
        self.shared.admit(caller)?;
        let (key, own_client) = match self.shared.personal_clients() {
            Some(clients) => {
                let Acting { client: own, caller, persona } = clients.acting_for(caller)?;
                (self.own_key(&caller, client).map(|(owner, ..)| (owner, Some(persona), None)), Some(own))
            }
            None => (self.own_key(caller.id, client), None),
        };
        let current = (!self.spreads()).then(|| self.current(key.as_ref())).flatten();
        let session = match current.filter(|session| failover.allows(session.link.replica)) {
            Some(session) => session,
            None => {
                let session = Box::pin(self.choose(failover, key, own_client)).await;
                // The handshake may have been the first to find a login.
                self.shared.admit(caller).and(session)?
            }
        };
        failover.sends_to(session.link.replica, Retry::IfUnsent);
        Ok(session)
    }

    /// The catalog's session. It is tried whatever the breakers say, if no replica is usable.
    pub async fn catalog_session(&self, failover: &mut Failover<'_>) -> Result<Arc<Session>, Error> {
        let replicas = failover.candidates().unwrap_or_else(|_| (0..self.lanes.len()).collect());
        let session = self.ensure(&self.main, &self.main_owner, Choice::of(replicas, failover)).await?;
        // A session that holds a caller's state is not given up lightly.
        let holds_state = self.main_holds_state() && !self.spreads();
        failover.sends_to(session.link.replica, if holds_state { Retry::IfUnsent } else { Retry::OnFault });
        Ok(session)
    }

    fn spreads(&self) -> bool {
        self.spreads.load(Ordering::Relaxed)
    }

    async fn choose(
        self: &Arc<Self>,
        failover: &mut Failover<'_>,
        mut key: Option<Key>,
        client: Option<Arc<Client>>,
    ) -> Result<Arc<Session>, Error> {
        if !self.spreads() {
            let choice = Choice::of(failover.candidates()?, failover);
            let session = self.start(key.clone(), &self.main, client.clone(), choice).await?;
            // The first handshake may have shown that requests are spread.
            if !self.spreads() {
                return Ok(session);
            }
        }
        // An owner has a link to each replica of a server that has no sessions.
        let mut replicas = failover.candidates()?;
        let (replica, has_fallback) = (replicas[0], replicas.len() > 1);
        key.iter_mut().for_each(|key| key.2 = Some(replica));
        let lane = &self.lanes[replica];
        if let Some(session) = key.as_ref().map_or_else(|| lane.current(), |key| self.current(Some(key))) {
            return Ok(session);
        }
        replicas.truncate(1);
        failover.sends_to(replica, Retry::Always);
        self.start(key, lane, client, Choice { has_fallback, ..Choice::of(replicas, failover) }).await
    }
}
