//! The tools that have no vector yet, and the work of getting them one.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;
use http::StatusCode;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::cache::{Cache, Key};
use super::embedder::LONGEST_PAUSE;
use super::index::{Index, Slot};
use super::{Texts, Vector};
use crate::threads::yielding;
use crate::upstream::{Backoff, Error, ErrorKind};

/// Tools, with a few texts each. Some servers take only 32 texts at a time.
const MAX_BATCH: usize = 10;
/// How often a working backend must refuse one tool before that tool goes without a vector.
const MAX_REFUSALS: usize = 3;

pub struct Backlog {
    index: Arc<Index>,
    /// In no fixed order, so that processes which share the cache start on different tools.
    missing: HashMap<Key, Missing>,
    /// Absent until the backend has said which model it is.
    cache: Option<Cache>,
    /// Halved after a failure, which both finds a server's limit and singles out a text that it refuses.
    batch_size: usize,
    refusals: HashMap<Key, usize>,
    pause: Backoff,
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
            refusals: HashMap::default(),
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
        let (keys, texts): (Vec<Key>, Vec<&Texts>) =
            self.missing.iter().take(self.batch_size).map(|(key, missing)| (*key, &missing.texts)).unzip();
        if keys.is_empty() {
            return None;
        }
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
        let refusals = self.refusals.entry(*key).or_default();
        let is_busy = matches!(
            error.kind,
            ErrorKind::Status(StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE)
        );
        *refusals += usize::from(!is_busy);
        if *refusals < MAX_REFUSALS {
            sleep(self.pause.fail()).await;
        } else if let Some(Missing { tool, slot, .. }) = self.missing.remove(key) {
            let reason = format!("{} {error}", self.index.source());
            tracing::warn!(tool, reason, "a tool has no vector, so only its words find it");
            drop(slot.vector.set(None));
            self.pause.reset();
        }
    }
}
