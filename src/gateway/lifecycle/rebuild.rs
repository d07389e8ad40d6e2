//! Builds the next snapshot from the upstreams' listings, the skill files and the lock file.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::catalog::pins::{Pins, Review};
use crate::catalog::{Catalog, Listing, Server, Source, Status};
use crate::config::Config;
use crate::gateway::state::{GuardTable, Handle, Ingredients, Overlays, Policy, Snapshot};
use crate::telemetry::{Metrics, ToolCounters};
use crate::view::skills::{self, Library};
use crate::view::{Cache, Directory};

/// A rebuild relies on the last scan of the skill files for twice the time between polls, which lies within these
/// bounds. So it scans only if changes of upstreams have kept the polls from running.
const LEAST_TRUST: Duration = Duration::from_secs(2);
const MOST_TRUST: Duration = Duration::from_secs(120);

/// What one snapshot hands on to the next.
#[derive(Default)]
pub(super) struct Builder {
    library: Arc<Library>,
    /// The fingerprint of the skill files, if all of them could be read.
    loaded: Option<u64>,
    /// Until when a rebuild takes the skill files to be the loaded ones.
    trusted_until: Option<Instant>,
    /// That of the last policy. A reload always looks at the skill files.
    generation: u64,
    cache: Cache,
    pins: Pins,
    /// What has been logged as withheld by the pins.
    reported: HashSet<(Arc<str>, String)>,
    /// What has been logged of restrictions that match nothing.
    idle: HashSet<String>,
    /// The last directory, and the counters of its tools.
    last: Option<Arc<Directory>>,
    counters: Arc<[Arc<ToolCounters>]>,
}

impl Builder {
    pub fn files_changed(&mut self, config: &Config) -> bool {
        self.pins.is_stale(&config.lock_file) || self.scan_skills(config).is_some()
    }

    /// The fingerprint of the skill files, if they are not the loaded ones.
    fn scan_skills(&mut self, config: &Config) -> Option<u64> {
        let (start, fingerprint) = (Instant::now(), skills::fingerprint(&config.skills.dirs));
        let is_loaded = self.loaded == Some(fingerprint);
        self.trusted_until =
            is_loaded.then(|| start + (100 * start.elapsed()).clamp(LEAST_TRUST, MOST_TRUST));
        (!is_loaded).then_some(fingerprint)
    }

    fn refresh_skills(&mut self, Policy { config, generation, .. }: &Policy) {
        let is_reload = std::mem::replace(&mut self.generation, *generation) != *generation;
        if !is_reload && self.trusted_until.is_some_and(|end| Instant::now() < end) {
            return;
        }
        let Some(fingerprint) = self.scan_skills(config) else { return };
        let mut library = skills::load(&config.skills.dirs);
        self.loaded = (!library.was_interrupted).then_some(fingerprint);
        if library.was_interrupted {
            library.keep_missing(&self.library);
        }
        let known: HashSet<_> = self.library.problems.iter().collect();
        for problem in library.problems.iter().filter(|problem| !known.contains(problem)) {
            tracing::warn!(problem, "skill file has a fault");
        }
        self.library = library.into();
    }

    /// Reads files and may take a second.
    pub fn build(&mut self, policy: Arc<Policy>, awaited: Arc<[Arc<Source>]>, metrics: &Metrics) -> Snapshot {
        let _timer = metrics.rebuild_duration.start_timer();
        let is_settled = policy.sources.iter().all(|source| source.status().is_settled());
        self.pins.refresh(&policy.config.lock_file);
        let servers = policy.sources.iter().map(|source| {
            let Status { listing, vouched, .. } = source.status();
            let pinned = self.pins.are_in_force().then_some(vouched);
            Server { upstream: source.upstream.clone(), listing, pinned }
        });
        let mut servers: Vec<Server> = servers.collect();
        let with_accounts = servers.iter().enumerate().filter(|(_, server)| server.upstream.takes_accounts());
        let with_accounts: Vec<_> = with_accounts
            .map(|(at, server)| {
                (
                    at,
                    server
                        .listing
                        .as_ref()
                        .map(|listed| listed.without_resources().map_or(listed.clone(), Arc::new)),
                )
            })
            .collect();
        let pins = self.hold_unpinned(&mut servers);
        for (at, _) in &with_accounts {
            let server = &mut servers[*at];
            if !server.knows_tools() && policy.sources[*at].status().is_settled() {
                (server.listing, server.pinned) = (Some(Listing::stand_in(&server.upstream).into()), None);
            }
        }
        self.refresh_skills(&policy);
        let library = &self.library;
        let directory = Directory::build(servers, library, &policy.config, &mut self.cache);
        let skill_problems = library.problems.as_slice().into();
        self.log_idle_restrictions(&directory, &policy.config, is_settled);

        let directory = Arc::new(directory);
        let handles = Handle::of_tools(&directory, self.carry_counters(&directory, metrics).iter().cloned());
        policy.limits.names().for_each(|limit| drop(metrics.rate_limited.with_label_values(&[limit])));
        Snapshot {
            built_for: policy.clone(),
            is_outdated: false,
            awaited,
            guards: GuardTable::new(&policy.guards, &directory),
            policy,
            directory,
            skill_problems,
            pins: pins.into(),
            handles,
            overlays: (!with_accounts.is_empty()).then(|| {
                let (library, pins) = (self.library.clone(), self.pins.in_force());
                Overlays::new(Ingredients { servers: with_accounts, library, pins }.into())
            }),
        }
    }

    /// A tool keeps its counters while it keeps its name and its upstream.
    fn carry_counters(&mut self, directory: &Arc<Directory>, metrics: &Metrics) -> Arc<[Arc<ToolCounters>]> {
        let (last, new) = (self.last.replace(directory.clone()), &directory.catalog);
        let empty = Catalog::default();
        let old = last.as_ref().map_or(&empty, |last| &last.catalog);
        let mut is_kept = vec![false; old.tools.len()];
        let counters = new.tools.iter().map(|tool| {
            let upstream = new.server_name(tool.name.server);
            let same = old
                .tool(&tool.name.shown)
                .filter(|at| old.server_name(old.tools[*at].name.server) == upstream);
            let kept = same.inspect(|at| is_kept[*at] = true).map(|at| self.counters[at].clone());
            kept.unwrap_or_else(|| Arc::new(metrics.tool(&tool.name.shown, upstream)))
        });
        self.counters = counters.collect();
        let gone = old.tools.iter().zip(is_kept).filter(|(_, is_kept)| !is_kept);
        gone.for_each(|(tool, _)| metrics.forget_tool(&tool.name.shown));
        self.counters.clone()
    }

    /// Until every upstream has answered or failed, a pattern may only be waiting for its tools.
    fn log_idle_restrictions(&mut self, directory: &Directory, config: &Config, is_settled: bool) {
        let (findings, known) = (directory.idle_restrictions(config), std::mem::take(&mut self.idle));
        for finding in findings {
            if known.contains(&finding.text) {
                self.idle.insert(finding.text);
            } else if is_settled || finding.is_near_miss {
                tracing::warn!(problem = finding.text, "a restriction matches nothing");
                self.idle.insert(finding.text);
            }
        }
    }

    fn hold_unpinned(&mut self, servers: &mut [Server]) -> Review {
        let (review, known) = (self.pins.hold(servers), std::mem::take(&mut self.reported));
        for change in &review.held {
            let held = (change.upstream.clone(), change.tool.clone());
            if !known.contains(&held) {
                tracing::warn!(upstream = &*held.0, tool = held.1, reason = change.reason(), "tool withheld");
            }
            self.reported.insert(held);
        }
        review
    }
}
