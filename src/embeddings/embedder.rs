//! A backend with time limits around it, and a record of whether it works.
//!
//! After a failure, searches skip the backend until a probe succeeds. So only the searches that were already
//! waiting pay for an outage.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{Semaphore, watch};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Backend, Priority, Source, Texts, Vector};
use crate::config::Search;
use crate::net::{Backoff, Error};

/// The rest of a longer text is ignored. Even a model with a window of 512 tokens nearly always takes this much.
const MAX_TEXT_BYTES: usize = 1024;
/// How long a query waits for its turn before it goes without a vector.
const QUEUE_WAIT: Duration = Duration::from_secs(1);
/// For a batch or a probe. A server may have to load its model first.
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(20);
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_LOAD_PAUSE: Duration = Duration::from_secs(60);
/// A backend that fails again sooner than this is given a longer rest each time.
const STABLE_AFTER: Duration = Duration::from_secs(60);
const PROBE: &str = "search";

pub(super) struct Embedder {
    pub source: Source,
    backend: OnceLock<Box<dyn Backend>>,
    health: watch::Sender<Health>,
    /// Those of the latest vector from the backend. They change if an endpoint's model is replaced.
    pub dimensions: watch::Sender<Option<usize>>,
    queries: Arc<Semaphore>,
}

#[derive(PartialEq)]
enum Health {
    Loading,
    Up,
    Down(String),
}

/// Says how `find_tools` ranks under these settings, or why it cannot use the model that they name.
pub async fn check(settings: &Search) -> Result<String, String> {
    let Some(source) = Source::choose(settings) else {
        return Ok(match settings {
            Search::Words => "By words alone, since search.model is false.",
            _ => "By words alone. Run `toolcrib model pull` to search by meaning too.",
        }
        .to_owned());
    };
    let embedder = Embedder::new(source);
    let trial = async {
        embedder.open().await?;
        embedder.embed_one(PROBE, CHECK_TIMEOUT).await
    };
    match trial.await {
        Ok(vector) => {
            Ok(format!("By words and meaning, with {}: {} dimensions.", embedder.source, vector.dimensions()))
        }
        Err(error) => Err(format!("{} {error}", embedder.source)),
    }
}

impl Embedder {
    pub fn new(source: Source) -> Self {
        Self {
            queries: Arc::new(Semaphore::new(source.max_queries())),
            source,
            backend: OnceLock::new(),
            health: watch::Sender::new(Health::Loading),
            dimensions: watch::Sender::new(None),
        }
    }

    /// Opens the backend, and from then on brings it back after each failure. It never returns.
    pub async fn keep_up(&self) {
        let mut pause = Backoff::up_to(LONGEST_LOAD_PAUSE);
        while let Err(error) = self.open().await {
            self.fail(&error);
            sleep(pause.fail()).await;
        }
        tracing::info!(with = %self.source, "searching by meaning");
        let (mut pause, mut health) = (Backoff::up_to(LONGEST_PAUSE), self.health.subscribe());
        loop {
            self.health.send_replace(Health::Up);
            let since = Instant::now();
            drop(health.wait_for(|health| *health != Health::Up).await);
            if since.elapsed() > STABLE_AFTER {
                pause.reset();
            }
            self.until_prompt(&mut pause).await;
            tracing::info!(with = %self.source, "searching by meaning again");
        }
    }

    /// Waits until the backend works, and gives its identity.
    pub async fn until_up(&self) -> &str {
        drop(self.health.subscribe().wait_for(|health| *health == Health::Up).await);
        self.backend.get().map_or("", |backend| backend.identity())
    }

    /// Why searches go without the backend, if they do.
    pub fn fault(&self) -> Option<String> {
        match &*self.health.borrow() {
            Health::Down(reason) => Some(reason.clone()),
            Health::Loading | Health::Up => None,
        }
    }

