//! A catalog with its groups, skills and search index, and the views that have been made of it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{Equivalent, OptionsBuilder, Weighter};
use serde_json::json;

use super::facts::{ServerFacts, ToolFacts};
use super::restrictions::Restrictions;
use super::search::{self, Index};
use super::skills::{self, Library, Resolution, Resolver, Skill};
use super::{Declaration, Group, Splits, View, groups};
use crate::access::Grant;
use crate::catalog::{Catalog, Resource, Server};
use crate::config::{Config, SkillMapping};
use crate::wire::RpcError;

/// What cached views may take if all their lists are built.
const CACHE_BYTES: u64 = 256 << 20;

pub struct Directory {
    pub catalog: Catalog,
    /// In order of name, as are the skills.
    pub groups: Vec<Group>,
    pub skills: Vec<SkillEntry>,
    pub index: Index,
    /// Ranks the skills by their names and descriptions.
    pub skill_index: Index,
    /// The tools that are for an MCP App and not for a model.
    pub(super) app_only: FixedBitSet,
    pub(super) restrictions: Restrictions,
    mappings: BTreeMap<String, SkillMapping>,
    /// For each tool, the groups whose budgets it draws on: its written ones, or else its smallest.
    pub budget_groups: Vec<Arc<[String]>>,
    /// The size of a list of every tool.
    pub catalog_bytes: usize,
    /// Whether large results are stored.
    pub by_reference: bool,
    servers: Vec<ServerFacts>,
    tools: Vec<ToolFacts>,
    resolver: Resolver,
    views: Cache<(u64, Declaration), Arc<View>, ViewWeight, foldhash::fast::RandomState>,
}

pub struct SkillEntry {
    pub name: String,
    pub skill: Arc<Skill>,
    /// For an upstream's skill, its index among the catalog's skills.
    pub remote: Option<usize>,
    pub resolution: Resolution,
}

impl Directory {
    /// Slow for a large catalog, so it runs apart from requests.
    pub fn build(servers: Vec<Server>, library: &Library, config: &Config, splits: &mut Splits) -> Self {
        let local = library.skills.iter().map(|skill| skills::uri(&skill.name, ""));
        let catalog = Catalog::build(servers, local.collect(), config.server.max_name_length);
        let servers: Vec<ServerFacts> = catalog.servers.iter().map(server_facts).collect();
        let facts = catalog.tools.iter().map(|tool| {
            ToolFacts::new(tool.name.server, &tool.name.shown, &tool.offer.definition.root().to_value())
        });
        let tools: Vec<ToolFacts> = facts.collect();
        let groups = groups::build(&catalog, (&servers, &tools), &config.groups, splits);

        let mut automatic = vec![String::new(); tools.len()];
        let mut written = automatic.clone();
        let mut budget_groups = vec![Vec::new(); tools.len()];
        let mut by_precedence: Vec<&Group> = groups.iter().collect();
        by_precedence.sort_by_key(|group| (!group.written, group.tools.len()));
        for group in by_precedence {
            let context = if group.written { &mut written } else { &mut automatic };
            for &tool in &group.tools {
                if group.written || budget_groups[tool].is_empty() {
                    budget_groups[tool].push(group.name.clone());
                }
                context[tool].extend([&group.name, " ", &group.description, " "]);
            }
            for (tool, changed) in &group.presentation {
                context[*tool]
                    .extend(changed.name.iter().chain(&changed.description).flat_map(|text| [text, " "]));
            }
        }

        let catalog_bytes: usize = catalog.tools.iter().map(|tool| tool.offer.definition.text().len()).sum();
        // Each shard has its own lock, and must have room for the largest view.
        let shards = (CACHE_BYTES / (16 * catalog_bytes as u64).max(1)).clamp(1, 16);
        let (shards, mut options) = (1 << shards.ilog2(), OptionsBuilder::new());
        let options =
            options.estimated_items_capacity(1024).weight_capacity(CACHE_BYTES).shards(shards).build();
        let weight = ViewWeight { most: CACHE_BYTES / shards as u64 / 2 };
        let mut directory = Self {
            index: Index::with_written(&servers, &tools, &automatic, &written),
            skill_index: Index::default(),
            app_only: (0..tools.len()).filter(|tool| is_app_only(&catalog, *tool)).collect(),
            restrictions: Restrictions::new(config),
            mappings: config.skills.map.clone(),
            resolver: Resolver::new(&servers, &tools),
            catalog_bytes,
            views: match options {
                Ok(options) => {
                    Cache::with_options(options, weight, Default::default(), DefaultLifecycle::default())
                }
                Err(_) => unreachable!("both capacities are set"),
            },
            skills: Vec::new(),
            by_reference: config.results.inline_limit.is_some(),
            catalog,
            groups,
            budget_groups: budget_groups.into_iter().map(Into::into).collect(),
            servers,
            tools,
        };
        directory.skills = directory.resolve_all(library);
        let facts = directory.skills.iter().map(|entry| ToolFacts {
            name: entry.skill.name.clone(),
            shown: entry.name.clone(),
            description: entry.skill.description.clone(),
            ..ToolFacts::default()
        });
        directory.skill_index = Index::build(&[], &facts.collect::<Vec<_>>(), &[]);
        directory
    }

