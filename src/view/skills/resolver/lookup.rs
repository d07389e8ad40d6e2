//! The tables that make resolving a skill a few look-ups, whatever the size of the catalog.

use std::sync::Arc;

use foldhash::HashMap;
use memchr::memmem;
use smallvec::SmallVec;
use wildmatch::WildMatch;

use super::brands::Brand;
use super::profile::Profile;
use super::summary::Summary;
use super::topics::Topics;
use crate::view::facts::{ServerFacts, ToolFacts};
use crate::view::skills::spelling::{alias_words, is_pattern};
use crate::view::skills::vocabulary::Term;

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
    pub(super) topics: Topics,
    pub(super) summaries: Vec<Arc<Summary>>,
    /// The whole catalog's, even in a [part](Self::part).
    pub tools: Vec<Arc<ToolFacts>>,
    pub(super) tools_of: Vec<Vec<usize>>,
}

impl Resolver {
    /// The tools are numbered on from each server to the next.
    pub fn new(summaries: Vec<Arc<Summary>>) -> Self {
        let tools = summaries.iter().flat_map(|summary| &summary.tools).cloned().collect();
        Self::with_tools(summaries, tools, |_| true)
    }

    /// Resolves as if the catalog had only some of its tools, and no server without one of those.
    pub fn part(&self, has_tool: impl Fn(usize) -> bool) -> Self {
        let summary = |(whole, tools): (&Arc<Summary>, &Vec<usize>)| {
            let kept = tools.iter().filter(|&&tool| has_tool(tool)).map(|&tool| self.tools[tool].clone());
            match kept.collect::<Vec<_>>() {
                kept if kept.is_empty() => Arc::new(Summary::new(ServerFacts::default(), kept)),
                kept if kept.len() < tools.len() => Arc::new(Summary::new(whole.facts.clone(), kept)),
                _ => whole.clone(),
            }
        };
        let summaries = self.summaries.iter().zip(&self.tools_of).map(summary).collect();
        Self::with_tools(summaries, self.tools.clone(), has_tool)
    }

    fn with_tools(
        summaries: Vec<Arc<Summary>>,
        tools: Vec<Arc<ToolFacts>>,
        has_tool: impl Fn(usize) -> bool,
    ) -> Self {
        let mut this = Self { tools_of: vec![Vec::new(); summaries.len()], ..Self::default() };
        for (index, tool) in tools.iter().enumerate().filter(|(index, _)| has_tool(*index)) {
            this.tools_of[tool.server].push(index);
            this.by_name.add(fold(&tool.name), index);
            let full = [&summaries[tool.server].facts.name, "__", &tool.name].concat();
            for name in [(full != tool.shown).then(|| tool.shown.clone()), Some(full)].into_iter().flatten() {
                this.shown_starts.push((this.shown_text.len(), index));
                this.shown_text.extend([&name, "\n"]);
                this.by_shown.add(name, index);
            }
        }
        for (index, summary) in summaries.iter().enumerate() {
            for alias in summary.facts.names().map(alias_words) {
                for cut in 1..=alias.len() {
                    let table =
                        if cut == alias.len() { &mut this.by_alias } else { &mut this.by_alias_start };
                    table.add(alias[..cut].concat(), index);
                }
            }
            summary.brands.iter().for_each(|brand| this.by_brand.entry(brand.term).or_default().push(index));
        }
        let topics = Topics::new(summaries.iter().map(|summary| &summary.topics[..]));
        Self { topics, summaries, tools, ..this }
    }

    pub fn server(&self, server: usize) -> &ServerFacts {
        &self.summaries[server].facts
    }

    pub(super) fn brands(&self, server: usize) -> &[Brand] {
        &self.summaries[server].brands
    }

    pub(super) fn profile(&self, server: usize) -> &Profile {
        self.summaries[server].profile()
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
    fn add(&mut self, key: String, index: usize) {
        let indexes = self.0.entry(key).or_default();
        if indexes.last() != Some(&index) {
            indexes.push(index);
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
