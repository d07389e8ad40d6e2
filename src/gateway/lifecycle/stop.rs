//! Stops the gateway: first its requests, and then its upstreams.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::OptionFuture;

use super::{key_use, quotas};
use crate::gateway::parts::Gateway;
use crate::upstream::Upstream;

/// Longer than it takes to kill the most stubborn child.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(4);

impl Gateway {
    pub fn begin_stopping(&self) {
        self.load.begin_stopping();
    }

    /// Whether another replica stays, which can take new requests and pass on the answers to this one's questions.
    pub fn has_successor(&self) -> bool {
        self.cluster.get().is_some_and(|cluster| cluster.has_successor())
    }

    /// Refuses new requests, closes endless streams, and waits for the requests in progress and then for `last`.
    /// Gives up after `server.drain_timeout`.
    pub async fn drain(&self, last: impl Future<Output = ()>) {
        if let Some(cluster) = self.cluster.get() {
            cluster.leave().await;
        }
        let draining = self.load.drain(self.current().policy.config.server.drain_timeout, last);
        self.close_streams();
        draining.await;
    }

    /// With those that have left the config and still have calls.
    pub(super) fn every_upstream(&self) -> Vec<Arc<Upstream>> {
        let mut all: Vec<_> = self.retired.lock().iter().filter_map(Weak::upgrade).collect();
        all.extend(self.policy.load().upstreams().cloned());
        all
    }

    /// Ends every upstream session and child.
    pub async fn shut_down(&self) {
        self.close_streams();
        if let Some(cluster) = self.cluster.get() {
            cluster.close().await;
        }
        self.stopped.cancel();
        quotas::stop(&self.calls.limiter).await;
        key_use::stop(self.core).await;
        self.calls.bridge.rounds.parking.clear();
        self.sessions.clear();
        self.every_upstream().iter().for_each(|upstream| upstream.close());
        // Lets the background tasks drop their sessions, which is what ends those upstream.
        tokio::time::sleep(Duration::from_millis(1)).await;
        self.environment.tasks.close();
        let audited = OptionFuture::from(self.audit.as_ref().map(|audit| audit.flush(SHUTDOWN_WAIT)));
        let exported = OptionFuture::from(self.exporter.as_ref().map(|exporter| exporter.flush()));
        let _ = tokio::join!(
            tokio::time::timeout(SHUTDOWN_WAIT, self.environment.tasks.wait()),
            audited,
            exported
        );
    }
}