    /// What a caller with this grant sees when it declares this.
    pub fn view(&self, grant: &Arc<Grant>, declared: &Declaration) -> Result<Arc<View>, RpcError> {
        if let Some(view) = self.views.get(&Key(grant.id, declared)) {
            return Ok(view);
        }
        let everything = Declaration::default();
        let view = Arc::new(match *declared == everything {
            true => View::allowed(self, grant),
            false => self.view(grant, &everything)?.narrow(self, declared)?,
        });
        self.views.insert((grant.id, declared.clone()), view.clone());
        Ok(view)
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups
            .binary_search_by(|group| group.name.as_str().cmp(name))
            .ok()
            .map(|index| &self.groups[index])
    }

    /// The `issues` of `github-issues`, if the group is named as a part of its upstream.
    pub fn domain<'a>(&self, group: &'a Group) -> Option<&'a str> {
        let upstream = self.catalog.server_name(self.catalog.tools[*group.tools.first()?].name.server);
        group.name.strip_prefix(&**upstream)?.strip_prefix('-')
    }

    pub fn skill(&self, name: &str) -> Option<usize> {
        self.skills.binary_search_by(|skill| skill.name.as_str().cmp(name)).ok()
    }

    pub fn description(&self, tool: usize) -> &str {
        let facts = &self.tools[tool];
        if facts.description.is_empty() { &facts.title } else { &facts.description }
    }

    /// See [`search::texts_to_embed`].
    pub fn texts_to_embed(&self, tool: usize) -> Vec<(String, f32)> {
        let facts = &self.tools[tool];
        search::texts_to_embed(&self.servers[facts.server], facts)
    }

    /// Whether [`Self::view`] would answer from memory.
    pub fn has_view(&self, grant: &Grant, declared: &Declaration) -> bool {
        self.views.contains_key(&Key(grant.id, declared))
    }

    /// Resolves a caller's own skill against the tools that it is `allowed`. Against the whole catalog, the list
    /// would show whether a name that the caller tried is that of a hidden tool.
    pub(super) fn resolve_inline(&self, skill: &Skill, allowed: &View) -> Resolution {
        let of_allowed = || {
            let servers: FixedBitSet = allowed.tools.ones().map(|tool| self.tools[tool].server).collect();
            let has_tool = |tool| allowed.tools.contains(tool);
            Resolver::of_part(&self.servers, &self.tools, |server| servers.contains(server), has_tool)
        };
        let resolver =
            if allowed.tools.is_full() { &self.resolver } else { allowed.resolver.get_or_init(of_allowed) };
        self.resolve(resolver, skill, &skill.name)
    }

    /// `name` is what the config would call it.
    fn resolve(&self, resolver: &Resolver, skill: &Skill, name: &str) -> Resolution {
        let group = |name: &str| self.group(name).map(|group| group.tools.clone());
        let context = skills::Context { servers: &self.servers, tools: &self.tools, group: &group };
        resolver.resolve(skill, self.mappings.get(name), &context)
    }

    fn resolve_all(&self, library: &Library) -> Vec<SkillEntry> {
        let local = library.skills.iter().map(|skill| (skill.clone(), None, vec![skill.name.clone()]));
        let remote = self.catalog.skills.iter().enumerate().filter_map(|(index, listed)| {
            let (skill, upstream) = (self.remote_skill(listed)?, self.catalog.server_name(listed.server));
            // It goes by the first of these that no other skill has.
            let names = vec![
                skill.name.clone(),
                format!("{upstream}/{}", skill.name),
                format!("{upstream}/{}", listed.uri),
            ];
            Some((Arc::new(skill), Some(index), names))
        });
        let all: Vec<_> = local.chain(remote).collect();
        let mut uses = HashMap::<&String, usize>::new();
        all.iter().flat_map(|(.., names)| names).for_each(|name| *uses.entry(name).or_default() += 1);
        let entries = all.iter().map(|(skill, remote, names)| {
            let name = names.iter().find(|name| uses[name] == 1).unwrap_or(&skill.name).clone();
            SkillEntry {
                resolution: self.resolve(&self.resolver, skill, &name),
                name,
                skill: skill.clone(),
                remote: *remote,
            }
        });
        let mut entries: Vec<SkillEntry> = entries.collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries
    }

    /// Only its frontmatter is known. Unless that says otherwise, it is written for its own upstream's tools.
    fn remote_skill(&self, listed: &Resource) -> Option<Skill> {
        let mut fields = listed.definition.root().get("frontmatter").to_value();
        if self.catalog.servers[listed.server]
            .listing
            .as_ref()
            .is_some_and(|listing| !listing.tools.is_empty())
        {
            let metadata = fields.as_object_mut()?.entry("metadata").or_insert(json!({}));
            let upstream = &**self.catalog.server_name(listed.server);
            metadata.as_object_mut()?.entry("mcp-server").or_insert(upstream.into());
        }
        // Frontmatter that is too odd to resolve can still be served.
        Skill::inline(&fields).or_else(|_| Skill::inline(&json!({ "name": fields["name"] }))).ok()
    }
}

