//! Builds the next snapshot from the upstreams' listings, the skill files and the lock file.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::catalog::Server;
use crate::catalog::pins::{Pins, Review};
use crate::config::Config;
use crate::gateway::state::{Handle, Policy, Snapshot};
use crate::telemetry::{Metrics, ToolCounters};
use crate::view::skills::{self, Library};
use crate::view::{Directory, Splits};

/// What one snapshot hands on to the next.
#[derive(Default)]
pub(super) struct Builder {
    library: Library,
    /// The fingerprint of the skill files, if all of them could be read.
    loaded: Option<u64>,
    splits: Splits,
    pins: Pins,
    /// What has been logged as withheld by the pins.
    reported: HashSet<(Arc<str>, String)>,
    /// What has been logged of restrictions that match nothing.
    idle: HashSet<String>,
    counters: HashMap<(String, Arc<str>), Arc<ToolCounters>>,
}

impl Builder {
    pub fn files_changed(&self, config: &Config) -> bool {
        self.pins.is_stale(&config.lock_file) || self.skills_changed(config)
    }

    fn skills_changed(&self, config: &Config) -> bool {
        self.loaded.is_none_or(|loaded| loaded != skills::fingerprint(&config.skills.dirs))
    }

    fn refresh_skills(&mut self, config: &Config) {
        let fingerprint = skills::fingerprint(&config.skills.dirs);
        if self.loaded == Some(fingerprint) {
            return;
        }
        let mut library = skills::load(&config.skills.dirs);
        self.loaded = (!library.was_interrupted).then_some(fingerprint);
        if library.was_interrupted {
            library.keep_missing(&self.library);
        }
        let known: HashSet<_> = self.library.problems.iter().collect();
        for problem in library.problems.iter().filter(|problem| !known.contains(problem)) {
            tracing::warn!(problem, "skill file has a fault");
        }
        self.library = library;
    }

    /// Reads files and may take a second.
    pub fn build(&mut self, policy: Arc<Policy>, metrics: &Metrics) -> Snapshot {
        let _timer = metrics.rebuild_duration.start_timer();
        let is_settled = policy.sources.iter().all(|source| source.status().is_settled());
        let servers = policy
            .sources
            .iter()
            .map(|source| Server { upstream: source.upstream.clone(), listing: source.status().listing });
        let mut servers: Vec<Server> = servers.collect();
        let pins = self.hold_unpinned(&policy.config, &mut servers);
        self.refresh_skills(&policy.config);
        let library = &self.library;
        let directory = Directory::build(servers, library, &policy.config, &mut self.splits);
        let skill_problems = library.problems.as_slice().into();
        self.log_idle_restrictions(&directory, &policy.config, is_settled);

        let mut gone = std::mem::take(&mut self.counters);
        let counters = directory.catalog.tools.iter().map(|tool| {
            let key = (tool.name.shown.clone(), directory.catalog.server_name(tool.name.server).clone());
            let counters = gone.remove(&key).unwrap_or_else(|| Arc::new(metrics.tool(&key.0, &key.1)));
            self.counters.insert(key, counters.clone());
            counters
        });
        let handles = Handle::of_tools(&directory, counters);
        gone.keys().for_each(|(tool, _)| metrics.forget_tool(tool));
        policy.limits.names().for_each(|limit| drop(metrics.rate_limited.with_label_values(&[limit])));
        Snapshot {
            built_for: policy.clone(),
            is_outdated: false,
            policy,
            directory: directory.into(),
            skill_problems,
            pins: pins.into(),
            handles,
        }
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

    fn hold_unpinned(&mut self, config: &Config, servers: &mut [Server]) -> Review {
        self.pins.refresh(&config.lock_file);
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
