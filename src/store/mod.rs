//! State that outlives a request: in this process and its state folder, or with `[cluster]` in Redis.
//!
//! New kinds of state go in [`Kv`]. Three have scripts of their own in Redis, because one change there covers more than
//! one plain value: a login has a version, a session is a hash, and stored results count against quotas of bytes.

mod accounts;
pub mod approvals;
mod feed;
pub mod files;
mod key_use;
mod kv;
mod logins;
mod redis;
mod revocations;
mod seal;
mod sessions;
mod stored_results;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{SHA256, digest};

pub use self::redis::{Down, Redis};
pub use accounts::{Accounts, SealedRecord};
pub use feed::{Change, Feed, FeedReader};
pub use key_use::KeyUse;
pub use kv::Kv;
pub use logins::{Login, Logins, Tokens, Zone};
pub use revocations::Revocations;
pub use seal::{Purpose, Sealer};
pub use sessions::{Fact, Recalled, Sessions};
pub use stored_results::{Capacity, ResultId, Results, Stored};

use crate::config::Config;

pub struct Store {
    pub sealer: Arc<Sealer>,
    pub kv: Kv,
    /// For the records of people who have signed in at the gateway.
    pub sign_ins: Kv,
    pub feed: Feed,
    pub logins: Logins,
    pub results: Results,
    pub redis: Option<Arc<Redis>>,
}

impl Store {
    /// Fails if the state folder is needed and cannot be used.
    pub fn open(config: &Config) -> io::Result<Self> {
        let Some(cluster) = &config.cluster else {
            let dir = state_dir(config);
            let kv = Kv::on_disk(records_dir(config));
            return Ok(Self::lone(config, Sealer::load(&dir)?, kv));
        };
        let (sealer, redis) =
            (Arc::new(Sealer::shared(cluster.secrets())), Redis::start(cluster).map_err(io::Error::other)?);
        tokio::spawn(sealer.clone().keep_shared(redis.clone()));
        let kv = Kv::in_redis(redis.clone());
        Ok(Self {
            feed: Feed::new(kv.clone()),
            kv,
            sign_ins: Kv::restored_to_redis(redis.clone()),
            logins: Logins::on_redis(redis.clone(), sealer.clone()),
            results: Results::on_redis(redis.clone(), sealer.clone()),
            redis: Some(redis),
            sealer,
        })
    }

    /// The records alone, for a command that only reads. It leaves nothing in the state folder.
    pub fn records(config: &Config) -> io::Result<Kv> {
        Ok(match &config.cluster {
            Some(cluster) => Kv::in_redis(Redis::start(cluster).map_err(io::Error::other)?),
            None => Kv::on_disk(records_dir(config)),
        })
    }

    pub fn accounts(&self) -> Accounts {
        let Self { logins, kv, feed, sealer, .. } = self;
        Accounts { logins: logins.clone(), kv: kv.clone(), feed: feed.clone(), sealer: sealer.clone() }
    }

    /// For a lone gateway whose state folder may not be writable.
    pub fn local(config: &Config, sealer: Sealer) -> Self {
        // Revocations that are there must not be forgotten.
        let records = records_dir(config);
        let kv = if records.exists() { Kv::on_disk(records) } else { Kv::in_memory() };
        Self::lone(config, sealer, kv)
    }

    fn lone(config: &Config, sealer: Sealer, kv: Kv) -> Self {
        let sealer = Arc::new(sealer);
        let logins = Logins::in_folder(&state_dir(config), sealer.clone());
        Self {
            feed: Feed::new(kv.clone()),
            sign_ins: kv.clone(),
            kv,
            logins,
            results: Results::default(),
            redis: None,
            sealer,
        }
    }
}

pub fn state_dir(config: &Config) -> PathBuf {
    config.server.state_dir.clone().unwrap_or_else(usual_state_dir)
}

fn records_dir(config: &Config) -> PathBuf {
    state_dir(config).join("records")
}

pub fn usual_state_dir() -> PathBuf {
    dirs::state_dir().or_else(dirs::data_local_dir).unwrap_or_default().join("toolcrib")
}

/// Stands for `text` in the name of a key or a file, and does not show it.
pub fn short_digest(text: impl AsRef<[u8]>) -> String {
    hex::encode(&digest(&SHA256, text.as_ref()).as_ref()[..16])
}

/// The time since 1970.
pub fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
