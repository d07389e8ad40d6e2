//! Search by meaning: keeps an [`Index`] of vectors in step with the config and the catalog.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use fixedbitset::FixedBitSet;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::state::{Core, Snapshot};
use crate::config::Search;
use crate::embeddings::{Cosine, Index, Source};
use crate::store::state_dir;
use crate::threads::yielding;

/// How soon a model that was pulled, repaired or replaced is noticed.
const FILES_POLL: Duration = Duration::from_secs(1);
const CACHE_FOLDER: &str = "vector-cache";

pub struct SemanticSearch {
    core: &'static Core,
    /// Absent in a command that serves no searches.
    current: ArcSwapOption<Configured>,
}

/// What the gateway has made of some `[search]` settings.
struct Configured {
    settings: Search,
    index: Option<Arc<Index>>,
}

impl SemanticSearch {
    pub fn new(core: &'static Core) -> Self {
        Self { core, current: ArcSwapOption::empty() }
    }

    /// Starts computing vectors in the background. A command that serves no searches never loads a model.
    pub fn start(&'static self) {
        let settings = self.core.policy.load().config.search.clone();
        let upkeep = self.adopt(Source::choose(&settings), settings);
        self.core.spawn(follow_source(self, upkeep));
    }

    /// The tools that still wait for a vector.
    pub fn pending_vectors(&self) -> usize {
        let snapshot = self.core.snapshot();
        let tools = &snapshot.directory.catalog.tools;
        match self.current.load().as_deref() {
            Some(current) if current.settings != snapshot.policy.config.search => tools.len(),
            Some(Configured { index: Some(index), .. }) => index.pending(tools),
            _ => 0,
        }
    }

    /// Why searches go without the model that they should use.
    pub fn fault(&self) -> Option<String> {
        self.current.load().as_ref()?.index.as_ref()?.fault()
    }

    /// Each tool's cosine with `query`, or `None` if the search must go by words alone.
    ///
    /// It reads only the tools `within` the search, so that the others have no effect on the answer.
    pub async fn cosines(
        &self,
        snapshot: &Snapshot,
        within: impl Fn(usize) -> bool,
        query: &str,
    ) -> Option<Vec<Option<Cosine>>> {
        // No query goes to an endpoint that has left the config.
        let current = self.current.load_full().filter(|it| it.settings == snapshot.policy.config.search)?;
        let (index, directory) = (current.index.clone()?, snapshot.directory.clone());
        let within: FixedBitSet = (0..directory.catalog.tools.len()).filter(|tool| within(*tool)).collect();
        if !index.has_any(within.ones().map(|tool| &directory.catalog.tools[tool])) {
            return None;
        }
        let query = index.embed_query(query).await?;
        let comparing = spawn_blocking(move || {
            let tools = directory.catalog.tools.iter().enumerate();
            index.cosines(&query, tools.map(|(place, tool)| within.contains(place).then_some(tool)))
        });
        comparing.await.ok()
    }

    /// Puts a new, empty index in use. It is kept up until the handle is dropped.
    fn adopt(&'static self, source: Option<Source>, settings: Search) -> Option<AbortOnDropHandle<()>> {
        let cache = state_dir(&self.core.policy.load().config).join(CACHE_FOLDER);
        let index = source.map(|source| Arc::new(Index::new(source, cache)));
        self.current.store(Some(Arc::new(Configured { settings, index: index.clone() })));
        let index = index?;
        let upkeep = async move { _ = tokio::join!(index.keep_up(), follow_catalog(self.core, &index)) };
        Some(AbortOnDropHandle::new(tokio::spawn(upkeep)))
    }
}

async fn follow_source(search: &'static SemanticSearch, mut _upkeep: Option<AbortOnDropHandle<()>>) {
    let mut swapped = search.core.swapped.subscribe();
    loop {
        drop(timeout(FILES_POLL, swapped.changed()).await);
        let settings = search.core.policy.load().config.search.clone();
        let choosing = spawn_blocking(move || (Source::choose(&settings), settings));
        let Ok((source, settings)) = choosing.await else { continue };
        let is_current = |current: &Configured| {
            current.settings == settings && current.index.as_deref().map(Index::source) == source.as_ref()
        };
        if !search.current.load().as_deref().is_some_and(is_current) {
            _upkeep = search.adopt(source, settings);
        }
    }
}

async fn follow_catalog(core: &Core, index: &Arc<Index>) {
    let (mut swapped, mut dimensions) = (core.swapped.subscribe(), index.dimensions());
    loop {
        swapped.mark_unchanged();
        dimensions.mark_unchanged();
        let (directories, index) = (core.current().directories(), index.clone());
        let updating = spawn_blocking(move || {
            // Where accounts describe one tool differently, the first gets a vector and the others go by words.
            let mut names = HashSet::new();
            let tools = directories.iter().flat_map(|directory| {
                directory.catalog.tools.iter().enumerate().map(move |(place, tool)| (directory, place, tool))
            });
            let tools = tools.filter(|(.., tool)| names.insert(&tool.name.shown));
            yielding(|| {
                index.update(tools.map(|(directory, place, tool)| (tool, directory.texts_to_embed(place))))
            })
        });
        let mut backlog = updating.await.ok();
        // A batch is never cut short, so that a catalog which keeps changing still gets its vectors.
        while let Some(work) = backlog {
            let rest = work.step().await;
            backlog = rest.filter(|_| !swapped.has_changed().unwrap_or(false));
        }
        tokio::select! {
            _ = swapped.changed() => {}
            _ = dimensions.changed() => {}
            () = core.people.built.notified() => {}
        }
    }
}
