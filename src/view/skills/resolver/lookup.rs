//! The tables that make resolving a skill a few look-ups, whatever the size of the catalog.

use std::sync::OnceLock;

use foldhash::HashMap;
use memchr::memmem;
use smallvec::{SmallVec, smallvec};
use wildmatch::WildMatch;

use super::brands::{self, Brand};
use super::profile::Profile;
use super::topics::Topics;
use crate::view::facts::{ServerFacts, ToolFacts};
use crate::view::skills::spelling::{alias_terms, alias_words, is_pattern};
use crate::view::skills::vocabulary::Term;

/// The catalog that the [`Resolver`] was built from.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub servers: &'a [ServerFacts],
    pub tools: &'a [ToolFacts],
    /// The tools of a group.
    pub group: &'a dyn Fn(&str) -> Option<Vec<usize>>,
}

/// From a key to indexes in rising order.
#[derive(Debug, Default)]
struct Table(HashMap<String, SmallVec<[usize; 2]>>);

/// Resolves skills against one catalog.
#[derive(Debug, Default)]
pub struct Resolver {
    /// Tools by their folded name on their server.
    by_name: Table,
    /// Tools by their shown and their unshortened name.
    by_shown: Table,
    /// The keys of `by_shown` end to end, and where each starts, with its tool.
    shown_text: String,
    shown_starts: Vec<(usize, usize)>,
    by_alias: Table,
    /// Servers by the first words of an alias.
    by_alias_start: Table,
    by_brand: HashMap<Term, Vec<usize>>,
    pub(super) brands: Vec<Vec<Brand>>,
    /// For each server, every word of its aliases.
    pub(super) alias_parts: Vec<Vec<Term>>,
    pub(super) topics: Topics,
    profiles: Vec<OnceLock<Profile>>,
    pub(super) tools_of: Vec<Vec<usize>>,
}

impl Resolver {
    pub fn new(servers: &[ServerFacts], tools: &[ToolFacts]) -> Self {
        Self::of_part(servers, tools, |_| true, |_| true)
    }

    /// Resolves as if the catalog had only some of its servers and tools.
    pub fn of_part(
        servers: &[ServerFacts],
        tools: &[ToolFacts],
        has_server: impl Fn(usize) -> bool,
        has_tool: impl Fn(usize) -> bool,
    ) -> Self {
        let mut this = Self { tools_of: vec![Vec::new(); servers.len()], ..Self::default() };
        for (index, tool) in tools.iter().enumerate().filter(|(index, _)| has_tool(*index)) {
            let Some(server) = servers.get(tool.server) else { continue };
            this.tools_of[tool.server].push(index);
            this.by_name.add(&fold(&tool.name), index);
            let full = format!("{}__{}", server.name, tool.name);
            for name in [&tool.shown].into_iter().chain((full != tool.shown).then_some(&full)) {
                this.by_shown.add(name, index);
                this.shown_starts.push((this.shown_text.len(), index));
                this.shown_text.extend([name, "\n"]);
            }
        }
        let nameless = ServerFacts::default();
        for (index, server) in servers.iter().enumerate() {
            let server = if has_server(index) { server } else { &nameless };
            for alias in [&server.name].into_iter().chain(&server.aliases).map(|name| alias_words(name)) {
                for cut in 1..=alias.len() {
                    let table =
                        if cut == alias.len() { &mut this.by_alias } else { &mut this.by_alias_start };
                    table.add(&alias[..cut].concat(), index);
                }
            }
            let brands = brands::of(server, this.tools_of[index].iter().map(|&tool| &tools[tool]));
            brands.iter().for_each(|brand| this.by_brand.entry(brand.term).or_default().push(index));
            this.brands.push(brands);
            this.alias_parts.push(
                [&server.name]
                    .into_iter()
                    .chain(&server.aliases)
                    .flat_map(|name| alias_terms(name))
                    .collect(),
            );
            this.profiles.push(OnceLock::new());
        }
        this.topics = Topics::new(&this.tools_of, tools);
        this
    }