fn is_app_only(catalog: &Catalog, tool: usize) -> bool {
    let visibility = catalog.tools[tool].offer.definition.root().get("_meta").get("ui").get("visibility");
    visibility.is_array() && !visibility.items().any(|to| to.is("model"))
}

fn server_facts(server: &Server) -> ServerFacts {
    let config = server.upstream.config();
    let own_name = server.profile().and_then(|profile| profile.server_name());
    let aliases = config.aliases.iter().cloned().chain([config.prefix.clone()]).chain(own_name);
    ServerFacts {
        name: server.upstream.name().to_string(),
        aliases: aliases.filter(|alias| !alias.is_empty()).collect(),
    }
}

/// The cache's key, borrowed.
#[derive(Hash)]
struct Key<'a>(u64, &'a Declaration);

impl Equivalent<(u64, Declaration)> for Key<'_> {
    fn equivalent(&self, key: &(u64, Declaration)) -> bool {
        self.0 == key.0 && *self.1 == key.1
    }
}

#[derive(Clone)]
struct ViewWeight {
    most: u64,
}

impl Weighter<(u64, Declaration), Arc<View>> for ViewWeight {
    fn weight(&self, (_, declared): &(u64, Declaration), view: &Arc<View>) -> u64 {
        // One view of a huge catalog must still fit.
        ((declared.size() + view.size) as u64).min(self.most)
    }
}
