//! A key-value store for small records, with expiry, take-once and compare-and-set: in memory, on disk or in Redis.
//!
//! Keys and values are stored as they are given. So a key holds a [`short_digest`](super::short_digest) of any secret or
//! outside text, and a value that must stay private is encrypted first. The store does not limit the number of records,
//! even in a Redis that is full: whoever writes them must.

mod disk;
mod lease;
mod memory;
mod redis;
mod restoring;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::Redis;

/// How often a backend without an expiry of its own deletes the records that have expired.
const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// Each operation is atomic among all who share the backend. A record that has expired counts as absent.
#[derive(Clone)]
pub struct Kv(Arc<dyn Backend>);

trait Backend: Send + Sync {
    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, io::Result<Option<Vec<u8>>>>;

    /// Returns false, and changes nothing, if the record is not the expected one.
    fn write<'a>(&'a self, key: &'a str, write: Write) -> BoxFuture<'a, io::Result<bool>>;
}

struct Write {
    expected: Expected,
    /// `None` removes the record.
    value: Option<Vec<u8>>,
    ttl: Option<Duration>,
}

enum Expected {
    Anything,
    /// This value, or with `None` no record.
    Exactly(Option<Vec<u8>>),
}

impl Kv {
    pub fn in_memory() -> Self {
        Self(Arc::new(memory::Memory::default()))
    }

    /// Several processes may share `folder`. It is made at the first write.
    pub fn on_disk(folder: PathBuf) -> Self {
        Self(Arc::new(disk::Disk::new(folder)))
    }

    pub fn in_redis(redis: Arc<Redis>) -> Self {
        Self(redis)
    }

    /// For records that must outlast a Redis that loses its data. No value may be empty.
    pub fn restored_to_redis(redis: Arc<Redis>) -> Self {
        let connections = redis.on_connect();
        Self(restoring::Restoring::start(Self(redis), connections))
    }

    pub async fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        self.0.get(key).await
    }

    /// With no `ttl`, the record stays until it is removed.
    pub async fn set(&self, key: &str, value: &[u8], ttl: Option<Duration>) -> io::Result<()> {
        let write = Write { expected: Expected::Anything, value: Some(value.to_vec()), ttl };
        self.0.write(key, write).await.map(drop)
    }

    pub async fn remove(&self, key: &str) -> io::Result<()> {
        self.0.write(key, Write { expected: Expected::Anything, value: None, ttl: None }).await.map(drop)
    }

    /// Replaces the value `old` with `new`, and says whether it did. On either side, `None` stands for no record.
    pub async fn compare_and_set(
        &self,
        key: &str,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
        ttl: Option<Duration>,
    ) -> io::Result<bool> {
        let expected = Expected::Exactly(old.map(<[u8]>::to_vec));
        self.0.write(key, Write { expected, value: new.map(<[u8]>::to_vec), ttl }).await
    }

    /// Replaces a lasting record with what `change` makes of it, again if somebody else has changed it meanwhile.
    pub async fn update(
        &self,
        key: &str,
        change: impl Fn(Option<&[u8]>) -> io::Result<Vec<u8>>,
    ) -> io::Result<()> {
        loop {
            let old = self.get(key).await?;
            if self.compare_and_set(key, old.as_deref(), Some(&change(old.as_deref())?), None).await? {
                return Ok(());
            }
        }
    }

    /// Removes the record and returns its value. Of several who take one record, only one gets it.
    pub async fn take(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        while let Some(value) = self.get(key).await? {
            if self.compare_and_set(key, Some(&value), None, None).await? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }
}
