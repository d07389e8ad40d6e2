//! Which replica was a caller's home last. Redis keeps this, since the replica that knew may be the one that died.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::StreamExt;
use redis::Script;

use super::{Cluster, ReplicaId};
use crate::store::short_digest;

const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
const RENEW_EVERY: Duration = Duration::from_secs(3600);
const BATCH: usize = 500;

static MARK: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "#!lua flags=allow-oom
         for _, key in ipairs(KEYS) do redis.call('SET', key, ARGV[1], 'EX', ARGV[2]) end",
    )
});

impl Cluster {
    /// Whether Redis names a home for the caller that has since died or left.
    pub(super) async fn last_home_is_gone(&self, caller: &str) -> bool {
        let Ok(Some(last)) = self.redis.get::<ReplicaId>(&self.home_key(caller)).await else { return false };
        let others = self.others.read();
        last != self.id
            && !others.iter().any(|other| other.id == last && other.is_connected() && !other.is_leaving())
    }

    /// Records this replica as the home of `callers`.
    pub(super) async fn mark_homes(&self, callers: &[Arc<str>]) {
        for batch in callers.chunks(BATCH) {
            let mut script = MARK.arg(self.id);
            script.arg(KEPT_FOR.as_secs());
            batch.iter().for_each(|caller| _ = script.key(self.home_key(caller)));
            drop(self.redis.run::<()>(&script).await);
        }
    }

    /// Renews the records before they expire, and whenever Redis may have lost them. Never returns.
    pub(super) async fn keep_homes_marked(&self) {
        let mut connections = self.redis.on_connect();
        loop {
            drop(tokio::time::timeout(RENEW_EVERY, connections.next()).await);
            if !self.is_leaving() {
                self.mark_homes(&self.homes.local_callers()).await;
            }
        }
    }

    fn home_key(&self, caller: &str) -> String {
        self.redis.key(format_args!("home:{}", short_digest(caller)))
    }
}
