//! Stored results: large results of tools, kept until they expire. None is dropped early, so a reference holds for as long as it says.

mod memory;
mod redis;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Down, Redis, Sealer, unix_time};

/// What an entry takes besides its content.
const OVERHEAD: usize = 512;

#[derive(Default)]
pub struct Results {
    memory: Mutex<memory::InMemory>,
    redis: Option<redis::InRedis>,
}

#[derive(Serialize, Deserialize)]
pub struct Stored {
    pub owner: Arc<str>,
    /// The owner's, when it made the call.
    pub roles: Vec<String>,
    pub mime_type: String,
    /// Text, or a file in base64.
    #[serde(skip)]
    pub content: String,
    pub is_file: bool,
}

/// How many bytes the store may hold.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub total: usize,
    /// A caller who has nothing stored may go past this.
    pub per_caller: usize,
}

/// It holds its own expiry, so that an expired result can be told from an unknown one with nothing kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{expires_ms:012x}{random:016x}")]
pub struct ResultId {
    expires_ms: u64,
    random: u64,
}

impl Results {
    pub fn on_redis(redis: Arc<Redis>, sealer: Arc<Sealer>) -> Self {
        Self { redis: Some(redis::InRedis { redis, sealer }), ..Self::default() }
    }

    /// Keeps all of the entries of one `owner`, or none.
    pub async fn put(&self, owner: &Arc<str>, entries: Vec<(ResultId, Stored)>, capacity: Capacity) -> bool {
        match &self.redis {
            Some(redis) => redis.put(owner, entries, capacity).await.unwrap_or(false),
            None => self.memory.lock().put(owner, entries, capacity),
        }
    }

    pub async fn get(&self, id: ResultId) -> Result<Option<Arc<Stored>>, Down> {
        match &self.redis {
            _ if id.has_expired() => Ok(None),
            Some(redis) => Ok(redis.get(id).await?.map(Arc::new)),
            None => Ok(self.memory.lock().get(id)),
        }
    }

    /// Frees what has expired.
    pub fn sweep(&self) {
        self.memory.lock().sweep();
    }
}

impl Stored {
    fn size(&self) -> usize {
        self.content.len() + self.mime_type.len() + OVERHEAD
    }
}

impl ResultId {
    /// An id grants nothing, so it needs only to be unique.
    pub fn new(ttl: Duration) -> Self {
        Self { expires_ms: (unix_time() + ttl).as_millis() as u64, random: fastrand::u64(..) }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let number = u128::from_str_radix(text, 16).ok()?;
        let id = Self { expires_ms: (number >> 64) as u64, random: number as u64 };
        // An id that a model cut short must not pass for one that expired long ago.
        (text.len() == 28).then_some(id)
    }

    pub fn has_expired(self) -> bool {
        self.left_ms() == 0
    }

    fn left_ms(self) -> u64 {
        self.expires_ms.saturating_sub(unix_time().as_millis() as u64)
    }
}
