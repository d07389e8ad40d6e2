//! Remembers the workspace that each client is in: its project, and the roots that it gave last.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use http::HeaderMap;
use quick_cache::sync::Cache;
use tokio::sync::{Mutex, watch};

use super::snapshot::Policy;
use crate::config::Isolation;
use crate::upstream::{Requester, Roots, Upstream, Workspace};
use crate::wire::headers;

/// A client that has been forgotten is asked again.
const REMEMBERED: usize = 10_000;

/// One client of a caller, as far as the gateway can tell them apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ClientId {
    caller: Arc<str>,
    project: Option<Arc<[u8]>>,
    session: Option<u128>,
}

pub struct Workspaces(Cache<ClientId, Arc<Known>>);

#[derive(Default)]
pub struct Known {
    /// The client's last answer.
    pub roots: watch::Sender<Option<Arc<Roots>>>,
    /// How often it has said that they changed.
    pub changes: AtomicU64,
    /// That count when it was last asked. Locked while it is asked.
    pub asked_at: Mutex<Option<u64>>,
}

impl ClientId {
    pub fn new(caller: &Arc<str>, given: Option<&HeaderMap>, session: Option<u128>) -> Self {
        let project = given.and_then(|given| given.get(&headers::PROJECT)).map(|name| name.as_bytes().into());
        Self { caller: caller.clone(), project, session }
    }
}

impl Default for Workspaces {
    fn default() -> Self {
        Self(Cache::new(REMEMBERED))
    }
}

impl Workspaces {
    /// With the roots that the client gave last.
    pub fn requester(&self, client: &ClientId, upstream: &Upstream) -> Requester {
        let mut workspace = Workspace::default();
        if upstream.separates_workspaces() {
            workspace.project.clone_from(&client.project);
            let known = upstream.remembers_roots().then(|| self.0.get(client)).flatten();
            workspace.roots = known.and_then(|known| known.roots.borrow().clone());
        }
        Requester { session: client.session, workspace }
    }

    /// Lets the sessions of a client whose stream has closed give way. Many clients leave without a word.
    pub fn note_left(&self, client: &ClientId, policy: &Policy) {
        for upstream in
            policy.upstreams().filter(|upstream| upstream.config().isolation == Isolation::Session)
        {
            upstream.note_left(&client.caller, &self.requester(client, upstream));
        }
    }

    pub fn note_change(&self, client: &ClientId) {
        self.0.get(client).inspect(|known| _ = known.changes.fetch_add(1, Ordering::Relaxed));
    }

    /// Returns when the client's next requests to this upstream go to another workspace.
    pub async fn moved(&self, client: &ClientId, upstream: &Upstream) {
        if !(upstream.remembers_roots() && upstream.separates_workspaces()) {
            return std::future::pending().await;
        }
        let known = self.known(client);
        drop(known.roots.subscribe().changed().await);
    }

    pub fn known(&self, client: &ClientId) -> Arc<Known> {
        self.0.get_or_insert_with(client, || Ok::<_, ()>(Arc::default())).unwrap_or_default()
    }
}
