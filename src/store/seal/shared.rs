//! Hands former secrets to replicas that start after a change of `cluster.secret`, and so never had them.
//!
//! Redis has a record for each secret that has signed, encrypted with that secret. It holds the secrets before it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;

use super::Sealer;
use super::keys::History;
use crate::store::{Kv, Redis, short_digest, unix_time};

const USAGE: &str = "former secrets";
/// Another replica may put a record back at any time, after Redis has lost it.
const SHARE_EVERY: Duration = Duration::from_secs(2);

impl Sealer {
    /// Never returns.
    pub(in crate::store) async fn keep_shared(self: Arc<Self>, redis: Arc<Redis>) {
        let (mut connections, mut changes) = (redis.on_connect(), self.changes());
        let kv = Kv::in_redis(redis);
        loop {
            match self.share(&kv).await {
                Ok(()) => self.informed.cancel(),
                // The grace runs out all the same.
                Err(_) => self.update(|keys| keys.informed_of(&History::new(), unix_time())),
            }
            tokio::select! {
                _ = connections.next() => {}
                _ = changes.changed() => {}
                () = tokio::time::sleep(SHARE_EVERY) => {}
            }
        }
    }

    async fn share(&self, kv: &Kv) -> io::Result<()> {
        // The signing secret comes last, so that its record gets what the others' have.
        for secret in self.keys.load_full().secrets.iter().rev() {
            let alone = Self::new([secret.as_bytes()]);
            let name = alone.derive("name of former secrets").first().map(short_digest).unwrap_or_default();
            let key = format!("secrets:{name}");
            let record = kv.get(&key).await?.and_then(|sealed| alone.decrypt(USAGE, &name, &sealed));
            let stored: History =
                record.and_then(|record| serde_json::from_slice(&record.content).ok()).unwrap_or_default();
            // The config may have changed during the read.
            self.update(|keys| match keys.secrets.contains(secret) {
                true => keys.informed_of(&stored, unix_time()),
                false => keys.informed_of(&History::new(), unix_time()),
            });
            let keys = self.keys.load_full();
            let ancestry = keys.ancestry();
            if keys.secrets.first() == Some(secret) && ancestry != stored {
                let sealed = alone.encrypt(USAGE, &name, serde_json::to_vec(&ancestry)?)?;
                kv.set(&key, &sealed, None).await?;
            }
        }
        Ok(())
    }
}
