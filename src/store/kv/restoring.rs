//! Records in Redis that are put back if Redis loses them, by each process that has read or written them.
//!
//! Each record has a version, and the newest wins. A removed record stays as an empty one, and no write brings an
//! expiry forward. Otherwise an older copy could outlast a newer record, and come back.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::{Backend, Expected, Kv, Write};
use crate::store::unix_time;

const MAX_BYTES: u64 = 64 << 20;
const USUAL_COUNT: usize = 1000;
/// How many records are put back at once.
const AT_ONCE: usize = 100;

pub struct Restoring {
    store: Kv,
    copies: Cache<String, Arc<Record>, BySize>,
}

/// Times are in milliseconds since 1970.
#[derive(Default)]
struct Record {
    /// The time of the write, or else one more than the version before it.
    version: u64,
    expires: u64,
    /// Empty if the record was removed.
    value: Vec<u8>,
}

#[derive(Clone)]
struct BySize;

impl Weighter<String, Arc<Record>> for BySize {
    fn weight(&self, key: &String, record: &Arc<Record>) -> u64 {
        (key.len() + record.value.len() + 100) as u64
    }
}

impl Restoring {
    /// `connections` yields whenever `store` may have lost its data.
    pub fn start(store: Kv, mut connections: BoxStream<'static, ()>) -> Arc<Self> {
        let records = Arc::new(Self { store, copies: Cache::with_weighter(USUAL_COUNT, MAX_BYTES, BySize) });
        let weak = Arc::downgrade(&records);
        tokio::spawn(async move {
            while connections.next().await.is_some()
                && let Some(records) = weak.upgrade()
            {
                let keys: Vec<String> = records.copies.iter().map(|(key, _)| key).collect();
                let restore = |key: String| {
                    let records = records.clone();
                    async move { drop(records.newest(&key).await) }
                };
                stream::iter(keys).for_each_concurrent(AT_ONCE, restore).await;
            }
        });
        records
    }

    /// Makes the newer of the copy and the stored record the record of both. Also gives the bytes that are stored.
    async fn newest(&self, key: &str) -> io::Result<(Arc<Record>, Option<Vec<u8>>)> {
        loop {
            let copy = self.copies.get(key).filter(|copy| copy.expires > now());
            let stored = self.store.get(key).await?;
            let record = Arc::new(stored.as_deref().and_then(Record::parse).unwrap_or_default());
            match copy.filter(|copy| copy.version > record.version) {
                Some(copy) => _ = self.replace(key, stored.as_deref(), copy).await?,
                None => {
                    self.remember(key, record.clone());
                    return Ok((record, stored));
                }
            }
        }
    }

    async fn replace(&self, key: &str, stored: Option<&[u8]>, record: Arc<Record>) -> io::Result<bool> {
        let bytes =
            [&record.version.to_be_bytes(), &record.expires.to_be_bytes(), &record.value[..]].concat();
        let ttl = Duration::from_millis(record.expires.saturating_sub(now()).max(1));
        let is_written = self.store.compare_and_set(key, stored, Some(&bytes), Some(ttl)).await?;
        if is_written {
            self.remember(key, record);
        }
        Ok(is_written)
    }

    /// A slow read must not replace the copy of a later write.
    fn remember(&self, key: &str, record: Arc<Record>) {
        if record.version > self.copies.peek(key).map_or(0, |copy| copy.version) {
            self.copies.insert(key.to_owned(), record);
        }
    }
}

impl Backend for Restoring {
    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, io::Result<Option<Vec<u8>>>> {
        Box::pin(async move { Ok(self.newest(key).await?.0.value().map(<[u8]>::to_vec)) })
    }

    fn write<'a>(&'a self, key: &'a str, write: Write) -> BoxFuture<'a, io::Result<bool>> {
        Box::pin(async move {
            let ttl = write.value.as_ref().map_or(Duration::ZERO, |_| write.ttl.unwrap_or(Duration::MAX));
            loop {
                let (old, stored) = self.newest(key).await?;
                if matches!(&write.expected, Expected::Exactly(value) if value.as_deref() != old.value()) {
                    return Ok(false);
                }
                let new = Record {
                    version: now().max(old.version.saturating_add(1)),
                    expires: old.expires.max(now() + ttl.as_millis().min(1 << 61) as u64),
                    value: write.value.clone().unwrap_or_default(),
                };
                if self.replace(key, stored.as_deref(), Arc::new(new)).await? {
                    return Ok(true);
                }
            }
        })
    }
}

impl Record {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (version, rest) = bytes.split_first_chunk()?;
        let (expires, value) = rest.split_first_chunk()?;
        let [version, expires] = [*version, *expires].map(u64::from_be_bytes);
        Some(Self { version, expires, value: value.to_vec() })
    }

    fn value(&self) -> Option<&[u8]> {
        Some(&self.value[..]).filter(|value| !value.is_empty())
    }
}

fn now() -> u64 {
    unix_time().as_millis() as u64
}
