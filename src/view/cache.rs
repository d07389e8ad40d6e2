//! What one rebuild hands on to the next, so that a change of one upstream costs little more than reading its tools.

use std::sync::Arc;

use super::cluster::{self, Cluster};
use super::facts::{ServerFacts, ToolFacts};
use super::memo::Memo;
use super::search::Segment;
use super::skills::{Rankings, Skill, Summary};
use crate::catalog::Catalog;

/// It never changes a result: a build with an empty cache gives the same directory.
#[derive(Default)]
pub struct Cache {
    analyses: Memo<Arc<Analysis>>,
    pub(super) segments: Memo<Arc<Segment>>,
    pub(super) remote_skills: Memo<Option<Arc<Skill>>>,
    pub(super) rankings: Rankings,
    /// What a directory's cached views may take, if that is less than usual.
    pub(super) view_bytes: Option<u64>,
}

/// What follows from one upstream's names and tools alone.
pub(super) struct Analysis {
    pub summary: Arc<Summary>,
    /// For the group of all its tools.
    pub description: String,
    /// Only a large upstream has these.
    pub domains: Vec<Cluster>,
}

impl Cache {
    pub fn with_views_of(bytes: u64) -> Self {
        Self { view_bytes: Some(bytes), ..Self::default() }
    }

    pub(super) fn analysis(&mut self, catalog: &Catalog, server: usize) -> Arc<Analysis> {
        let (facts, tools) = (server_facts(catalog, server), &catalog.tools[catalog.tools_of(server)]);
        let digests: Vec<u64> = tools.iter().map(|tool| tool.digest).collect();
        self.analyses.get((server, &facts, digests), || {
            let read = tools.iter().map(|it| ToolFacts {
                name: it.name.own.to_string(),
                ..ToolFacts::new(server, &it.name.shown, it.offer.definition.root())
            });
            let tools: Vec<_> = read.map(Arc::new).collect();
            let members: Vec<&ToolFacts> = tools.iter().map(Arc::as_ref).collect();
            let is_large = tools.len() > cluster::MAX_TOOLS;
            Arc::new(Analysis {
                description: cluster::describe(&facts, &members),
                domains: if is_large { cluster::split(&facts, &members) } else { Vec::new() },
                summary: Arc::new(Summary::new(facts.clone(), tools)),
            })
        })
    }

    /// Drops what the last build did not use.
    pub(super) fn sweep(&mut self) {
        self.analyses.sweep();
        self.segments.sweep();
        self.remote_skills.sweep();
        self.rankings.sweep();
    }
}

fn server_facts(catalog: &Catalog, server: usize) -> ServerFacts {
    let server = &catalog.servers[server];
    let config = server.upstream.config();
    let own_name = server.profile().and_then(|profile| profile.server_name());
    let aliases = config.aliases.iter().cloned().chain([config.prefix.clone()]).chain(own_name);
    ServerFacts {
        name: server.upstream.name().to_string(),
        aliases: aliases.filter(|alias| !alias.is_empty()).collect(),
    }
}
