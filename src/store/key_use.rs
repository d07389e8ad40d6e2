//! When each API key was last used, to the minute, in one record for all replicas.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Kv, short_digest, unix_time};

const KEY: &str = "key-use-1";
/// Beyond this many, the keys that were used longest ago are forgotten.
const MAX_KEYS: usize = 20_000;

/// Minutes since 1970, by a digest of the key's digest. So a new key under an old name starts unused.
#[derive(Default, Serialize, Deserialize)]
pub struct KeyUse(BTreeMap<String, u64>);

impl KeyUse {
    pub async fn read(kv: &Kv) -> io::Result<Self> {
        Ok(parse(kv.get(KEY).await?.as_deref()))
    }

    pub fn last(&self, key: &[u8; 32]) -> Option<SystemTime> {
        let minutes = self.0.get(&short_digest(key))?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(minutes.checked_mul(60)?))
    }

    /// Notes a use just now, and says whether that is the key's first in this minute.
    pub fn note(&mut self, key: &[u8; 32]) -> bool {
        let now = unix_time().as_secs() / 60;
        self.0.insert(short_digest(key), now) != Some(now)
    }

    /// Adds these to the store's own.
    pub async fn store(&self, kv: &Kv) -> io::Result<()> {
        kv.update(KEY, |old| {
            let mut all: Vec<_> = parse(old).0.into_iter().chain(self.0.clone()).collect();
            all.sort_unstable_by_key(|(_, minutes)| *minutes);
            // Of two entries for one key, the later stays.
            let mut latest = BTreeMap::new();
            for (key, minutes) in all.into_iter().rev() {
                if latest.len() < MAX_KEYS {
                    latest.entry(key).or_insert(minutes);
                }
            }
            Ok(serde_json::to_vec(&latest)?)
        })
        .await
    }
}

/// A damaged record is started again, since nothing is decided by it.
fn parse(text: Option<&[u8]>) -> KeyUse {
    text.and_then(|text| serde_json::from_slice(text).ok()).unwrap_or_default()
}
