//! A view: the part of the catalog that one grant and one declaration leave.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use fixedbitset::FixedBitSet;
use wildmatch::WildMatch;

use super::apps::Apps;
use super::guidance::absent_causes;
use super::permission::spellings;
use super::skills::{Resolution, Resolver, Skill};
use super::{Declaration, Directory, Group, List};
use crate::access::{Decision, Grant, Item, ItemKind, Pattern};
use crate::catalog::{BUILT_IN, Presentation, Resource};
use crate::config::nearest;
use crate::wire::{Pieces, RpcError};

pub struct View {
    pub grant: Arc<Grant>,
    /// The tools that are listed and can be called.
    pub tools: FixedBitSet,
    /// The tools that the built-in ones can reach: all that the roles, the path and `readonly` allow.
    pub reach: FixedBitSet,
    pub prompts: FixedBitSet,
    pub resources: FixedBitSet,
    pub templates: FixedBitSet,
    /// The skills that are listed.
    pub skills: FixedBitSet,
    /// Whether the built-in tools are listed.
    pub search: bool,
    pub path_group: Option<String>,
    pub presentation: HashMap<usize, Presentation>,
    /// The path's group, and then what is declared. A resource must be within each of these, or be the page of one of
    /// the view's apps.
    scopes: Vec<Scope>,
    pub(super) apps: Apps,
    pub(super) lists: [OnceLock<Bytes>; List::COUNT],
    /// By whether the client takes any output, and whether it gets the tools that are only for apps.
    pub(super) tool_lists: [[OnceLock<Pieces>; 2]; 2],
    pub(super) digests: OnceLock<[u64; 3]>,
    pub(super) servers: OnceLock<BTreeSet<usize>>,
    /// For inline skills, in a view of all that is allowed.
    pub(super) resolver: OnceLock<Resolver>,
    /// About how much memory it takes with its lists built.
    pub(super) size: usize,
}

/// What some groups and skills hold together.
#[derive(Default)]
struct Scope {
    tools: FixedBitSet,
    prompts: FixedBitSet,
    servers: HashSet<usize>,
    resources: Vec<WildMatch>,
}

impl View {
    pub(super) fn allowed(directory: &Directory, grant: &Arc<Grant>) -> Self {
        let catalog = &directory.catalog;
        let readable = |list: &[Resource]| {
            bits(list.len(), |index| directory.may_read(grant, list[index].server, &list[index].uri))
        };
        let tools = bits(catalog.tools.len(), |tool| directory.decide_tool(grant, tool).is_allowed());
        let view = Self {
            grant: grant.clone(),
            apps: Apps::new(directory, [&tools; 4]),
            reach: tools.clone(),
            tools,
            prompts: bits(catalog.prompts.len(), |prompt| {
                directory.decide_prompt(grant, prompt).is_allowed()
            }),
            resources: readable(&catalog.resources),
            templates: readable(&catalog.templates),
            skills: bits(directory.skills.len(), |skill| directory.decide_skill(grant, skill).is_allowed()),
            search: false,
            path_group: None,
            presentation: HashMap::new(),
            scopes: Vec::new(),
            lists: Default::default(),
            tool_lists: Default::default(),
            digests: OnceLock::new(),
            servers: OnceLock::new(),
            resolver: OnceLock::new(),
            size: 0,
        };
        view.measured(directory)
    }

