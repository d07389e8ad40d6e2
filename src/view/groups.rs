//! Groups: those that the operator wrote, one for each upstream, and the domains of large upstreams.

use std::collections::BTreeMap;
use std::sync::Arc;

use wildmatch::WildMatch;

use super::cache::Analysis;
use super::prospect::could_match;
use crate::catalog::{Catalog, Name, Presentation};
use crate::config::{self, Effect};

#[derive(Default)]
pub struct Group {
    pub name: String,
    pub description: String,
    /// Only these can be named in a role, since an upstream's text shapes the others.
    pub written: bool,
    /// Set if it is all that one upstream offers.
    pub server: Option<usize>,
    /// In order, as are the prompts and the presentation.
    pub tools: Vec<usize>,
    pub prompts: Vec<usize>,
    pub resources: Vec<WildMatch>,
    pub presentation: Vec<(usize, Presentation)>,
}

impl Group {
    pub fn holds(&self, tool: usize) -> bool {
        self.tools.binary_search(&tool).is_ok()
    }
}

/// In order of name. A written group replaces an automatic one of the same name.
pub(super) fn build(
    catalog: &Catalog,
    analyses: &[Arc<Analysis>],
    written: &BTreeMap<String, config::Group>,
) -> Vec<Group> {
    let mut groups: BTreeMap<String, Group> =
        written.iter().map(|(name, group)| (name.clone(), from_config(catalog, name, group))).collect();
    let mut domains = Vec::new();
    for (server, analysis) in analyses.iter().enumerate() {
        let (name, own) = (catalog.server_name(server), catalog.tools_of(server));
        groups.entry(name.to_string()).or_insert_with(|| Group {
            name: name.to_string(),
            description: analysis.description.clone(),
            server: Some(server),
            tools: own.clone().collect(),
            prompts: (0..catalog.prompts.len())
                .filter(|prompt| catalog.prompts[*prompt].name.server == server)
                .collect(),
            ..Group::default()
        });
        domains.extend(analysis.domains.iter().map(|cluster| {
            let mut tools: Vec<usize> = cluster.tools.iter().map(|tool| own.start + tool).collect();
            tools.sort_unstable();
            Group {
                name: format!("{name}-{}", cluster.name),
                description: cluster.description.clone(),
                tools,
                ..Group::default()
            }
        }));
    }
    for mut domain in domains {
        while groups.get(&domain.name).is_some_and(|taken| !taken.written) {
            domain.name.push_str("-tools");
        }
        groups.entry(domain.name.clone()).or_insert(domain);
    }
    groups.into_values().collect()
}

/// The groups that hold each tool: the written ones first, and each kind from the smallest.
pub(super) fn by_tool(groups: &[Group], tools: usize) -> Vec<Vec<&Group>> {
    let mut by_precedence: Vec<&Group> = groups.iter().collect();
    by_precedence.sort_by_key(|group| (!group.written, group.tools.len()));
    let mut groups_of = vec![Vec::new(); tools];
    for group in by_precedence {
        group.tools.iter().for_each(|&tool| groups_of[tool].push(group));
    }
    groups_of
}

/// The groups whose budgets each tool draws on, from [`by_tool`]. Tools that draw on the same share one list.
pub(super) fn budgets(groups_of: &[Vec<&Group>]) -> Vec<Arc<[String]>> {
    let mut shared = foldhash::HashMap::<Vec<&String>, Arc<[String]>>::default();
    let budgets = groups_of.iter().map(|groups| {
        let count = groups.partition_point(|group| group.written).max(1);
        let names = groups.iter().take(count).map(|group| &group.name).collect();
        shared.entry(names).or_insert_with_key(|names| names.iter().copied().cloned().collect()).clone()
    });
    budgets.collect()
}

/// What a tool's written or automatic groups say of it.
pub(super) fn search_text(tool: usize, groups: &[&Group], written: bool) -> String {
    let mut text = String::new();
    for group in groups.iter().filter(|group| group.written == written) {
        text.extend([&group.name, " ", &group.description, " "]);
        if let Ok(at) = group.presentation.binary_search_by_key(&tool, |(tool, _)| *tool) {
            let changed = &group.presentation[at].1;
            text.extend(changed.name.iter().chain(&changed.description).flat_map(|text| [text, " "]));
        }
    }
    text
}

fn from_config(catalog: &Catalog, name: &str, group: &config::Group) -> Group {
    let mut tools = Vec::new();
    for effect in [None, Some(Effect::ReadOnly), Some(Effect::Destructive)] {
        let members = group.tools.iter().map(|member| Effect::split(member));
        let patterns: Vec<_> = members.filter(|(of, _)| *of == effect).map(|(_, names)| names).collect();
        if !patterns.is_empty() {
            let named = matching(&patterns, catalog.tools.iter().map(|tool| &tool.name)).into_iter();
            tools.extend(
                named.filter(|tool| effect.is_none() || catalog.tools[*tool].offer.effect() == effect),
            );
        }
    }
    tools.extend(catalog.stand_ins().filter(|tool| {
        let prefix = &catalog.servers[catalog.tools[*tool].name.server].upstream.config().prefix;
        group.tools.iter().any(|pattern| could_match(Effect::split(pattern).1, prefix))
    }));
    tools.sort_unstable();
    tools.dedup();
    let presentation = tools.iter().filter_map(|&tool| {
        let name = &catalog.tools[tool].name;
        let find =
            |table: &BTreeMap<String, String>| table.get(&name.shown).or(table.get(&name.full)).cloned();
        let presentation = Presentation { name: find(&group.rename), description: find(&group.describe) };
        (presentation.name.is_some() || presentation.description.is_some()).then_some((tool, presentation))
    });
    Group {
        name: name.to_owned(),
        description: group.description.clone(),
        written: true,
        server: None,
        presentation: presentation.collect(),
        tools,
        prompts: matching(&group.prompts, catalog.prompts.iter().map(|prompt| &prompt.name)),
        resources: group.resources.iter().map(|pattern| WildMatch::new(pattern)).collect(),
    }
}

pub(super) fn matching<'a>(
    patterns: &[impl AsRef<str>],
    names: impl Iterator<Item = &'a Name>,
) -> Vec<usize> {
    // Frozen groups are long lists of plain names.
    let (wild, plain): (Vec<&str>, Vec<&str>) =
        patterns.iter().map(AsRef::as_ref).partition(|pattern| pattern.contains(['*', '?']));
    let wild: Vec<WildMatch> = wild.into_iter().map(WildMatch::new).collect();
    let matches = |name: &str| plain.contains(&name) || wild.iter().any(|pattern| pattern.matches(name));
    names
        .enumerate()
        .filter(|(_, name)| matches(&name.shown) || (name.full != name.shown && matches(&name.full)))
        .map(|(index, _)| index)
        .collect()
}
