//! The tools that have no vector yet, and the work of getting them one.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use foldhash::HashMap;
use http::StatusCode;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until};

use super::cache::{Cache, Key};
use super::embedder::LONGEST_PAUSE;
use super::index::{Index, Slot};
use super::{Texts, Vector};
use crate::net::{Backoff, Error, ErrorKind};
use crate::threads::yielding;

/// Tools, with a few texts each. Some servers take only 32 texts at a time.
const MAX_BATCH: usize = 10;
/// How often a working backend must refuse one tool before that tool goes without a vector.
const MAX_REFUSALS: usize = 3;
/// The longest wait before a tool that keeps failing is tried again.
const LONGEST_RETRY: Duration = Duration::from_secs(600);
/// The longest that a step waits for a retry, since a new catalog is noticed only between steps.
const LONGEST_IDLE: Duration = Duration::from_secs(1);

pub struct Backlog {
    index: Arc<Index>,
    /// In no fixed order, so that processes which share the cache start on different tools.
    missing: HashMap<Key, Missing>,
    /// Absent until the backend has said which model it is.
    cache: Option<Cache>,
    /// Halved after a failure, which both finds a server's limit and singles out a text that it refuses.
    batch_size: usize,
    /// Tools that failed by themselves. Each is retried alone, after all the others, so it holds none of them up.
    retries: HashMap<Key, Retry>,
    pause: Backoff,
}

struct Retry {
    due: Instant,
    wait: Backoff,
    refusals: usize,
}

pub(super) struct Missing {
    pub tool: String,
    pub texts: Texts,
    pub slot: Arc<Slot>,
}

impl Backlog {
    pub(super) fn new(index: Arc<Index>, missing: Vec<Missing>) -> Self {
        Self {
            index,
            missing: missing.into_iter().map(|missing| (missing.slot.key, missing)).collect(),
            cache: None,
            batch_size: MAX_BATCH,
            retries: HashMap::default(),
            pause: Backoff::up_to(LONGEST_PAUSE),
        }
    }

    /// Works off one batch, and returns the rest if there is any. During an outage it waits for the backend.
    pub async fn step(mut self) -> Option<Self> {
        if self.missing.is_empty() {
            return None;
        }
        let embedder = self.index.embedder.clone();
        if self.cache.is_none() {
            self.cache = Some(Cache::new(&self.index.cache_folder, embedder.until_up().await));
        }
        self = self.on_disk(Self::take_cached).await?;
        let untried = self.missing.keys().filter(|key| !self.retries.contains_key(*key));
        let mut keys: Vec<Key> = untried.take(self.batch_size).copied().collect();
        if keys.is_empty() {
            let (due, key) = self.missing.keys().map(|key| (self.retries[key].due, *key)).min()?;
            sleep_until(due.min(Instant::now() + LONGEST_IDLE)).await;
            if Instant::now() < due {
                return Some(self);
            }
            keys.push(key);
        }
        let texts: Vec<&Texts> = keys.iter().map(|key| &self.missing[key].texts).collect();
        match embedder.embed_tools(&texts).await {
            Ok(vectors) => return self.on_disk(move |backlog| backlog.keep(&keys, vectors)).await,
            Err(error) if embedder.probe().await => self.blame_batch(&keys, &error).await,
            Err(_) => _ = embedder.until_up().await,
        }
        Some(self)
    }

    async fn on_disk(mut self, work: impl FnOnce(&mut Self) + Send + 'static) -> Option<Self> {
        let working = spawn_blocking(move || {
            yielding(|| work(&mut self));
            self
        });
        working.await.ok()
    }

    fn take_cached(&mut self) {
        let Some(cache) = &mut self.cache else { return };
        cache.read_new(|key, vector| {
            let wanted = self.index.fits(&vector).then(|| self.missing.remove(&key)).flatten();
            wanted.is_some_and(|missing| missing.slot.vector.set(Some(vector)).is_ok())
        });
    }

    /// Saves first, so that a gateway with nothing pending has nothing to compute after a restart.
    fn keep(&mut self, keys: &[Key], vectors: Vec<Vector>) {
        if let Some(cache) = &mut self.cache
            && let Err(error) = cache.save(keys.iter().zip(&vectors))
            && !self.index.has_warned_of_cache.swap(true, Ordering::Relaxed)
        {
            let dir = self.index.cache_folder.display().to_string();
            tracing::warn!(dir, %error, "cannot cache vectors, so they are computed again at each start");
        }
        for (key, vector) in keys.iter().zip(vectors) {
            self.missing.remove(key).inspect(|missing| drop(missing.slot.vector.set(Some(vector))));
        }
        self.batch_size = (self.batch_size + 1).min(MAX_BATCH);
        self.pause.reset();
    }

    /// After a failure of a backend that works for other texts.
    async fn blame_batch(&mut self, keys: &[Key], error: &Error) {
        self.batch_size = (keys.len() / 2).max(1);
        let [key] = keys else { return };
        let first = Retry { due: Instant::now(), wait: Backoff::up_to(LONGEST_RETRY), refusals: 0 };
        let retry = self.retries.entry(*key).or_insert(first);
        retry.due = Instant::now() + retry.wait.fail();
        retry.refusals += usize::from(is_refusal(error));
        if retry.refusals < MAX_REFUSALS {
            sleep(self.pause.fail()).await;
        } else if let Some(Missing { tool, slot, .. }) = self.missing.remove(key) {
            let reason = format!("{} {error}", self.index.source());
            tracing::warn!(tool, reason, "a tool has no vector, so only its words find it");
            drop(slot.vector.set(None));
            self.pause.reset();
        }
    }
}

/// Whether the backend judged the text itself. Any other failure may pass.
fn is_refusal(error: &Error) -> bool {
    match error.kind {
        ErrorKind::Status(StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) => false,
        ErrorKind::Status(status) => status.is_client_error(),
        kind => kind == ErrorKind::Invalid,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_or_a_lost_connection_is_no_refusal() {
        let reset = std::io::Error::from(std::io::ErrorKind::ConnectionReset);
        for error in [Error::timed_out(LONGEST_IDLE), Error::interrupted(&reset), Error::unreachable(&reset)]
        {
            assert!(!is_refusal(&error), "{error}");
        }
        assert!(is_refusal(&Error::invalid("it is not JSON")));
    }
}