    /// Cuts down a view of all that is allowed.
    pub(super) fn narrow(&self, directory: &Directory, declared: &Declaration) -> Result<Self, RpcError> {
        let catalog = &directory.catalog;
        let path = declared.path_group.as_ref().map(|name| self.find_group(directory, name)).transpose()?;
        let groups = declared
            .groups
            .iter()
            .map(|name| self.find_group(directory, name))
            .collect::<Result<Vec<_>, _>>()?;
        let skills = declared
            .skills
            .iter()
            .map(|name| self.find_skill(directory, name))
            .collect::<Result<Vec<_>, _>>()?;

        let mut scopes: Vec<Scope> = path.iter().map(|group| Scope::of(&[group])).collect();
        let mut usable = self.tools.clone();
        if declared.readonly {
            self.tools
                .ones()
                .filter(|tool| !catalog.tools[*tool].offer.read_only)
                .for_each(|tool| usable.remove(tool));
        }
        let mut reach = usable.clone();
        scopes.iter().for_each(|path| reach.intersect_with(&path.tools));
        let mut tools =
            if declared.search && declared.names_nothing() { FixedBitSet::new() } else { reach.clone() };
        if !declared.names_nothing() {
            let mut scope = Scope::of(&groups);
            let mut add = |Resolution { tools, unresolved }: &Resolution| {
                scope.tools.extend(tools.iter().map(|(tool, _)| *tool));
                // What the skill misses may be among the tools that only a connected account lists.
                if tools.is_empty() || !unresolved.is_empty() {
                    scope.tools.extend(catalog.stand_ins());
                }
            };
            skills.iter().for_each(|skill| add(&directory.skills[*skill].resolution));
            for frontmatter in &declared.inline_skills {
                let skill = serde_json::from_str(frontmatter)
                    .map_err(|error| error.to_string())
                    .and_then(|value| Skill::inline(&value));
                let skill =
                    skill.map_err(|why| RpcError::invalid_params(format!("In `toolcrib/skills`, {why}.")))?;
                add(&directory.resolve_inline(&skill, self));
            }
            tools.intersect_with(&scope.tools);
            scopes.push(scope);
        }

        // A host keeps these from its model when they are listed, but cannot when they are found.
        reach.difference_with(&directory.app_only);

        let found = if declared.search { &reach } else { &tools };
        let apps = Apps::new(directory, [&tools, found, &reach, &usable]);
        // A skill is listed where it was declared, or where a group has some of its tools.
        let by_group = path.is_some() || !groups.is_empty();
        let serves = |skill: usize| {
            directory.skills[skill].resolution.tools.iter().any(|(tool, _)| tools.contains(*tool))
        };
        let relevant =
            |skill: &usize| scopes.is_empty() || skills.contains(skill) || (by_group && serves(*skill));
        let mut view = Self {
            grant: self.grant.clone(),
            prompts: self
                .prompts
                .ones()
                .filter(|prompt| scopes.iter().all(|scope| scope.prompts.contains(*prompt)))
                .collect(),
            resources: FixedBitSet::new(),
            templates: FixedBitSet::new(),
            skills: self.skills.ones().filter(relevant).collect(),
            search: declared.search,
            path_group: declared.path_group.clone(),
            presentation: presentation(directory, path.iter().chain(&groups).copied()),
            tools,
            reach,
            scopes,
            apps,
            lists: Default::default(),
            tool_lists: Default::default(),
            digests: OnceLock::new(),
            servers: OnceLock::new(),
            resolver: OnceLock::new(),
            size: 0,
        };
        let within = |allowed: &FixedBitSet, list: &[Resource]| -> FixedBitSet {
            allowed
                .ones()
                .filter(|index| view.covers(directory, list[*index].server, &list[*index].uri))
                .collect()
        };
        (view.resources, view.templates) =
            (within(&self.resources, &catalog.resources), within(&self.templates, &catalog.templates));
        Ok(view.measured(directory))
    }

    /// The tools of the declared skills and groups, before the roles, the path and `readonly` cut them down.
    /// `declared` is what the view was made from.
    pub(super) fn declared_tools(&self, declared: &Declaration) -> Option<&FixedBitSet> {
        self.scopes.last().filter(|_| !declared.names_nothing()).map(|scope| &scope.tools)
    }

    /// Whether the declaration takes in a resource. The roles are a separate question.
    pub fn covers(&self, directory: &Directory, server: usize, uri: &str) -> bool {
        let matches = |scope: &Scope, uri: &str| {
            let qualified = directory.catalog.uris.qualify(server, uri);
            scope.resources.iter().any(|pattern| pattern.matches(uri) || pattern.matches(&qualified))
        };
        let within = |scope: &Scope| {
            scope.servers.contains(&server)
                || (!scope.resources.is_empty() && spellings(uri).iter().all(|uri| matches(scope, uri)))
        };
        self.scopes.iter().all(within)
            || (!self.apps.pages.is_empty() && self.apps.pages.contains(&(server, uri.to_owned())))
    }

