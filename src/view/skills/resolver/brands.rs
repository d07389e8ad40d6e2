//! The names by which a skill may speak of a server.
//!
//! An operator may call a Jira server `tracker`, so the names come from its tools too.

use std::sync::Arc;

use foldhash::HashMap;

use crate::view::facts::{ServerFacts, ToolFacts};
use crate::view::skills::reading::proper_nouns;
use crate::view::skills::spelling::{alias_words, words};
use crate::view::skills::vocabulary::{Term, hash, is_everyday, word};
use crate::view::text::first_sentence;

const OTHER_NAMES: [(&str, &str); 3] =
    [("kubernetes", "k8s"), ("postgres", "postgresql"), ("mongodb", "mongo")];

#[derive(Debug, Clone)]
pub struct Brand {
    /// In small letters, with nothing between its words.
    pub name: String,
    pub term: Term,
    /// How surely it means this server, from 0 to 1.
    pub strength: f32,
    pub is_everyday: bool,
}

/// The strongest comes first.
pub fn of(server: &ServerFacts, tools: &[Arc<ToolFacts>]) -> Vec<Brand> {
    let mut names: Vec<(String, f32)> = Vec::new();
    for alias in server.names().map(alias_words) {
        names.push((alias.concat(), 1.0));
        names.extend(alias.windows(2).map(|pair| (pair.concat(), 0.9)));
        names.extend(alias.into_iter().filter(|part| !is_everyday(part)).map(|part| (part, 0.7)));
    }
    names.extend(from_tools(tools).into_iter().map(|name| (name, 0.9)));
    for (name, other) in OTHER_NAMES.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]) {
        names.extend(names.iter().find(|known| known.0 == name).map(|known| (other.to_owned(), known.1)));
    }
    names.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    let mut brands: Vec<Brand> = Vec::new();
    for (name, strength) in names {
        if name.len() > 1 && brands.iter().all(|brand| brand.name != name) {
            brands.push(Brand { term: hash(&name), strength, is_everyday: is_everyday(&name), name });
        }
    }
    brands
}

/// A word that starts many of the tools' names, or that many of their descriptions use as a proper noun.
fn from_tools(tools: &[Arc<ToolFacts>]) -> Vec<String> {
    let needed = (tools.len() * 2).div_ceil(5).max(3);
    let mut counts = HashMap::<String, usize>::default();
    for tool in tools {
        let mut found: Vec<String> = proper_nouns(first_sentence(&tool.description)).collect();
        found.extend(words(&tool.name).next().map(str::to_lowercase));
        found.sort_unstable();
        found.dedup();
        found.into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
    }
    let frequent = counts.into_iter().filter(|(_, count)| *count >= needed).map(|(name, _)| name);
    frequent.filter(|name| word(name).is_some_and(|word| !word.is_verb())).collect()
}
