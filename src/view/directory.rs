//! A catalog with its groups, skills and search index, and the views that have been made of it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use quick_cache::sync::Cache as ViewCache;
use quick_cache::{Equivalent, OptionsBuilder, Weighter};
use serde_json::json;

use super::facts::{ServerFacts, ToolFacts};
use super::restrictions::Restrictions;
use super::search::{self, Index, Segment};
use super::skills::{self, Library, Rankings, Resolution, Resolver, Skill, Summary};
use super::{Cache, Declaration, Group, View, groups};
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
    /// Why each server of an imported file was skipped.
    pub(super) skipped: BTreeMap<String, String>,
    /// For each tool, the groups whose budgets it draws on: its written ones, or else its smallest.
    pub budget_groups: Vec<Arc<[String]>>,
    /// The size of a list of every tool.
    pub catalog_bytes: usize,
    /// Whether large results are stored.
    pub by_reference: bool,
    resolver: Resolver,
    views: ViewCache<(u64, Declaration), Arc<View>, ViewWeight, foldhash::fast::RandomState>,
}

pub struct SkillEntry {
    pub name: String,
    pub skill: Arc<Skill>,
    /// For an upstream's skill, its index among the catalog's skills.
    pub remote: Option<usize>,
    pub resolution: Resolution,
}

impl Directory {
    /// Slow for a large catalog of which the cache knows little, so it runs apart from requests.
    pub fn build(servers: Vec<Server>, library: &Library, config: &Config, cache: &mut Cache) -> Self {
        let local = library.skills.iter().map(|skill| skills::uri(&skill.name, ""));
        let catalog = Catalog::build(servers, local.collect(), config.server.max_name_length);
        let analyses: Vec<_> =
            (0..catalog.servers.len()).map(|server| cache.analysis(&catalog, server)).collect();
        let groups = groups::build(&catalog, &analyses, &config.groups);
        let groups_of = groups::by_tool(&groups, catalog.tools.len());
        let segments = analyses.iter().enumerate().map(|(server, analysis)| {
            let Summary { id, facts, tools, .. } = &*analysis.summary;
            let [written, automatic] = [true, false].map(|written| {
                let text = |tool: usize| groups::search_text(tool, &groups_of[tool], written);
                catalog.tools_of(server).map(text).collect::<Vec<_>>()
            });
            let texts = [&written[..], &automatic];
            cache.segments.get((id, texts), || Arc::new(Segment::new(facts, tools, texts)))
        });
        let (index, budget_groups) = (Index::new(segments.collect()), groups::budgets(&groups_of));

        let catalog_bytes: usize = catalog.tools.iter().map(|tool| tool.offer.size).sum();
        // Each shard has its own lock, and must have room for the largest view.
        let room = cache.view_bytes.unwrap_or(CACHE_BYTES);
        let shards = (room / (16 * catalog_bytes as u64).max(1)).clamp(1, 16);
        let (shards, mut options) = (1 << shards.ilog2(), OptionsBuilder::new());
        let options = options.estimated_items_capacity(1024).weight_capacity(room).shards(shards).build();
        let weight = ViewWeight { most: room / shards as u64 / 2 };
        let mut directory = Self {
            index,
            skill_index: Index::default(),
            app_only: (0..catalog.tools.len())
                .filter(|tool| catalog.tools[*tool].offer.is_app_only)
                .collect(),
            restrictions: Restrictions::new(config),
            mappings: config.skills.map.clone(),
            skipped: config.skipped.clone(),
            resolver: Resolver::new(analyses.iter().map(|analysis| analysis.summary.clone()).collect()),
            catalog_bytes,
            views: match options {
                Ok(options) => {
                    ViewCache::with_options(options, weight, Default::default(), Default::default())
                }
                Err(_) => unreachable!("both capacities are set"),
            },
            skills: Vec::new(),
            by_reference: config.results.inline_limit.is_some(),
            catalog,
            groups,
            budget_groups,
        };
        directory.skills = directory.resolve_all(library, cache);
        let texts =
            directory.skills.iter().map(|entry| [&entry.skill.name, &entry.name, &entry.skill.description]);
        let segment = cache.segments.get(Vec::from_iter(texts.clone()), || {
            let facts = texts.map(|texts| {
                let [name, shown, description] = texts.map(String::clone);
                ToolFacts { name, shown, description, ..ToolFacts::default() }
            });
            Arc::new(Segment::new(&ServerFacts::default(), &Vec::from_iter(facts), [&[], &[]]))
        });
        directory.skill_index = Index::new(vec![segment]);
        cache.sweep();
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
        let facts = &self.resolver.tools[tool];
        if facts.description.is_empty() { &facts.title } else { &facts.description }
    }