    /// The tool among `set` that goes by `name`. An MCP App knows its tools only by the names that its server gave
    /// them, so such a name works too where just one tool has it.
    pub fn find_tool(&self, directory: &Directory, set: &FixedBitSet, name: &str) -> Option<usize> {
        let catalog = &directory.catalog;
        let bare = || {
            let mut named = set.ones().filter(|tool| *catalog.tools[*tool].name.own == *name);
            named.next().filter(|_| named.next().is_none())
        };
        let visible = |tool: &usize| set.contains(*tool);
        catalog.tool(name).filter(visible).or_else(|| self.renamed(name).filter(visible)).or_else(bare)
    }

    /// The tool that a group gives this name.
    pub fn renamed(&self, name: &str) -> Option<usize> {
        self.presentation
            .iter()
            .find(|(_, changed)| changed.name.as_deref() == Some(name))
            .map(|(tool, _)| *tool)
    }

    pub fn tool_name<'a>(&'a self, directory: &'a Directory, tool: usize) -> &'a str {
        let renamed = self.presentation.get(&tool).and_then(|changed| changed.name.as_deref());
        renamed.unwrap_or(&directory.catalog.tools[tool].name.shown)
    }

    pub fn tool_description<'a>(&'a self, directory: &'a Directory, tool: usize) -> &'a str {
        let changed = self.presentation.get(&tool).and_then(|changed| changed.description.as_deref());
        changed.unwrap_or_else(|| directory.description(tool))
    }

    /// A group with nothing that this caller may use does not exist for it.
    pub fn find_group<'a>(&self, directory: &'a Directory, name: &str) -> Result<&'a Group, RpcError> {
        let visible = |group: &&Group| {
            let has_resource = |index: usize| {
                let resource = &directory.catalog.resources[index];
                let qualified = || directory.catalog.uris.qualify(resource.server, &resource.uri);
                group.server == Some(resource.server)
                    || group
                        .resources
                        .iter()
                        .any(|pattern| pattern.matches(&resource.uri) || pattern.matches(&qualified()))
            };
            let is_empty = group.tools.is_empty() && group.prompts.is_empty();
            let upstream = group.server.map(|server| &**directory.catalog.server_name(server));
            let whole = Item {
                in_group: &|name| name == group.name,
                is_caught_by: &|rule| matches!(&rule.pattern, Pattern::Group(name) if *name == group.name),
                ..Item::unnamed(ItemKind::Tool, upstream)
            };
            group.tools.iter().any(|tool| self.reach.contains(*tool))
                || group.prompts.iter().any(|prompt| self.prompts.contains(*prompt))
                || self.resources.ones().any(has_resource)
                // Its upstream may be down for now.
                || (is_empty && self.grant.decide(&whole).is_allowed())
        };
        let offered = directory.groups.iter().filter(visible).filter(|group| self.may_name(directory, group));
        let names = offered.map(|group| group.name.as_str());
        directory.group(name).filter(visible).ok_or_else(|| {
            let mut error = unknown("group", name, names);
            let absent = directory.absent_upstreams(&self.grant).filter(|absent| absent.name == name);
            error.message.extend(absent_causes(absent).map(|why| format!(" {why}")));
            error
        })
    }

    /// A domain is named after its tools, so its name is offered only if those in this view account for every word.
    pub fn may_name(&self, directory: &Directory, group: &Group) -> bool {
        let is_whole = || group.tools.iter().all(|tool| self.tools.contains(*tool));
        let Some(domain) = directory.domain(group).filter(|_| !group.written && !is_whole()) else {
            return true;
        };
        let visible = group.tools.iter().filter(|tool| self.tools.contains(**tool));
        let names: Vec<String> =
            visible.map(|tool| directory.catalog.tools[*tool].name.own.to_lowercase()).collect();
        let words = domain.split('-').filter(|word| *word != "and");
        // A plural may come from another tool.
        words
            .map(|word| word.trim_end_matches(['s', 'e', 'i']))
            .all(|stem| names.iter().any(|name| name.contains(stem)))
    }

    /// Declaring grants nothing, so roles that say nothing of skills may declare any whose tools they can use.
    pub(super) fn find_skill(&self, directory: &Directory, name: &str) -> Result<usize, RpcError> {
        let declarable = |skill: &usize| match directory.decide_skill(&self.grant, *skill) {
            Decision::NotAllowed if !self.grant.lists(ItemKind::Skill) => {
                directory.skills[*skill].resolution.tools.iter().any(|(tool, _)| self.tools.contains(*tool))
            }
            decision => decision.is_allowed(),
        };
        let names = || {
            (0..directory.skills.len()).filter(declarable).map(|skill| directory.skills[skill].name.as_str())
        };
        directory.skill(name).filter(declarable).ok_or_else(|| unknown("skill", name, names()))
    }

    fn measured(mut self, directory: &Directory) -> Self {
        let catalog = &directory.catalog;
        let tools = self
            .tools
            .union(&self.apps.unlisted)
            .map(|tool| catalog.tools[tool].offer.definition.text().len());
        let prompts = self.prompts.ones().map(|prompt| catalog.prompts[prompt].definition.text().len());
        let resources =
            self.resources.ones().map(|resource| catalog.resources[resource].definition.text().len());
        let lists = 5 * tools.sum::<usize>()
            + prompts.chain(resources).sum::<usize>()
            + 1024 * self.skills.count_ones(..);
        self.size = lists + catalog.tools.len() / 2 + 8192;
        self
    }
}