    pub(super) fn profile(&self, server: usize, tools: &[ToolFacts]) -> &Profile {
        self.profiles[server].get_or_init(|| {
            let own: Vec<_> = self.tools_of[server].iter().map(|&tool| &tools[tool]).collect();
            Profile::new(&own, &self.brands[server])
        })
    }

    pub(super) fn with_brand(&self, name: Term) -> &[usize] {
        self.by_brand.get(&name).map_or(&[], Vec::as_slice)
    }

    /// The tools of this name on any server, ignoring letter case and `-` against `_`.
    pub(super) fn named(&self, name: &str) -> &[usize] {
        self.by_name.get(&fold(name))
    }

    /// The tools whose shown name fits a pattern. Each name that is tried takes one from the `budget`.
    pub(in crate::view::skills) fn shown(&self, pattern: &str, budget: &mut usize) -> Vec<usize> {
        if !is_pattern(pattern) {
            return self.by_shown.get(pattern).to_vec();
        }
        let matcher = WildMatch::new(pattern);
        let literal = pattern.split(['*', '?']).max_by_key(|literal| literal.len()).unwrap_or_default();
        let finder = memmem::Finder::new(literal);
        let (mut found, mut from, mut line) = (Vec::new(), 0, 0);
        while from < self.shown_text.len()
            && *budget > 0
            && let Some(at) = finder.find(&self.shown_text.as_bytes()[from..])
        {
            line += self.shown_starts[line..].partition_point(|&(start, _)| start <= from + at) - 1;
            let (start, tool) = self.shown_starts[line];
            from = self.shown_starts.get(line + 1).map_or(self.shown_text.len(), |&(next, _)| next);
            *budget -= 1;
            if matcher.matches(&self.shown_text[start..from - 1]) {
                found.push(tool);
            }
        }
        found
    }

    /// The servers that go by an author's alias, which may be a pattern.
    pub(super) fn servers(&self, alias: &str) -> Vec<usize> {
        if is_pattern(alias) {
            let kept = |c: &char| c.is_alphanumeric() || "*?".contains(*c);
            let matcher = WildMatch::new(&alias.to_lowercase().chars().filter(kept).collect::<String>());
            let fits = self.by_alias.0.iter().filter(|(key, _)| matcher.matches(key));
            return sorted(fits.flat_map(|(_, servers)| servers));
        }
        // Clients put a plugin's or a connector's name first, and nothing marks where it ends.
        let wrapped = alias.starts_with("plugin_") || alias.starts_with("claude_ai_");
        let tails =
            alias.match_indices('_').filter(|_| wrapped).skip(1).take(4).map(|(at, _)| &alias[at + 1..]);
        let mut found =
            [alias].into_iter().chain(tails).map(|name| self.by_alias.get(&alias_words(name).concat()));
        found.find(|servers| !servers.is_empty()).unwrap_or_default().to_vec()
    }

    /// The servers that go by an alias, or else the only one whose name begins with it.
    pub(super) fn servers_or_variant(&self, alias: &str) -> Vec<usize> {
        let mut servers = self.servers(alias);
        if let ([], &[only]) = (&*servers, self.variants(alias)) {
            servers.push(only);
        }
        servers
    }

    /// The servers whose name begins with the alias, as `git-work` does with `git`.
    fn variants(&self, alias: &str) -> &[usize] {
        self.by_alias_start.get(&alias_words(alias).concat())
    }
}

impl Table {
    fn add(&mut self, key: &str, index: usize) {
        match self.0.get_mut(key) {
            Some(indexes) if indexes.last() == Some(&index) => {}
            Some(indexes) => indexes.push(index),
            None => drop(self.0.insert(key.to_owned(), smallvec![index])),
        }
    }

    fn get(&self, key: &str) -> &[usize] {
        self.0.get(key).map_or(&[], SmallVec::as_slice)
    }
}

fn fold(name: &str) -> String {
    name.chars().map(|c| if c == '-' { '_' } else { c.to_ascii_lowercase() }).collect()
}

fn sorted<'a>(indexes: impl Iterator<Item = &'a usize>) -> Vec<usize> {
    let mut indexes: Vec<_> = indexes.copied().collect();
    indexes.sort_unstable();
    indexes.dedup();
    indexes
}