    /// See [`search::texts_to_embed`].
    pub fn texts_to_embed(&self, tool: usize) -> Vec<(String, f32)> {
        let facts = &self.resolver.tools[tool];
        search::texts_to_embed(self.resolver.server(facts.server), facts)
    }

    /// Whether [`Self::view`] would answer from memory.
    pub fn has_view(&self, grant: &Grant, declared: &Declaration) -> bool {
        self.views.contains_key(&Key(grant.id, declared))
    }

    /// Resolves a caller's own skill against the tools that it is `allowed`. Against the whole catalog, the list
    /// would show whether a name that the caller tried is that of a hidden tool.
    pub(super) fn resolve_inline(&self, skill: &Skill, allowed: &View) -> Resolution {
        let resolver = match allowed.tools.is_full() {
            true => &self.resolver,
            false => allowed.resolver.get_or_init(|| self.resolver.part(|tool| allowed.tools.contains(tool))),
        };
        self.resolve(resolver, skill, &skill.name, &mut Rankings::default())
    }

    /// `name` is what the config would call it.
    fn resolve(&self, resolver: &Resolver, skill: &Skill, name: &str, known: &mut Rankings) -> Resolution {
        let group = |name: &str| self.group(name).map(|group| group.tools.clone());
        resolver.resolve(skill, self.mappings.get(name), &group, known)
    }

    fn resolve_all(&self, library: &Library, cache: &mut Cache) -> Vec<SkillEntry> {
        let local = library.skills.iter().map(|skill| (skill.clone(), None, vec![skill.name.clone()]));
        let remote = self.catalog.skills.iter().enumerate().filter_map(|(index, listed)| {
            let upstream = &**self.catalog.server_name(listed.server);
            let owner = (!self.catalog.tools_of(listed.server).is_empty()).then_some(upstream);
            let skill =
                cache.remote_skills.get((listed.definition.text(), owner), || remote_skill(listed, owner))?;
            // It goes by the first of these that no other skill has.
            let names = vec![
                skill.name.clone(),
                format!("{upstream}/{}", skill.name),
                format!("{upstream}/{}", listed.uri),
            ];
            Some((skill, Some(index), names))
        });
        let all: Vec<_> = local.chain(remote).collect();
        let mut uses = HashMap::<&String, usize>::new();
        all.iter().flat_map(|(.., names)| names).for_each(|name| *uses.entry(name).or_default() += 1);
        let entries = all.iter().map(|(skill, remote, names)| {
            let name = names.iter().find(|name| uses[name] == 1).unwrap_or(&skill.name).clone();
            SkillEntry {
                resolution: self.resolve(&self.resolver, skill, &name, &mut cache.rankings),
                name,
                skill: skill.clone(),
                remote: *remote,
            }
        });
        let mut entries: Vec<SkillEntry> = entries.collect();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries
    }
}

/// Only its frontmatter is known. Unless that says otherwise, it is written for the tools of its `owner`.
fn remote_skill(listed: &Resource, owner: Option<&str>) -> Option<Arc<Skill>> {
    let mut fields = listed.definition.root().get("frontmatter").to_value();
    if let Some(owner) = owner {
        let metadata = fields.as_object_mut()?.entry("metadata").or_insert(json!({}));
        metadata.as_object_mut()?.entry("mcp-server").or_insert(owner.into());
    }
    // Frontmatter that is too odd to resolve can still be served.
    Skill::inline(&fields).or_else(|_| Skill::inline(&json!({ "name": fields["name"] }))).ok().map(Arc::new)
}

/// A view's key, borrowed.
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