impl Scope {
    fn of(groups: &[&Group]) -> Self {
        let mut scope = Self::default();
        for group in groups {
            scope.tools.extend(group.tools.iter().copied());
            scope.prompts.extend(group.prompts.iter().copied());
            scope.servers.extend(group.server);
            scope.resources.extend(group.resources.iter().cloned());
        }
        scope
    }
}

/// The first group that changes a tool decides. A new name that is taken is not used.
fn presentation<'a>(
    directory: &Directory,
    groups: impl Iterator<Item = &'a Group>,
) -> HashMap<usize, Presentation> {
    let (mut changes, mut taken) = (HashMap::new(), HashSet::new());
    for (tool, changed) in groups.flat_map(|group| &group.presentation) {
        changes.entry(*tool).or_insert_with(|| {
            let free =
                |name: &String| directory.catalog.tool(name).is_none() && !BUILT_IN.contains(&name.as_str());
            Presentation {
                name: changed.name.clone().filter(|name| free(name) && taken.insert(name.clone())),
                ..changed.clone()
            }
        });
    }
    changes
}

fn bits(length: usize, is_set: impl Fn(usize) -> bool) -> FixedBitSet {
    let mut bits = FixedBitSet::with_capacity(length);
    bits.extend((0..length).filter(|index| is_set(*index)));
    bits
}

/// The error for what does not exist, and so for what is hidden. `known` holds only what the caller may see.
pub fn unknown<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str>) -> RpcError {
    unknown_with_advice(kind, name, known, &format!("Use a listed {kind}."))
}

/// [`unknown`], with the advice to give when no name is near and there are too many to show.
pub fn unknown_with_advice<'a>(
    kind: &str,
    name: &str,
    known: impl Iterator<Item = &'a str>,
    advice: &str,
) -> RpcError {
    let known: Vec<&str> = known.collect();
    let advice = match nearest(name, known.iter().copied()) {
        near if !near.is_empty() => format!("Did you mean {}?", near.join(", ")),
        _ if known.is_empty() => format!("There is no {kind} here."),
        _ if known.len() <= 12 => format!("Use one of: {}.", known.join(", ")),
        _ => advice.to_owned(),
    };
    RpcError::invalid_params(format!("Unknown {kind} \"{name:.200}\". {advice}"))
}
