//! What a rule reaches when it restricts: in `deny`, as a rule for arguments, or in a limit.
//!
//! It matches every name of a thing, in any letter case. If that finds nothing, it reaches what it resembles. This
//! depends on the whole catalog, so it is worked out once for each rule's text. Nothing here comes from the roles or
//! the limits, which may be newer than the directory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use smallvec::SmallVec;

use super::Directory;
use super::permission::spellings;
use super::properties::Declared;
use crate::access::{ItemKind, Pattern, Rule};
use crate::catalog::{Miss, Name, Restriction};
use crate::config::{self, Config, Effect, full_name};

pub(super) struct Restrictions {
    groups: BTreeMap<String, config::Group>,
    /// For each [`ItemKind`]. Made only if a rule asks.
    known: [OnceLock<Vec<Known>>; 5],
    /// By the rule's text. Only a config adds to it, and each reload leads to a new directory.
    reaches: DashMap<String, Arc<Reach>, foldhash::fast::RandomState>,
}

#[derive(Default)]
pub(super) struct Reach {
    /// Indexes in the directory.
    pub tools: BTreeSet<usize>,
    pub prompts: BTreeSet<usize>,
    pub skills: BTreeSet<usize>,
    /// For what has no index: URIs, and names that no upstream has listed.
    patterns: Vec<(ItemKind, Restriction)>,
    /// The same for tools, but only those with an effect.
    hinted: Vec<(Effect, Restriction)>,
    pub misses: Vec<(ItemKind, Miss)>,
    /// Made only for a rule on arguments.
    pub properties: OnceLock<Declared>,
}

/// Something that a rule may name.
struct Known {
    /// Absent for a tool that is excluded or withheld. A rule that names one has no typo.
    index: Option<usize>,
    server: Option<usize>,
    /// The first is the one to report.
    names: SmallVec<[String; 1]>,
    /// Its name without a prefix.
    bare: Option<Arc<str>>,
}

impl Restrictions {
    pub fn new(config: &Config) -> Self {
        Self { groups: config.groups.clone(), known: Default::default(), reaches: DashMap::default() }
    }
}

impl Reach {
    pub fn matches(&self, kind: ItemKind, names: &[&str]) -> bool {
        let mut patterns = self.patterns.iter().filter(|(of, _)| *of == kind);
        patterns.any(|(_, pattern)| names.iter().any(|name| pattern.matches(name)))
    }

    pub fn matches_tool(&self, effect: Option<Effect>, names: &[&str]) -> bool {
        let mut hinted = self.hinted.iter().filter(|(of, _)| Some(*of) == effect);
        self.matches(ItemKind::Tool, names)
            || hinted.any(|(_, pattern)| names.iter().any(|name| pattern.matches(name)))
    }
}

impl Directory {
    pub(super) fn reach(&self, rule: &Rule) -> Arc<Reach> {
        if let Some(reach) = self.restrictions.reaches.get(&rule.text) {
            return reach.clone();
        }
        let mut reach = Reach::default();
        let mut add = |kind, written: &str| match (kind, Effect::split(written)) {
            (ItemKind::Tool, (Some(effect), names)) => {
                self.extend_by_hint(&mut reach, written, effect, names)
            }
            _ => self.extend_reach(&mut reach, kind, written),
        };
        match &rule.pattern {
            Pattern::Named(kind, pattern) => add(*kind, &pattern.pattern()),
            Pattern::Hinted(..) => add(ItemKind::Tool, &rule.text),
            Pattern::Group(name) => {
                // A reload may have just added the group. Until its members are known, anything may be one.
                let anything = vec!["*".to_owned()];
                let members = match self.restrictions.groups.get(name) {
                    Some(group) => [&group.tools, &group.prompts, &group.resources],
                    None => [&anything; 3],
                };
                for (kind, members) in
                    [ItemKind::Tool, ItemKind::Prompt, ItemKind::Resource].into_iter().zip(members)
                {
                    members.iter().for_each(|member| add(kind, member));
                }
            }
            Pattern::Everything => reach.tools.extend(0..self.catalog.tools.len()),
            Pattern::Upstream(name) => {
                reach.tools.extend(
                    self.catalog
                        .server(&name.pattern())
                        .into_iter()
                        .flat_map(|server| self.catalog.tools_of(server)),
                );
            }
        }
        let reach = Arc::new(reach);
        self.restrictions.reaches.insert(rule.text.clone(), reach.clone());
        reach
    }

