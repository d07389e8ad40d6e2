//! Which servers deal with what a skill speaks of, by the words of their tools.

use std::sync::Arc;

use foldhash::HashMap;

use crate::view::facts::ToolFacts;
use crate::view::skills::reading::{Sentences, Zone};
use crate::view::skills::vocabulary::{self, Term};
use crate::view::text::{clip, first_sentence};

const MAX_SUMMARY_BYTES: usize = 300;
/// Every server gets, lists and creates, so a verb counts for little.
const VERB: f32 = 0.1;
/// What a word of a skill's name or description counts for, against one of its body.
const SUMMARY: f32 = 2.2;

#[derive(Debug, Default)]
pub struct Topics {
    /// For each term, the servers that use it and how much, from 0 to 1, and what its weight is divided by.
    postings: HashMap<Term, (Vec<(u32, f32)>, f32)>,
    servers: usize,
}

/// How much one server's tools use each term, from 0 to 1.
pub fn of(tools: &[Arc<ToolFacts>]) -> Vec<(Term, f32)> {
    let mut counts = HashMap::<Term, f32>::default();
    for tool in tools {
        let description = clip(&tool.description, MAX_SUMMARY_BYTES);
        for (text, weight) in [(&*tool.name, 1.0), (first_sentence(description), 0.4), (description, 0.12)] {
            vocabulary::scan(text, |word| {
                let weight = if word.is_verb() { weight * VERB } else { weight };
                word.things().chain([word.stem]).for_each(|term| *counts.entry(term).or_default() += weight);
            });
        }
    }
    // A word means more in a small server than in a large one.
    let half = (tools.len() as f32).powf(0.65);
    counts.into_iter().map(|(term, count)| (term, count / (count + half))).collect()
}

impl Topics {
    /// Takes what [`of`] gives for each server.
    pub fn new<'a>(servers: impl ExactSizeIterator<Item = &'a [(Term, f32)]>) -> Self {
        let mut topics = Self { servers: servers.len(), ..Self::default() };
        for (server, terms) in (0..).zip(servers) {
            for &(term, strength) in terms {
                let (users, total) = topics.postings.entry(term).or_default();
                users.push((server, strength));
                *total += strength;
            }
        }
        // A word that many servers use is shared out among them.
        topics.postings.values_mut().for_each(|(_, total)| *total = (*total + 0.5).powf(0.7));
        topics
    }

    /// How much of a skill's text each server's tools account for.
    pub fn likeness(&self, sentences: &Sentences) -> Vec<f32> {
        let (mut sums, mut squares) = (vec![0.0; self.servers], 0.0);
        for (term, zone, count) in sentences.terms().filter(|(_, zone, _)| *zone != Zone::File) {
            let weight = (count as f32).sqrt() * if zone < Zone::Body { SUMMARY } else { 1.0 };
            squares += weight * weight;
            let Some((users, divisor)) = self.postings.get(&term) else { continue };
            let share = weight / divisor;
            users.iter().for_each(|&(server, strength)| sums[server as usize] += share * strength);
        }
        sums.iter().map(|sum| sum / f32::sqrt(squares).max(f32::EPSILON)).collect()
    }

    /// Whether any server's tools use a word, given in small letters.
    pub fn is_known(&self, word: &str) -> bool {
        vocabulary::word(word).is_some_and(|word| self.postings.contains_key(&word.stem))
    }

    /// Whether a server's tools use a word, given in small letters.
    pub fn knows(&self, server: usize, word: &str) -> bool {
        let postings = vocabulary::word(word).and_then(|word| self.postings.get(&word.stem));
        postings.is_some_and(|(users, _)| users.binary_search_by_key(&server, |user| user.0 as usize).is_ok())
    }
}
