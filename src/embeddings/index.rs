//! The vector of each tool in the catalog, from one source.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use foldhash::HashMap;
use tokio::sync::watch;

use super::backlog::{Backlog, Missing};
use super::cache::{self, Key};
use super::embedder::Embedder;
use super::{Cosine, Source, Texts, Vector};
use crate::catalog::Tool;

pub struct Index {
    pub(super) embedder: Arc<Embedder>,
    pub(super) cache_folder: PathBuf,
    pub(super) has_warned_of_cache: AtomicBool,
    /// By shown name and not by place, so that a new catalog finds its unchanged tools' vectors at once.
    rows: ArcSwap<HashMap<String, Row>>,
}

struct Row {
    /// That of the definition which the vector is for.
    digest: u64,
    slot: Arc<Slot>,
}

/// Tools with the same texts share a slot.
pub(super) struct Slot {
    pub key: Key,
    /// Set to `None` if the backend refuses the texts.
    pub vector: OnceLock<Option<Vector>>,
}

impl Index {
    /// It stays empty until [`keep_up`](Self::keep_up) runs and a backlog is worked off.
    pub fn new(source: Source, cache_folder: PathBuf) -> Self {
        Self {
            embedder: Arc::new(Embedder::new(source)),
            cache_folder,
            has_warned_of_cache: AtomicBool::new(false),
            rows: ArcSwap::default(),
        }
    }

    pub fn source(&self) -> &Source {
        &self.embedder.source
    }

    /// Loads the model, and probes it after each failure. It never returns.
    pub async fn keep_up(&self) {
        self.embedder.keep_up().await;
    }

    /// Why searches go without vectors, if the source is failing.
    pub fn fault(&self) -> Option<String> {
        self.embedder.fault()
    }

    /// After a change, [`update`](Self::update) drops the vectors that no longer fit.
    pub fn dimensions(&self) -> watch::Receiver<Option<usize>> {
        self.embedder.dimensions.subscribe()
    }

    /// Makes `tools` the catalog, and returns the work that is left. Slow for a large catalog.
    pub fn update<'a>(self: &Arc<Self>, tools: impl Iterator<Item = (&'a Arc<Tool>, Texts)>) -> Backlog {
        let before = self.rows.load_full();
        let kept = before.values().map(|row| &row.slot);
        let kept =
            kept.filter(|slot| slot.vector.get().is_some_and(|done| done.iter().all(|it| self.fits(it))));
        let mut slots: HashMap<Key, Arc<Slot>> = kept.map(|slot| (slot.key, slot.clone())).collect();
        let mut missing = Vec::new();
        let rows = tools.map(|(tool, mut texts)| {
            // Endpoints refuse an empty text.
            texts.retain(|(text, _)| !text.trim().is_empty());
            let (key, name) = (cache::key(&texts), &tool.name.shown);
            let slot = slots.entry(key).or_insert_with(|| {
                let slot = Arc::new(Slot { key, vector: OnceLock::new() });
                match texts.is_empty() {
                    true => drop(slot.vector.set(None)),
                    false => missing.push(Missing { tool: name.clone(), texts, slot: slot.clone() }),
                }
                slot
            });
            (name.clone(), Row { digest: tool.digest, slot: slot.clone() })
        });
        self.rows.store(Arc::new(rows.collect()));
        Backlog::new(self.clone(), missing)
    }

    /// How many of `tools` still wait for a vector.
    pub fn pending(&self, tools: &[Arc<Tool>]) -> usize {
        let rows = self.rows.load();
        tools.iter().filter(|tool| outcome(&rows, tool).is_none()).count()
    }

    pub fn has_any<'a>(&self, mut tools: impl Iterator<Item = &'a Arc<Tool>>) -> bool {
        let rows = self.rows.load();
        tools.any(|tool| matches!(outcome(&rows, tool), Some(Some(_))))
    }

    /// `None` if the search has to go on with words alone.
    pub async fn embed_query(&self, query: &str) -> Option<Vector> {
        self.embedder.embed_query(query).await
    }

    /// The cosine of `query` with each of `tools` that is given and has a vector.
    pub fn cosines<'a>(
        &self,
        query: &Vector,
        tools: impl Iterator<Item = Option<&'a Arc<Tool>>>,
    ) -> Vec<Option<Cosine>> {
        let rows = self.rows.load_full();
        query.cosines(&Vec::from_iter(tools.map(|tool| outcome(&rows, tool?.as_ref())?.as_ref())))
    }

    /// Whether the backend, as far as is known, still makes vectors of this kind.
    pub(super) fn fits(&self, vector: &Vector) -> bool {
        self.embedder.dimensions.borrow().is_none_or(|dimensions| dimensions == vector.dimensions())
    }
}

fn outcome<'a>(rows: &'a HashMap<String, Row>, tool: &Tool) -> Option<&'a Option<Vector>> {
    rows.get(&tool.name.shown).filter(|row| row.digest == tool.digest)?.slot.vector.get()
}
