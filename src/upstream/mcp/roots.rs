//! Answers a legacy server's request for roots on behalf of the workspace that its session serves.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{Answer, Link, Owner, Request};
use crate::wire::{Method, RpcError, code};

/// How long a new session waits for the server to ask for roots: if it has never done so at the start of a session,
/// and if it has.
const ASKS_WITHIN: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];
/// A server does not say when it has taken its roots in, and a file server first checks each on disk.
const TAKES_EFFECT: Duration = Duration::from_millis(300);

impl Link {
    /// The answer to `roots/list`, unless this link serves many workspaces and must ask the client of a call.
    pub(super) fn own_roots(&self) -> Option<Answer> {
        if self.router.lock().is_unused() {
            self.shared.asks_for_roots.store(true, Ordering::Relaxed);
        }
        let Owner::Caller { workspace, .. } = &self.owner else { return None };
        let none = || RpcError::new(code::METHOD_NOT_FOUND, "The client has no roots.");
        (!self.is_bare()).then(|| workspace.roots.as_ref().map(|roots| roots.answer.clone()).ok_or_else(none))
    }

    /// Returns once a new session has its roots, so that its first call does not overtake them.
    pub(super) async fn await_roots(self: &Arc<Self>) {
        if !matches!(&self.owner, Owner::Caller { workspace, .. } if workspace.roots.is_some()) {
            return;
        }
        let patience = ASKS_WITHIN[usize::from(self.shared.asks_for_roots.load(Ordering::Relaxed))];
        if timeout(patience, self.gave_roots.notified()).await.is_ok() {
            drop(self.request(&Request::new(Method::Ping, &|_| {}).within(ASKS_WITHIN[0])).await);
            sleep(TAKES_EFFECT).await;
        }
    }
}
