//! The tables that make resolving a skill a few look-ups, whatever the size of the catalog.

use foldhash::HashMap;
use memchr::memmem;
use smallvec::{SmallVec, smallvec};
use wildmatch::WildMatch;

use super::spelling::{is_pattern, words};
use crate::view::facts::{ServerFacts, ToolFacts};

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
    /// Servers by the first words of an alias, and by the last.
    by_alias_start: Table,
    by_alias_end: Table,
    /// Servers by the words of their tools' names and descriptions.
    by_word: Table,
    /// For each server, the words of each of its aliases.
    pub(super) aliases: Vec<Vec<Vec<String>>>,
    pub(super) tools_of: Vec<Vec<usize>>,
}

impl Resolver {
    pub fn new(servers: &[ServerFacts], tools: &[ToolFacts]) -> Self {
        let mut this = Self { tools_of: vec![Vec::new(); servers.len()], ..Self::default() };
        for (index, tool) in tools.iter().enumerate() {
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
        for (index, server) in servers.iter().enumerate() {
            let names = || [&server.name].into_iter().chain(&server.aliases);
            let aliases: Vec<_> = names().map(|name| alias_words(name)).filter(|a| !a.is_empty()).collect();
            for alias in &aliases {
                this.by_alias.add(&alias.concat(), index);
                for cut in 1..alias.len() {
                    this.by_alias_start.add(&alias[..cut].concat(), index);
                    this.by_alias_end.add(&alias[cut..].concat(), index);
                }
            }
            this.aliases.push(aliases);
            let texts =
                this.tools_of[index].iter().flat_map(|&tool| [&tools[tool].name, &tools[tool].description]);
            for text in texts.chain(names()) {
                let text = text.to_ascii_lowercase();
                for word in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| word.len() > 2) {
                    this.by_word.add(word.trim_end_matches('s'), index);
                }
            }
        }
        this
    }

    /// The tools of this name on any server, ignoring letter case and `-` against `_`.
    pub(super) fn named(&self, name: &str) -> &[usize] {
        self.by_name.get(&fold(name))
    }

    /// The tools whose shown name fits a pattern. Each name that is tried takes one from the `budget`.
    pub(super) fn shown(&self, pattern: &str, budget: &mut usize) -> Vec<usize> {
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

    /// The servers whose name is the alias with a word more or less. That is a hint, and no proof.
    pub(super) fn kin(&self, alias: &str) -> Vec<usize> {
        let words = alias_words(alias);
        let shorter = (1..words.len().min(4)).flat_map(|cut| self.by_alias.get(&words[..cut].concat()));
        sorted(shorter.chain(self.variants(alias)).chain(self.by_alias_end.get(&words.concat())))
    }

    /// Whether a server's tools use a word, given in small letters.
    pub(super) fn knows(&self, server: usize, word: &str) -> bool {
        self.by_word.get(word.trim_end_matches('s')).binary_search(&server).is_ok()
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

/// The words that tell one server from another: `@scope/Foo-MCP-server` and `foomcp` both give `foo`.
pub(super) fn alias_words(alias: &str) -> Vec<String> {
    let last = alias.rsplit('/').map(|part| {
        let words = part.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
        let words = words.map(|word| word.trim_end_matches("server").trim_end_matches("mcp").to_owned());
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>()
    });
    last.into_iter()
        .find(|words| !words.is_empty())
        .unwrap_or_else(|| words(alias).map(str::to_lowercase).collect())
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
