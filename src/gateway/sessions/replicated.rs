//! A session across replicas. Those that are running hear of each change, and Redis tells those that come later.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::session::Session;
use super::table::{Sessions, not_found};
use crate::cluster::Cluster;
use crate::gateway::incoming::{Incoming, Via};
use crate::store::{self, Fact, Recalled};
use crate::wire::RpcError;
use crate::wire::meta::LogLevel;

impl Sessions {
    pub async fn note(&self, session: &Session, via: Via, fact: Fact<'_>) {
        if let Some((store, id)) = self.store().zip(session.id).filter(|_| via != Via::Copy) {
            drop(store.note(id, fact).await);
        }
    }

    /// Whether this replica may have missed a change to the session.
    pub fn is_behind(&self, session: &Session) -> bool {
        let is_behind =
            |cluster: &Arc<Cluster>| session.recalled_in.load(Ordering::Relaxed) != cluster.epoch();
        self.core.cluster.get().is_some_and(is_behind) && session.id.is_some()
    }

    /// Reads what other replicas have noted of a session. Fails if it has ended there.
    pub async fn catch_up(&self, session: &Session, incoming: &Incoming) -> Result<(), RpcError> {
        let epoch = self.core.cluster.get().map_or(0, |cluster| cluster.epoch());
        let Some(recalled) = self.recall(session).await else { return Ok(()) };
        if recalled.has_ended {
            self.end(session, incoming);
            return Err(not_found());
        }
        if let Some(level) = recalled.log_level.as_deref().and_then(LogLevel::parse) {
            session.set_log_level(level);
        }
        session.recalled_in.store(epoch, Ordering::Relaxed);
        Ok(())
    }

    pub async fn recall(&self, session: &Session) -> Option<Recalled> {
        self.store()?.recall(session.id?).await.ok()
    }

    fn store(&self) -> Option<store::Sessions> {
        self.core.cluster.get()?;
        Some(store::Sessions { redis: self.core.redis.clone()?, sealer: self.core.sealer.clone() })
    }
}
