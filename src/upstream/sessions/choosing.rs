//! Chooses the replica for a new session, or for a request that needs none.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::{Key, Upstream};
use crate::config::MAX_REPLICAS;
use crate::upstream::http::Client;
use crate::upstream::{Error, ErrorKind, Route, Session};

/// The replicas to try for a session.
pub(super) struct Choice {
    /// In order, and never empty.
    pub replicas: SmallVec<[usize; MAX_REPLICAS]>,
    /// Whether there are others to try if all of these fail.
    pub has_fallback: bool,
}

impl Upstream {
    pub(super) fn spreads(&self) -> bool {
        self.spreads.load(Ordering::Relaxed)
    }

    /// The usable replicas, from the preferred one or else from any. Fails if there is none.
    pub(super) fn choose(&self, route: Route) -> Result<Choice, Error> {
        let all = &self.shared.replicas;
        let mut replicas: SmallVec<_> = route.usable(all).collect();
        if replicas.is_empty() {
            let cause = route.untried(all).find_map(|at| all[at].breaker.cause());
            let cause = cause.map_or_else(|| "has failed".to_owned(), |(_, cause)| cause);
            let wait = self.config().breaker.probe_interval.as_secs_f64().ceil() as u64;
            return Err(Error::new(ErrorKind::Tripped(wait), format!("is down: it {cause}")));
        }
        let preferred = replicas.iter().position(|&at: &usize| all[at].mark == route.prefers);
        // By chance, since taking turns would have every thread write one counter.
        let first = preferred.unwrap_or_else(|| fastrand::usize(..replicas.len()));
        replicas.rotate_left(first);
        Ok(Choice { replicas, has_fallback: false })
    }

    /// An owner has a link to each replica of a server that has no sessions.
    pub(super) async fn spread(
        self: &Arc<Self>,
        mut key: Option<Key>,
        client: Option<Arc<Client>>,
        route: &mut Route,
    ) -> Result<Arc<Session>, Error> {
        loop {
            let Choice { mut replicas, .. } = self.choose(*route)?;
            let (replica, has_fallback) = (replicas[0], replicas.len() > 1);
            key.iter_mut().for_each(|key| key.2 = Some(replica));
            let lane = &self.lanes[replica];
            if let Some(session) = key.as_ref().map_or_else(|| lane.current(), |key| self.current(Some(key)))
            {
                return Ok(session);
            }
            replicas.truncate(1);
            let choice = Choice { replicas, has_fallback };
            match self.start(key.clone(), lane, client.clone(), choice).await {
                Err(_) if has_fallback => route.avoid(replica),
                outcome => return outcome,
            }
        }
    }

    /// The catalog's session. It is tried whatever the breakers say, if no replica is usable.
    pub async fn catalog_session(&self, route: Route) -> Result<Arc<Session>, Error> {
        let all = || Choice { replicas: (0..self.replica_count()).collect(), has_fallback: false };
        self.ensure(&self.main, &self.main_owner, self.choose(route).unwrap_or_else(|_| all())).await
    }

    /// Whether a listing that failed is read from another replica. A caller's session is not given up lightly.
    pub fn lists_elsewhere(&self, session: &Session, error: &Error, route: &mut Route) -> bool {
        match self.main_holds_state() && !self.spreads() {
            true => route.fails_over(&session.link, error),
            false => error.is_fault && route.leave(&session.link),
        }
    }
}