    /// Adds those of the tools that `names` would reach by itself which have the effect.
    fn extend_by_hint(&self, reach: &mut Reach, written: &str, effect: Effect, names: &str) {
        let (catalog, mut named) = (&self.catalog, Reach::default());
        self.extend_reach(&mut named, ItemKind::Tool, names);
        // A stand-in's own hint says nothing of the tools that it leads to.
        let fits =
            |tool: &usize| catalog.tools[*tool].offer.effect() == Some(effect) && !catalog.is_stand_in(*tool);
        let tools: Vec<usize> = named.tools.iter().copied().filter(fits).collect();
        let owners = self.owners(names);
        let may_come = catalog.servers.iter().enumerate().any(|(index, server)| {
            (owners.is_empty() || owners.contains(&index)) && (!server.knows_tools() || server.has_stand_in())
        });
        let is_miss = if tools.is_empty() { !may_come } else { !named.misses.is_empty() };
        if is_miss {
            let meant = tools.iter().map(|tool| catalog.tools[*tool].name.shown.clone()).collect();
            reach.misses.push((ItemKind::Tool, Miss { written: written.to_owned(), meant }));
        }
        reach.tools.extend(tools);
        reach.hinted.extend(named.patterns.into_iter().map(|(_, pattern)| (effect, pattern)));
    }

    fn extend_reach(&self, reach: &mut Reach, kind: ItemKind, written: &str) {
        let restriction = Restriction::new(written);
        let known = self.restrictions.known[kind as usize].get_or_init(|| self.known(kind));
        let mut found: Vec<&Known> =
            known.iter().filter(|item| item.names.iter().any(|name| restriction.matches(name))).collect();
        let owners = self.owners(written);
        if found.is_empty() && !self.may_be_unlisted(kind, written, &owners) {
            // `db1__drop` is not a typo of `db2__drop` where both upstreams exist.
            let may_be_meant =
                |item: &&Known| owners.is_empty() || owners.iter().any(|owner| item.server == Some(*owner));
            let resembles = |item: &&Known| {
                item.names.iter().any(|name| restriction.is_typo_of(name))
                    || item.bare.as_ref().is_some_and(|bare| restriction.matches(bare))
            };
            found = known.iter().filter(may_be_meant).filter(resembles).collect();
            let meant: Vec<String> = found.iter().map(|item| item.names[0].clone()).collect();
            reach.patterns.extend(meant.iter().map(|name| (kind, Restriction::new(name))));
            reach.misses.push((kind, Miss { written: written.to_owned(), meant }));
        }
        let indexes = found.iter().filter_map(|item| item.index);
        match kind {
            ItemKind::Tool => reach.tools.extend(indexes),
            ItemKind::Agent => reach.tools.extend(indexes.flat_map(|server| self.catalog.tools_of(server))),
            ItemKind::Prompt => reach.prompts.extend(indexes),
            ItemKind::Skill => reach.skills.extend(indexes),
            // A rule on `a%20b` holds for `a b` too.
            ItemKind::Resource => {
                reach
                    .patterns
                    .extend(spellings(written).iter().skip(1).map(|uri| (kind, Restriction::new(uri))));
            }
        }
        reach.patterns.push((kind, restriction));
    }

