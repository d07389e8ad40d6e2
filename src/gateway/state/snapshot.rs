//! All that a request is decided by, in one immutable value.

use std::sync::Arc;

use arc_swap::Guard;

use super::guards::{GuardTable, Guards, ToolGuards};
use super::handle::Handle;
use super::overlay::Overlays;
use crate::access::{ANONYMOUS, Caller, Identities, Issued, Limits, Roles};
use crate::catalog::Source;
use crate::catalog::pins::Review;
use crate::config::{Config, Isolation};
use crate::upstream::{Environment, Upstream};
use crate::view::{Declaration, Directory, Explanation, View};
use crate::wire::RpcError;

#[derive(Clone)]
pub struct Snapshot {
    /// The latest credentials, roles and limits, with the upstreams of the catalog.
    pub policy: Arc<Policy>,
    pub directory: Arc<Directory>,
    /// What was wrong with the skill files.
    pub skill_problems: Arc<[String]>,
    /// What the lock file withholds.
    pub pins: Arc<Review>,
    /// One for each tool of the catalog.
    pub handles: Arc<[Arc<Handle>]>,
    /// It belongs to both `directory` and `policy`, and must be made anew with either.
    pub guards: GuardTable,
    /// The policy that the catalog was built for. It is an older one while a rebuild runs.
    pub built_for: Arc<Policy>,
    /// Whether the catalog has a group or an upstream that the latest config has changed or removed.
    pub is_outdated: bool,
    /// The upstreams that had no listing and were still waited for. There are none once the gateway is ready.
    pub awaited: Arc<[Arc<Source>]>,
    /// Present in the shared snapshot, if any upstream takes an account from each caller.
    pub overlays: Option<Arc<Overlays<Self>>>,
}

/// A caller's view, with the snapshot that its indexes refer to. No call holds one while it waits for an upstream.
pub struct Scope {
    pub snapshot: Guard<Arc<Snapshot>>,
    pub view: Arc<View>,
}

impl Scope {
    #[inline]
    pub fn new(
        snapshot: Guard<Arc<Snapshot>>,
        caller: &Caller,
        declared: &Declaration,
    ) -> Result<Self, RpcError> {
        Ok(Self { view: snapshot.directory.view(&caller.grant, declared)?, snapshot })
    }

    pub fn directory(&self) -> &Directory {
        &self.snapshot.directory
    }
}

impl Snapshot {
    /// The same catalog under a policy that may be newer. Nobody waits for a rebuild to lose a key or a right.
    pub fn under(self, latest: Arc<Policy>) -> Self {
        let built_for = &self.built_for;
        if Arc::ptr_eq(built_for, &latest) {
            return self;
        }
        Self {
            is_outdated: built_for.config.groups != latest.config.groups
                || built_for.sources.iter().any(|source| !latest.has(source)),
            guards: GuardTable::new(&latest.guards, &self.directory),
            policy: Arc::new(Policy { sources: built_for.sources.clone(), ..Policy::clone(&latest) }),
            overlays: self.overlays.map(|overlays| Overlays::new(overlays.ingredients.clone())),
            ..self
        }
    }

    /// The hooks and approvals of a tool, if any applies to this caller.
    #[inline]
    pub fn guards_of(&self, tool: usize, caller: &Caller) -> Option<Arc<ToolGuards>> {
        self.guards.get(&self.policy.guards, &self.directory, tool, &caller.grant.roles)
    }

    /// Why the caller's view holds what it does, with the hooks and approvals of each tool. It is for operators only.
    pub fn explain(&self, caller: &Caller, declared: &Declaration) -> Result<Explanation, RpcError> {
        let mut explanation = self.directory.explain(&self.policy.config, &caller.grant, declared)?;
        for shown in &mut explanation.tools {
            if let Some(guards) = shown.tool.and_then(|tool| self.guards_of(tool, caller)) {
                shown.reason.extend(guards.describe(&caller.grant.roles).map(|part| format!("; {part}")));
            }
        }
        Ok(explanation)
    }

    /// Its own directory, and then those of its overlays.
    pub fn directories(&self) -> Vec<Arc<Directory>> {
        let overlays = self.overlays.iter().flat_map(|overlays| overlays.built.iter());
        [self.directory.clone()]
            .into_iter()
            .chain(overlays.map(|(_, (own, _))| own.directory.clone()))
            .collect()
    }

    /// The upstreams that take an account from each caller.
    pub(super) fn account_upstreams(&self) -> impl Iterator<Item = &Arc<Upstream>> {
        let servers = self.overlays.iter().flat_map(|overlays| &overlays.ingredients.servers);
        servers.map(|(at, _)| &self.directory.catalog.servers[*at].upstream)
    }
}

/// The part that only the config changes.
#[derive(Clone)]
pub struct Policy {
    /// How many reloads led to it.
    pub generation: u64,
    pub config: Arc<Config>,
    pub identities: Arc<Identities>,
    pub limits: Arc<Limits>,
    pub guards: Arc<Guards>,
    /// In order of name.
    pub sources: Vec<Arc<Source>>,
}

impl Policy {
    /// Keeps the upstreams of the policy `before` that have not changed. It connects to nothing.
    pub fn new(config: Config, environment: &Environment, before: Option<&Self>) -> Result<Self, String> {
        let mut identities = Identities::new(config.auth.as_ref(), Roles::new(&config.roles));
        identities.accept(Issued::new(&config, &environment.sealer));
        before.iter().for_each(|before| identities.inherit(&before.identities));
        let sole_caller = identities.is_open().then(|| ANONYMOUS.into());
        let environment = Environment { sole_caller, ..environment.clone() };
        // An upstream that was made for a sole caller gives everyone that caller's session, and asks for no accounts.
        let separates_callers =
            before.is_some_and(|before| before.identities.is_open()) && !identities.is_open();
        let sources = config.upstreams.iter().map(|(name, settings)| {
            let old = before.and_then(|before| before.source(name));
            let kept = old.filter(|old| {
                old.upstream.config().connection == settings.connection
                    && !(separates_callers
                        && (settings.isolation == Isolation::Caller || !old.upstream.is_child()))
            });
            let upstream = match kept {
                Some(old) if old.upstream.config().fingerprint == settings.fingerprint => {
                    return Ok(old.clone());
                }
                Some(old) => Ok(old.upstream.with_config(settings.clone())),
                None => Upstream::new(name, settings.clone(), environment.clone()),
            };
            let upstream = upstream.map_err(|error| format!("upstreams.{name}: {error}"))?;
            Ok(Arc::new(Source::new(upstream, old.map(Arc::as_ref))))
        });
        Ok(Self {
            generation: before.map_or(0, |before| before.generation + 1),
            sources: sources.collect::<Result<_, String>>()?,
            identities: identities.into(),
            limits: Limits::new(&config.limits).into(),
            guards: Guards::new(&config)?.into(),
            config: config.into(),
        })
    }

    pub fn source(&self, name: &str) -> Option<&Arc<Source>> {
        self.sources.get(self.sources.binary_search_by_key(&name, |source| source.upstream.name()).ok()?)
    }

    pub fn upstreams(&self) -> impl Iterator<Item = &Arc<Upstream>> {
        self.sources.iter().map(|source| &source.upstream)
    }

    /// Whether it has this very source, and not another of that name.
    pub fn has(&self, source: &Arc<Source>) -> bool {
        self.source(source.upstream.name()).is_some_and(|own| Arc::ptr_eq(own, source))
    }
}
