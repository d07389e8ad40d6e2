//! Finds the session for a request, and chooses the node for one that must be opened.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::opening::Choice;
use super::pool::Pool;
use super::slot::Key;
use crate::upstream::credentials::{CallerClient, Client, IdentityDigest};
use crate::upstream::mcp::session::Session;
use crate::upstream::{Error, Failover, Opening, Principal, Requester, Retry};

impl Pool {
    /// The session that serves this client of this caller.
    pub async fn session(
        self: &Arc<Self>,
        failover: &mut Failover<'_>,
        caller: Principal<'_>,
        client: &Requester,
    ) -> Result<Arc<Session>, Error> {
        self.context.admit(caller, None)?;
        let clients = self.context.clients_for(caller);
        let (key, mut own_client) = match clients {
            // An open session has the account's client already.
            Some(_) if !self.context.passes_credentials => {
                (Some((self.owner(caller.id.clone(), client), Some(IdentityDigest::ACCOUNT), None)), None)
            }
            Some(clients) => {
                let CallerClient { client: own, caller, digest } = clients.for_caller(caller)?;
                (Some((self.owner(caller, client), Some(digest), None)), Some(own))
            }
            None => (self.own_key(caller.id, client), None),
        };
        let current = (!self.spreads()).then(|| self.current(key.as_ref())).flatten();
        let session = match current.filter(|session| failover.allows(session.link.node)) {
            Some(session) => session,
            None => {
                if let (Some(clients), None) = (clients, &own_client) {
                    own_client = Some(clients.for_caller(caller)?.client);
                }
                let session = self.choose(failover, key, own_client).await;
                // The handshake may have been the first to find a login.
                self.context.admit(caller, None).and(session)?
            }
        };
        failover.sends_to(session.link.node, Retry::IfUnsent);
        Ok(session)
    }

    /// The catalog's session. It is tried whatever the breakers say, if no node is usable.
    pub async fn catalog_session(
        &self,
        failover: &mut Failover<'_>,
        opening: Opening,
    ) -> Result<Arc<Session>, Error> {
        if self.main.current().is_none() {
            self.is_brief.store(opening == Opening::Brief, Ordering::Relaxed);
            self.skipped.set_recalled(Vec::new());
        }
        let nodes = failover.candidates().unwrap_or_else(|_| (0..self.per_node.len()).collect());
        let session = self.ensure(&self.main, &self.main_owner, Choice::of(nodes, failover)).await?;
        // A session that holds a caller's state is not given up lightly.
        let holds_state = self.main_holds_state() && !self.spreads();
        failover.sends_to(session.link.node, if holds_state { Retry::IfUnsent } else { Retry::OnFault });
        Ok(session)
    }

    /// Whether the server has several nodes and no sessions, so that each request may go to any node.
    fn spreads(&self) -> bool {
        self.per_node.len() > 1 && self.is_stateless.load(Ordering::Relaxed)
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
        // An owner has a link to each node of a server that has no sessions.
        let mut nodes = failover.candidates()?;
        let (node, has_fallback) = (nodes[0], nodes.len() > 1);
        key.iter_mut().for_each(|key| key.2 = Some(node));
        let common = &self.per_node[node];
        if let Some(session) = key.as_ref().map_or_else(|| common.current(), |key| self.current(Some(key))) {
            return Ok(session);
        }
        nodes.truncate(1);
        failover.sends_to(node, Retry::Always);
        self.start(key, common, client, Choice { has_fallback, ..Choice::of(nodes, failover) }).await
    }
}
