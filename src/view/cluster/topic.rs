//! Finds the words and phrases that a set of tools is about.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use foldhash::HashSet;

use super::subject::{Names, Role, Tool, Word};
use super::vocabulary::{NAMING_VERBS, POOR_NAMES, THEMES};

pub(super) struct Topic {
    /// One for each word, or none if the words come from the vocabulary.
    pub terms: Vec<usize>,
    pub words: Vec<String>,
    /// The words as they stand before another noun, as in "issue comments".
    pub singular: Vec<String>,
    /// The tools that it accounts for, in order.
    pub tools: Vec<usize>,
}

impl Topic {
    pub fn named(name: &str, tools: Vec<usize>) -> Self {
        Self { terms: Vec::new(), words: vec![name.to_owned()], singular: vec![name.to_owned()], tools }
    }
}

/// The topic of most of a group, or else its two largest. Empty if its tools share too little.
pub(super) fn of_group(names: &Names, group: &[usize]) -> Vec<Topic> {
    let mut found = cover(names, group, &[], 2);
    let largest = found.first().map_or(0, |first| first.tools.len());
    if 3 * largest > 2 * group.len() {
        found.truncate(1);
        return found;
    }
    found.retain(|topic| topic.tools.len() > 1 && 2 * topic.tools.len() >= largest);
    let named = found.iter().map(|topic| topic.tools.len()).sum::<usize>();
    let enough = if group.len() <= 3 { 2 } else { group.len().div_ceil(2).max(3) };
    // Names such as `click` and `hover` share no word, but they may share a theme, or their descriptions a word.
    let is_wider = |topic: &Topic| topic.tools.len() > named && topic.tools.len() >= enough;
    let wider = theme(names, group).filter(is_wider).or_else(|| described(names, group).filter(is_wider));
    match wider {
        Some(topic) => vec![topic],
        None if 5 * named >= 2 * group.len() => found,
        None => {
            let verb =
                best(names, group, |tool| &tool.name, |word| NAMING_VERBS.split(' ').any(|v| v == word.text));
            verb.filter(|verb| 3 * verb.tools.len() > 2 * group.len()).into_iter().collect()
        }
    }
}

/// The theme that most of the tools have in their names. It takes two words, since one may mean something else.
fn theme(names: &Names, group: &[usize]) -> Option<Topic> {
    let mut themes = BTreeMap::<usize, (Vec<usize>, BTreeSet<Option<usize>>)>::new();
    for &tool in group {
        for word in names.tools[tool].subjects() {
            let Some(theme) = word.theme else { continue };
            let (tools, roots) = themes.entry(theme).or_default();
            tools.extend((tools.last() != Some(&tool)).then_some(tool));
            roots.insert(word.root);
        }
    }
    let mixed = themes.into_iter().filter(|(_, (_, roots))| roots.len() > 1);
    let (theme, (tools, _)) = mixed.min_by_key(|(_, (tools, _))| Reverse(tools.len()))?;
    Some(Topic::named(THEMES[theme].0, tools))
}

/// The commonest word of the tools' summaries, of those that are not far commoner in the rest of the server.
fn described(names: &Names, group: &[usize]) -> Option<Topic> {
    let is_typical = |term| names.counts[&term] <= 3 * group.len();
    best(
        names,
        group,
        |tool| tool.gist(),
        |word| is_noun(word) && !word.is_compound && word.term.is_some_and(is_typical),
    )
}

/// Up to `limit` subjects from the tools' names, each the best for the tools that those before leave out.
pub(super) fn cover(names: &Names, tools: &[usize], except: &[usize], limit: usize) -> Vec<Topic> {
    let usable = |word: &Word| is_noun(word) && word.root.is_some_and(|t| !except.contains(&t));
    let mut left = tools.to_vec();
    let next = || {
        let topic = best(names, &left, |tool| &tool.name, usable)?;
        left.retain(|tool| topic.tools.binary_search(tool).is_err());
        Some(topic)
    };
    std::iter::from_fn(next).take(limit).collect()
}

/// The word that most of the tools have. Among equals, the one that fewest others have, then the earliest.
fn best(
    names: &Names,
    tools: &[usize],
    phrase: impl for<'a> Fn(&'a Tool) -> &'a [Word],
    usable: impl Fn(&Word) -> bool,
) -> Option<Topic> {
    let mut places = BTreeMap::<usize, Vec<(usize, usize)>>::new();
    for &tool in tools {
        for (at, word) in phrase(&names.tools[tool]).iter().enumerate() {
            let Some(term) = word.root.filter(|_| usable(word) && !is_modifier(&word.text)) else { continue };
            let list = places.entry(term).or_default();
            if list.last().is_none_or(|last| last.0 != tool) {
                list.push((tool, at));
            }
        }
    }
    // No topic is spelled as `unpin`.
    let word_at = |&(tool, at): &(usize, usize)| &phrase(&names.tools[tool])[at];
    places.retain(|&root, places| places.iter().any(|place| word_at(place).term == Some(root)));
    let (term, places) = places.into_iter().min_by_key(|(term, places)| {
        (Reverse(places.len()), names.counts[term], places.iter().map(|place| place.1).sum::<usize>())
    })?;

    // A neighbour that nearly always goes with the word belongs to it, as in "pull request".
    let column = |offset: isize| {
        let word =
            |&(tool, at): &(usize, usize)| phrase(&names.tools[tool]).get(at.checked_add_signed(offset)?);
        let mut words: Vec<&Word> = places.iter().filter_map(word).filter(|word| usable(word)).collect();
        words.sort_by_key(|word| (word.root, word.term != word.root));
        let middle = words.get(words.len() / 2)?.root;
        words.retain(|word| word.root == middle);
        let is_verb = offset < 0 && places.iter().all(|&(tool, _)| names.tools[tool].opens_with(words[0]));
        let is_prefix = names.is_widespread(words[0].term?) && !names.is_widespread(term);
        (5 * words.len() > 4 * places.len() && !is_verb && !is_prefix).then_some(words)
    };
    let columns: Vec<_> = [-1, 0, 1].into_iter().filter_map(column).collect();
    Some(Topic {
        terms: columns.iter().filter_map(|column| column[0].term).collect(),
        words: columns.iter().enumerate().map(|(i, c)| spelling(c, i + 1 == columns.len())).collect(),
        singular: columns.iter().map(|column| spelling(column, false)).collect(),
        tools: places.iter().map(|place| place.0).collect(),
    })
}

fn is_noun(word: &Word) -> bool {
    static POOR: LazyLock<HashSet<&str>> = LazyLock::new(|| POOR_NAMES.split(' ').collect());
    // Such as `3p`.
    let is_code = word.text.starts_with(|c: char| c.is_ascii_digit());
    word.role == Role::Subject && !is_code && !POOR.contains(word.text.as_str())
}

/// Such as `provided` or `locally`, but not `feed` or `reply`.
fn is_modifier(word: &str) -> bool {
    word.len() > 5 && (word.ends_with("ed") || word.ends_with("lly"))
}

/// The commonest form, but a plural for the end of a phrase and a singular before it, if a tool has one.
fn spelling(words: &[&Word], last: bool) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for word in words.iter().filter(|word| word.term == words[0].term) {
        *counts.entry(&word.text).or_default() += 1;
    }
    let best = counts.into_iter().max_by_key(|&(text, count)| (text.ends_with('s') == last, count));
    best.map(|(text, _)| text.to_owned()).unwrap_or_default()
}
