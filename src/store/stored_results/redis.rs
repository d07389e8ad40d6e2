//! Stored results in Redis. Each is one encrypted value: a line of JSON that describes it, and then its content.

use std::io;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use redis::Script;

use super::{Capacity, ResultId, Stored};
use crate::store::{Down, Redis, Sealer, short_digest};

const USAGE: &str = "results";

static PUT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("put.lua")));
static GET: LazyLock<Script> = LazyLock::new(|| Script::new("return redis.call('GET', KEYS[1])"));

pub struct InRedis {
    pub redis: Arc<Redis>,
    pub sealer: Arc<Sealer>,
}

impl InRedis {
    pub async fn put(
        &self,
        owner: &str,
        entries: Vec<(ResultId, Stored)>,
        capacity: Capacity,
    ) -> io::Result<bool> {
        let size: usize = entries.iter().map(|(_, stored)| stored.size()).sum();
        let lasts = entries.iter().map(|(id, _)| id.left_ms()).max().unwrap_or(0).max(1);
        let mut script = PUT.prepare_invoke();
        script.key(self.redis.key("results:expiry")).key(self.redis.key("results:sizes"));
        script.arg(short_digest(owner)).arg(size).arg(lasts).arg(capacity.total).arg(capacity.per_caller);
        for (id, stored) in entries {
            let plain = [&serde_json::to_vec(&stored)?[..], b"\n", stored.content.as_bytes()].concat();
            script.key(self.key(id)).arg(self.sealer.encrypt(USAGE, &id.to_string(), plain)?);
        }
        Ok(self.redis.run_bulk(&script).await?)
    }

    pub async fn get(&self, id: ResultId) -> Result<Option<Stored>, Down> {
        let sealed: Option<Bytes> = self.redis.run_bulk(&GET.key(self.key(id))).await?;
        Ok(sealed.and_then(|sealed| {
            let plain = self.sealer.decrypt(USAGE, &id.to_string(), &sealed)?.content;
            let (about, content) = std::str::from_utf8(&plain).ok()?.split_once('\n')?;
            Some(Stored { content: content.to_owned(), ..serde_json::from_str(about).ok()? })
        }))
    }

    fn key(&self, id: ResultId) -> String {
        self.redis.key(format_args!("result:{id}"))
    }
}
