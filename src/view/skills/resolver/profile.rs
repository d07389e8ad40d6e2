//! What ranking needs to know of one server's tools. It is built when a skill first uses the server.

use std::sync::Arc;

use foldhash::HashMap;

use super::brands::Brand;
use crate::view::facts::ToolFacts;
use crate::view::skills::spelling::is_compound;
use crate::view::skills::vocabulary::{self, Term, Word};
use crate::view::text::{clip, first_sentence};

/// The rest of a description is mostly examples.
const MAX_DESCRIPTION_BYTES: usize = 600;
const MAX_SCANNED_BYTES: usize = 4096;
const MAX_PARAMETERS: usize = 16;
const MAX_NAME_WORDS: usize = 8;

#[derive(Debug, Default)]
pub struct Profile {
    /// In the order of the server's tools.
    pub tools: Vec<ToolProfile>,
    /// Each term with a tool that it describes and how strongly, in order of term. Each tool's vector has length 1.
    pub postings: Box<[(Term, u32, f32)]>,
}

#[derive(Debug, Default)]
pub struct ToolProfile {
    /// The words of its name, each with its share of the name. Rarer words have more.
    pub name: Box<[(Word, f32)]>,
    pub verbs: Box<[Word]>,
    /// How much the server's other tools speak of what this one handles, from 0 to 1.
    pub centrality: f32,
    /// How many of the other tools' descriptions name it.
    pub referrers: usize,
    pub risk: Risk,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    #[default]
    None,
    /// It creates something, or its server says that it is not read-only.
    Adds,
    /// It changes something, or its server marks it as destructive. Many mark every tool that writes.
    Overwrites,
    /// It deletes something.
    Removes,
    /// Its name says that it is unsafe.
    Unsafe,
}

impl Profile {
    pub fn new(tools: &[Arc<ToolFacts>], brands: &[Brand]) -> Self {
        let names: Vec<Vec<Word>> = names(tools, brands);
        let texts: Vec<HashMap<Term, f32>> = tools.iter().map(|tool| terms(tool)).collect();
        let in_names = holders(names.iter().map(|name| name.iter().map(|word| word.stem)));
        let in_texts = holders(texts.iter().map(|text| text.keys().copied()));
        let rarity = |holders: usize| (1.0 + tools.len() as f32 / holders as f32).ln();

        let mut profile = Self { tools: Vec::with_capacity(tools.len()), ..Self::default() };
        let mut postings = Vec::new();
        for (place, (name, text)) in (0..).zip(names.iter().zip(&texts)) {
            let mut weights: Vec<_> =
                text.iter().map(|(term, count)| (*term, count * rarity(in_texts[term]))).collect();
            // Sums of floats depend on their order, and replicas must agree.
            weights.sort_unstable_by_key(|(term, _)| *term);
            let length = weights.iter().map(|(_, weight)| weight * weight).sum::<f32>().sqrt();
            postings.extend(weights.into_iter().map(|(term, weight)| (term, place, weight / length)));
            let weight = |word: &Word| rarity(in_names[&word.stem]) * if word.is_verb() { 0.7 } else { 1.0 };
            let total: f32 = name.iter().map(weight).sum();
            let spread =
                name.iter().filter(|word| !word.is_verb()).map(|word| in_texts.get(&word.stem).copied());
            let spread = spread.min().flatten().unwrap_or(tools.len());
            let verbs = verbs(&tools[place as usize], name);
            profile.tools.push(ToolProfile {
                name: name.iter().map(|word| (*word, weight(word) / total)).collect(),
                centrality: (spread as f32 / tools.len() as f32).sqrt(),
                risk: risk(&tools[place as usize], &verbs),
                verbs: verbs[..].into(),
                ..ToolProfile::default()
            });
        }
        profile.count_referrers(tools);
        postings.sort_unstable_by_key(|(term, ..)| *term);
        Self { postings: postings[..].into(), ..profile }
    }

    fn count_referrers(&mut self, tools: &[Arc<ToolFacts>]) {
        let named = tools.iter().enumerate().filter(|(_, tool)| is_compound(&tool.name));
        let places: HashMap<&str, usize> = named.map(|(place, tool)| (&*tool.name, place)).collect();
        for (place, tool) in tools.iter().enumerate() {
            let parameters = tool.parameters();
            let texts = parameters.values().chain([&tool.description]);
            let tokens = texts.flat_map(|text| {
                clip(text, MAX_SCANNED_BYTES).split(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
            });
            let mut others: Vec<usize> = tokens.filter_map(|token| places.get(token).copied()).collect();
            others.retain(|&other| other != place);
            others.sort_unstable();
            others.dedup();
            others.iter().for_each(|&other| self.tools[other].referrers += 1);
        }
    }
}

/// The words of each name, less those that only say whose tool it is.
fn names(tools: &[Arc<ToolFacts>], brands: &[Brand]) -> Vec<Vec<Word>> {
    let brands: Vec<Word> = brands.iter().filter_map(|brand| vocabulary::word(&brand.name)).collect();
    let name = |tool: &Arc<ToolFacts>| {
        let mut words = vocabulary::split(&tool.name);
        words.truncate(MAX_NAME_WORDS);
        words.sort_unstable();
        words.dedup();
        if !words.iter().all(|word| brands.contains(word)) {
            words.retain(|word| !brands.contains(word));
        }
        words
    };
    tools.iter().map(name).collect()
}

fn terms(tool: &ToolFacts) -> HashMap<Term, f32> {
    let description = clip(&tool.description, MAX_DESCRIPTION_BYTES);
    let fields =
        [(&*tool.name, 2.0), (&tool.title, 1.0), (first_sentence(description), 1.0), (description, 0.5)];
    let mut terms = HashMap::<Term, f32>::default();
    let parameters = tool.parameters();
    let parameters = parameters.iter().take(MAX_PARAMETERS);
    let parameters = parameters.flat_map(|(name, text)| [(&**name, 0.5), (first_sentence(text), 0.25)]);
    for (text, weight) in fields.into_iter().chain(parameters) {
        vocabulary::scan(clip(text, MAX_DESCRIPTION_BYTES), |word| {
            let known = terms.entry(word.stem).or_default();
            *known = known.max(weight);
        });
    }
    terms
}

fn holders(lists: impl Iterator<Item = impl Iterator<Item = Term>>) -> HashMap<Term, usize> {
    let mut counts = HashMap::default();
    lists.flatten().for_each(|term| *counts.entry(term).or_default() += 1);
    counts
}

/// The verbs of a tool's name. For a name such as `hdel`, the verb that opens its description.
fn verbs(tool: &ToolFacts, name: &[Word]) -> Vec<Word> {
    let mut verbs: Vec<Word> = name.iter().copied().filter(|word| word.is_verb()).collect();
    if verbs.is_empty() {
        let opening = tool.description.split_whitespace().next().unwrap_or_default();
        verbs.extend(vocabulary::split(opening).first().filter(|word| word.is_verb()));
    }
    verbs
}

fn risk(tool: &ToolFacts, verbs: &[Word]) -> Risk {
    let (lower, any) = (tool.name.to_lowercase(), |test: fn(Word) -> bool| verbs.iter().copied().any(test));
    if lower.contains("unsafe") || lower.contains("dangerous") {
        Risk::Unsafe
    } else if any(Word::removes) {
        Risk::Removes
    } else if any(|verb| verb.reads() && !verb.runs()) {
        Risk::None
    } else if tool.is_destructive || any(Word::changes) {
        Risk::Overwrites
    } else if tool.writes || any(Word::creates) {
        Risk::Adds
    } else {
        Risk::None
    }
}
