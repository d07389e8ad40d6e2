//! Builds an overlay from a shared snapshot and some accounts' listings.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::listings::OwnListing;
use crate::catalog::pins::Review;
use crate::catalog::{Server, listing_account};
use crate::gateway::state::guards::GuardTable;
use crate::gateway::state::handle::Handle;
use crate::gateway::state::overlay::Ingredients;
use crate::gateway::state::snapshot::Snapshot;
use crate::telemetry::{Metrics, ToolCounters};
use crate::view::{Cache, Directory};

/// What the cached views of one overlay may take.
const VIEW_BYTES: u64 = 8 << 20;
/// An upstream may make up names for each account. Those beyond this many are counted together, as `other`.
const MAX_COUNTED: usize = 5000;

pub struct Builder {
    cache: Cache,
    /// For the tools that the shared catalog lacks, by upstream and name.
    counters: HashMap<(Arc<str>, String), Arc<ToolCounters>>,
    /// The upstreams of which the log has said that pins withhold an account's tools.
    reported: HashSet<Arc<str>>,
}

impl Default for Builder {
    fn default() -> Self {
        Self { cache: Cache::with_views_of(VIEW_BYTES), counters: HashMap::new(), reported: HashSet::new() }
    }
}

impl Builder {
    /// Slow for a large catalog. Each of `own` comes with its upstream's place in the catalog.
    pub fn build(
        &mut self,
        shared: &Snapshot,
        ingredients: &Ingredients,
        own: &[(usize, Arc<OwnListing>)],
        metrics: &Metrics,
    ) -> Snapshot {
        let mut servers = shared.directory.catalog.servers.clone();
        self.reported.retain(|name| shared.directory.catalog.server(name).is_some());
        for (at, own) in own {
            // This process has read the listing itself, so no call need wait for the upstream to confirm it.
            let mut server =
                [Server { listing: Some(own.listing.clone()), pinned: None, ..servers[*at].clone() }];
            let review = ingredients.pins.in_force().hold(&mut server);
            self.report(&server[0], &review);
            [servers[*at]] = server;
        }
        let directory =
            Directory::build(servers, &ingredients.library, &shared.built_for.config, &mut self.cache);
        let catalog = &directory.catalog;
        let counters = catalog.tools.iter().map(|tool| {
            let known = shared.directory.catalog.tool(&tool.name.shown).map(|at| &shared.handles[at]);
            let upstream = catalog.server_name(tool.name.server);
            let known = known.filter(|handle| handle.upstream_name() == upstream);
            known
                .and_then(|handle| handle.counters.clone())
                .unwrap_or_else(|| self.counters(upstream, &tool.name.shown, metrics))
        });
        let handles = Handle::of_tools(&directory, counters);
        let guards = GuardTable::new(&shared.policy.guards, &directory);
        Snapshot { directory: directory.into(), handles, guards, overlays: None, ..shared.clone() }
    }

    /// Once for each upstream, since every account may list other tools.
    fn report(&mut self, Server { upstream, .. }: &Server, review: &Review) {
        if let Some(first) = review.held.first()
            && self.reported.insert(upstream.name().clone())
        {
            let advice = listing_account::advice(upstream);
            tracing::warn!(
                upstream = &**upstream.name(),
                tools = review.held.len(),
                first = first.tool,
                remedy = format!("{advice}, for an account that has them, and then run `toolcrib pin`"),
                "pins withhold tools that a caller's own account lists"
            );
        }
    }

    fn counters(&mut self, upstream: &Arc<str>, tool: &str, metrics: &Metrics) -> Arc<ToolCounters> {
        let mut key = (upstream.clone(), tool.to_owned());
        if self.counters.len() >= MAX_COUNTED && !self.counters.contains_key(&key) {
            key.1 = "other".to_owned();
        }
        self.counters
            .entry(key)
            .or_insert_with_key(|(upstream, tool)| metrics.tool(tool, upstream).into())
            .clone()
    }
}
