//! Tools that exist for one caller alone, such as those that an upstream lists only to that caller's account.
//!
//! An overlay is a small catalog of its own, so roles and declarations apply to it as they do to the shared one.

use std::sync::Arc;

use quick_cache::sync::Cache;

use super::handle::Handle;
use crate::telemetry::Metrics;
use crate::view::Directory;

/// The overlays of callers beyond this many are dropped, least used first.
const MAX_CALLERS: usize = 1000;

pub struct Overlays(Cache<Arc<str>, Arc<Overlay>>);

pub struct Overlay {
    /// That of the config whose groups and upstreams it was built with. It does not outlast that config.
    generation: u64,
    pub directory: Directory,
    pub handles: Arc<[Arc<Handle>]>,
}

impl Default for Overlays {
    fn default() -> Self {
        Self(Cache::new(MAX_CALLERS))
    }
}

impl Overlays {
    pub(super) fn get(&self, caller: &str, generation: u64) -> Option<Arc<Overlay>> {
        self.0.get(caller).filter(|overlay| overlay.generation == generation)
    }

    pub fn set(&self, caller: Arc<str>, directory: Directory, generation: u64, metrics: &Metrics) {
        let catalog = &directory.catalog;
        let counters = catalog
            .tools
            .iter()
            .map(|tool| Arc::new(metrics.tool(&tool.name.shown, catalog.server_name(tool.name.server))));
        let handles = Handle::of_tools(&directory, counters);
        self.0.insert(caller, Arc::new(Overlay { generation, directory, handles }));
    }
}