    /// `None` if the backend is down, busy or too slow, or refuses this text.
    pub async fn embed_query(self: &Arc<Self>, query: &str) -> Option<Vector> {
        let is_up = || (*self.health.borrow() == Health::Up).then_some(());
        is_up()?;
        let turn = timeout(QUEUE_WAIT, self.queries.clone().acquire_owned()).await.ok()?.ok()?;
        is_up()?;
        let (own, query) = (self.clone(), query.to_owned());
        // A task of its own, so that a caller who leaves cannot free a turn that is still being used.
        let embedding = tokio::spawn(async move {
            let (_turn, started, limit) = (turn, Instant::now(), own.source.timeout());
            match own.embed_one(&query, limit).await {
                Ok(vector) => return Some(vector),
                Err(error) if started.elapsed() >= limit => own.fail(&error),
                // One caller's odd query must not turn the backend off for the others.
                Err(error) => {
                    tracing::debug!(%error, "a query got no vector");
                    if own.embed_one(PROBE, limit.saturating_sub(started.elapsed())).await.is_err() {
                        own.fail(&error);
                    }
                }
            }
            None
        });
        embedding.await.ok()?.filter(|vector| !vector.is_zero())
    }

    /// One vector for each of `tools`.
    pub async fn embed_tools(&self, tools: &[&Texts]) -> Result<Vec<Vector>, Error> {
        self.embed(tools, Priority::Background, BACKGROUND_TIMEOUT.max(self.source.timeout())).await
    }

    /// Whether the backend takes a harmless text. If it does not, it is marked as down.
    pub async fn probe(&self) -> bool {
        self.embed_one(PROBE, self.source.timeout()).await.inspect_err(|error| self.fail(error)).is_ok()
    }

    /// Probes until the backend answers as quickly as a query needs.
    async fn until_prompt(&self, pause: &mut Backoff) {
        let limit = self.source.timeout();
        let (mut started, mut patience) = (Instant::now(), limit);
        loop {
            sleep_until(started + pause.fail()).await;
            started = Instant::now();
            if self.embed_one(PROBE, patience).await.is_ok() && started.elapsed() < limit {
                return;
            }
            // Some servers stop loading their model when the client leaves, so later probes stay longer.
            patience = (patience * 2).min(BACKGROUND_TIMEOUT).max(limit);
        }
    }

    async fn open(&self) -> Result<(), Error> {
        let source = self.source.clone();
        let opened =
            spawn_blocking(move || source.open()).await.unwrap_or_else(|panic| Err(panic.to_string()));
        let backend = opened.map_err(|why| Error::unavailable(format!("cannot be loaded: {why}")))?;
        self.backend.get_or_init(|| backend);
        Ok(())
    }

    async fn embed_one(&self, text: &str, limit: Duration) -> Result<Vector, Error> {
        Ok(self.embed(&[&vec![(text.to_owned(), 1.0)]], Priority::Query, limit).await?.remove(0))
    }

    async fn embed(
        &self,
        items: &[&Texts],
        priority: Priority,
        limit: Duration,
    ) -> Result<Vec<Vector>, Error> {
        let backend = self.backend.get().ok_or_else(|| Error::unavailable("is not loaded"))?;
        let texts = items.iter().copied().flatten().map(|(text, _)| model_input(text)).collect();
        let parts =
            timeout(limit, backend.embed(texts, priority)).await.map_err(|_| Error::timed_out(limit))?;
        let mut parts = parts?.into_iter();
        let blend = |texts: &&Texts| {
            Vector::blend(texts.iter().zip(&mut parts).map(|((_, weight), part)| (part, *weight)))
        };
        let vectors: Option<Vec<Vector>> = items.iter().map(blend).collect();
        let vectors = vectors
            .filter(|all| all.windows(2).all(|pair| pair[0].dimensions() == pair[1].dimensions()))
            .ok_or_else(|| Error::invalid("its vectors are empty, too long, uneven or not finite"))?;
        let latest = vectors.first().map(Vector::dimensions);
        self.dimensions.send_if_modified(|known| std::mem::replace(known, latest) != latest);
        Ok(vectors)
    }

    fn fail(&self, error: &Error) {
        let reason = format!("{} {error}", self.source);
        if !matches!(self.health.send_replace(Health::Down(reason.clone())), Health::Down(_)) {
            tracing::warn!(reason, "searching by words alone until embeddings work again");
        }
    }
}

/// The part of a text that the backend is given.
fn model_input(text: &str) -> String {
    let text = text.trim();
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}
