//! Gives each group a name of its own, made of its topics.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::subject::Names;
use super::topic::{self, Topic};

const MAX_BYTES: usize = 32;
/// Two topics are joined with "and" only if they stay this short.
const MAX_PAIR_BYTES: usize = 24;
/// The name of a group with no topic.
const GENERAL: &str = "general";

pub(super) fn all(names: &Names, groups: &[Vec<usize>], topics: &[Vec<Topic>]) -> Vec<String> {
    let plain = |topics: &Vec<Topic>| {
        join(topics.iter().map(|topic| slug(names, topic, &topic.words)), "-and-", MAX_PAIR_BYTES)
    };
    let mut chosen: Vec<_> = topics.iter().map(plain).collect();
    let mut by_topic = BTreeMap::<Vec<usize>, Vec<usize>>::new();
    for (group, topics) in topics.iter().enumerate() {
        by_topic.entry(topics.iter().flat_map(|t| &t.terms).copied().collect()).or_default().push(group);
    }
    for (shared, mut rivals) in
        by_topic.into_iter().filter(|(shared, rivals)| !shared.is_empty() && rivals.len() > 1)
    {
        rivals.sort_by_key(|&group| Reverse(groups[group].len()));
        // The largest keeps the plain name. The others add a subject of their own, or else a number.
        for &group in &rivals[1..] {
            chosen[group] = narrower(names, &groups[group], &topics[group], &shared)
                .unwrap_or_else(|| chosen[rivals[0]].clone());
        }
    }
    number_repeats(&mut chosen, groups);
    chosen
}

/// Such as `issue-comments`, if a good part of the group has a second subject.
fn narrower(names: &Names, group: &[usize], topics: &[Topic], shared: &[usize]) -> Option<String> {
    let [topic] = topics else { return None };
    let extra = topic::cover(names, group, shared, 1).pop()?;
    let is_telling = extra.tools.len() >= group.len().div_ceil(3).max(2)
        && !extra.terms.iter().all(|&term| names.is_widespread(term));
    let parts = [slug(names, topic, &topic.singular), slug(names, &extra, &extra.words)];
    is_telling.then(|| join(parts, "-", MAX_BYTES))
}

/// Those of a topic's `words` that a URL can hold, less the server's own name.
fn slug(names: &Names, topic: &Topic, words: &[String]) -> String {
    let is_own = |at: usize| topic.terms.get(at).is_some_and(|term| names.own.contains(term));
    let kept = words.iter().enumerate().filter(|&(at, word)| word.is_ascii() && !is_own(at));
    kept.map(|(_, word)| word.as_str()).collect::<Vec<_>>().join("-")
}

/// The first part, and those after it that fit in `room`.
fn join(parts: impl IntoIterator<Item = String>, joint: &str, room: usize) -> String {
    let mut name = String::new();
    for part in parts.into_iter().filter(|part| (1..=MAX_BYTES).contains(&part.len())) {
        if name.is_empty() {
            name = part;
        } else if name.len() + joint.len() + part.len() <= room {
            name.extend([joint, &part]);
        }
    }
    if name.is_empty() { GENERAL.to_owned() } else { name }
}

/// Among groups of one name, the largest keeps it.
fn number_repeats(names: &mut [String], groups: &[Vec<usize>]) {
    let mut named: Vec<_> = names.iter_mut().zip(groups).collect();
    named.sort_by_key(|(_, group)| Reverse(group.len()));
    let mut uses = HashMap::<String, usize>::default();
    for (name, _) in named {
        let base = name.clone();
        while uses.contains_key(name) {
            let count = uses.entry(base.clone()).or_default();
            *count += 1;
            *name = format!("{base}-{count}");
        }
        uses.insert(name.clone(), 1);
    }
}