    /// The upstreams whose name or prefix stands before a `__` at the start of `written`.
    fn owners(&self, written: &str) -> Vec<usize> {
        let starts_with = |prefix: &str| {
            written.split_at_checked(prefix.len()).is_some_and(|(start, rest)| {
                !prefix.is_empty() && start.eq_ignore_ascii_case(prefix) && rest.starts_with("__")
            })
        };
        let upstreams = self.catalog.servers.iter().map(|server| &server.upstream).enumerate();
        let owning = upstreams
            .filter(|(_, upstream)| starts_with(upstream.name()) || starts_with(&upstream.config().prefix));
        owning.map(|(server, _)| server).collect()
    }

    /// Whether it may rightly name what no list shows: a URI under a template, or a tool of an upstream that is down.
    fn may_be_unlisted(&self, kind: ItemKind, written: &str, owners: &[usize]) -> bool {
        let catalog = &self.catalog;
        if kind == ItemKind::Resource {
            let own = catalog.uris.unqualify(written).map(|(_, own)| own);
            return !catalog.uris.claimants(own.as_deref().unwrap_or(written)).is_empty();
        }
        owners.iter().any(|owner| !catalog.servers[*owner].knows_tools())
    }

    fn known(&self, kind: ItemKind) -> Vec<Known> {
        let catalog = &self.catalog;
        let plain = |index, server, names: Vec<_>| Known {
            index: Some(index),
            server,
            names: names.into(),
            bare: None,
        };
        let listed = |(index, name): (usize, &Name)| {
            self.prefixed(Some(index), name.server, name.own.clone(), [&name.shown, &name.full])
        };
        match kind {
            ItemKind::Tool => {
                let mut tools: Vec<Known> =
                    catalog.tools.iter().map(|tool| &tool.name).enumerate().map(listed).collect();
                for (tool, changed) in self.groups.iter().flat_map(|group| &group.presentation) {
                    tools[*tool].names.extend(changed.name.clone());
                }
                for (index, server) in catalog.servers.iter().enumerate() {
                    let prefix = &server.upstream.config().prefix;
                    let unserved = server.listing.iter().flat_map(|listing| listing.unserved_tools());
                    tools.extend(unserved.map(|own| {
                        self.prefixed(None, index, own.as_str().into(), [full_name(prefix, own).as_str(); 2])
                    }));
                }
                tools
            }
            ItemKind::Prompt => {
                catalog.prompts.iter().map(|prompt| &prompt.name).enumerate().map(listed).collect()
            }
            ItemKind::Resource => {
                let all = catalog.resources.iter().chain(&catalog.templates).chain(&catalog.skills);
                let known = all.enumerate().map(|(index, resource)| {
                    let qualified = catalog.uris.qualify(resource.server, &resource.uri);
                    plain(index, Some(resource.server), vec![resource.uri.clone(), qualified])
                });
                known.collect()
            }
            ItemKind::Skill => {
                let known = self.skills.iter().enumerate().map(|(index, entry)| {
                    let (server, own) =
                        (entry.remote.map(|remote| catalog.skills[remote].server), &entry.skill.name);
                    let qualified = server.map(|server| format!("{}/{own}", catalog.server_name(server)));
                    plain(
                        index,
                        server,
                        [entry.name.clone(), own.clone()].into_iter().chain(qualified).collect(),
                    )
                });
                known.collect()
            }
            ItemKind::Agent => {
                let upstreams = catalog.servers.iter().map(|server| &server.upstream).enumerate();
                let agents = upstreams.filter(|(_, upstream)| upstream.config().agent.is_some());
                agents
                    .map(|(index, agent)| plain(index, Some(index), vec![agent.name().to_string()]))
                    .collect()
            }
        }
    }

    /// A tool or a prompt, which goes by `UPSTREAM__NAME` as well as by `names`.
    fn prefixed(&self, index: Option<usize>, server: usize, own: Arc<str>, names: [&str; 2]) -> Known {
        let qualified = full_name(self.catalog.server_name(server), &own);
        let mut names = SmallVec::from([names[0], names[1], &qualified]);
        names.dedup();
        let names = names.into_iter().map(String::from).collect();
        Known { index, server: Some(server), names, bare: Some(own) }
    }
}
