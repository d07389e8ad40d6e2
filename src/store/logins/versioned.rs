//! Login records in Redis, each with a version.
//!
//! Every process keeps the newest that it has seen. That copy serves while Redis is down, and is put back if Redis
//! has lost the record. So a login that is removed leaves an empty record, or it would come back too.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use redis::Script;

use crate::store::Redis;

static MERGE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "#!lua flags=allow-oom
         if tonumber(ARGV[1]) > tonumber(redis.call('HGET', KEYS[1], 'version') or 0) then
           redis.call('HSET', KEYS[1], 'version', ARGV[1], 'text', ARGV[2])
         end
         return redis.call('HMGET', KEYS[1], 'version', 'text')",
    )
});

static SCAN: LazyLock<Script> = LazyLock::new(|| {
    Script::new("#!lua flags=no-writes\n return redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', 1000)")
});
/// How many records are put back at once.
const AT_ONCE: usize = 100;

/// The version is the time of its tokens or its removal, in milliseconds, plus one for each lesser change.
type Record = (u64, Option<Vec<u8>>);

pub struct Versioned {
    redis: Arc<Redis>,
    newest: Mutex<HashMap<String, Record>>,
}

impl Versioned {
    pub fn start(redis: Arc<Redis>) -> Arc<Self> {
        let mut connections = redis.on_connect();
        let records = Arc::new(Self { redis, newest: Mutex::default() });
        let weak = Arc::downgrade(&records);
        // At once, before another replica spends a refresh token that this one has already replaced.
        tokio::spawn(async move {
            while connections.next().await.is_some()
                && let Some(records) = weak.upgrade()
            {
                records.catch_up(|_| true, false).await;
            }
        });
        records
    }

    pub async fn read(&self, name: &str) -> io::Result<Record> {
        let known = self.newest.lock().get(name).cloned();
        self.merge(name, 0, None).await.or_else(|down| known.ok_or(down))
    }

    /// Brings the copies of some records up to date. With `must`, a copy that cannot be compared is dropped.
    pub async fn catch_up(&self, is_stale: impl Fn(&str) -> bool, must: bool) {
        let names: Vec<_> = self.newest.lock().keys().filter(|name| is_stale(name)).cloned().collect();
        for names in names.chunks(AT_ONCE) {
            join_all(names.iter().map(async |name| {
                if self.merge(name, 0, None).await.is_err() && must {
                    self.newest.lock().remove(name);
                }
            }))
            .await;
        }
    }

    /// The names that hold `mark`, including those of empty records and of locks.
    pub async fn names_with(&self, mark: char) -> io::Result<Vec<String>> {
        let (start, mut cursor, mut names) = (self.redis.key("login:"), "0".to_owned(), BTreeSet::new());
        let escaped: String = start.chars().flat_map(|letter| ['\\', letter]).collect();
        loop {
            let mut script = SCAN.prepare_invoke();
            script.arg(&cursor).arg(format!("{escaped}*{mark}*"));
            let keys: Vec<String>;
            (cursor, keys) = self.redis.run(&script).await?;
            names.extend(keys.iter().filter_map(|key| Some(key.strip_prefix(&start)?.to_owned())));
            if cursor == "0" {
                return Ok(names.into_iter().collect());
            }
        }
    }

    pub async fn write(&self, name: &str, text: Option<Vec<u8>>, as_of: Duration) -> io::Result<()> {
        let version = self.read(name).await?.0 + 1;
        self.merge(name, version.max(as_of.as_millis() as u64), text).await.map(drop)
    }

    /// Makes the newest of this record, the known one and Redis's the record of both.
    pub async fn merge(&self, name: &str, version: u64, text: Option<Vec<u8>>) -> io::Result<Record> {
        let (version, text) = self.remember(name, (version, text));
        let mut script = MERGE.key(self.redis.key(format_args!("login:{name}")));
        script.arg(version).arg(text.unwrap_or_default());
        let (version, text): (Option<u64>, Option<Vec<u8>>) = self.redis.run(&script).await?;
        Ok(self.remember(name, (version.unwrap_or(0), text.filter(|text| !text.is_empty()))))
    }

    /// Returns the newest. Of two with one version that is the given one, so that Redis settles a tie.
    fn remember(&self, name: &str, record: Record) -> Record {
        let mut newest = self.newest.lock();
        match newest.get(name) {
            Some(known) if known.0 > record.0 => known.clone(),
            _ if record.0 == 0 => record,
            _ => newest.entry(name.to_owned()).insert_entry(record).get().clone(),
        }
    }
}
