//! Finds each tool's nearest neighbours: a weighted sum of TF-IDF cosines over five fields.

use std::collections::BTreeMap;

use super::subject::{Names, Role, Tool, Word};
use super::vocabulary::THEMES;
use crate::view::facts::ToolFacts;
use crate::view::text::{self, Lexicon};

const NAME_WEIGHT: f32 = 0.29;
const THEME_WEIGHT: f32 = 0.19;
const NAMESPACE_WEIGHT: f32 = 0.09;
const DESCRIPTION_WEIGHT: f32 = 0.32;
const PARAMETER_WEIGHT: f32 = 0.11;
/// What a word of the summary counts for in a name that has nothing in common with any other.
const BORROWED: f32 = 0.18;
/// What a word counts for if it says nothing of the domain.
const GENERIC: f32 = 0.2;
/// Names go from the general to the particular, so each subject counts for this much of the one before.
const DECAY: f32 = 0.6;
/// A word of one tool alone links nothing, and at full weight would drown the words that do.
const UNSHARED: f32 = 0.35;
/// Long descriptions end in examples and warnings.
const MAX_DESCRIPTION_BYTES: usize = 1024;
const MAX_PARAMETERS: usize = 64;
const MAX_PARAMETER_BYTES: usize = 64;
/// A term links a tool to this many others on each side in order of name, which keeps the work linear.
const WINDOW: usize = 64;
const NEIGHBOURS: usize = 32;

/// Weights by term.
type Bag = BTreeMap<usize, f32>;
/// For each tool, its similarity to others. Symmetric.
pub(super) type Links = Vec<BTreeMap<usize, f32>>;

pub(super) fn links(lexicon: &mut Lexicon, names: &Names, tools: &[&ToolFacts]) -> Links {
    let (mut descriptions, mut parameters) = (Vec::new(), Vec::new());
    for tool in tools {
        let texts = [&tool.title, &tool.description].map(|text| text::clip(text, MAX_DESCRIPTION_BYTES));
        descriptions.push(text_bag(lexicon, names, texts));
        let listed = tool.parameters();
        let listed = listed.keys().take(MAX_PARAMETERS).map(|name| text::clip(name, MAX_PARAMETER_BYTES));
        parameters.push(text_bag(lexicon, names, listed));
    }
    let fields = [
        Field::new(NAME_WEIGHT, names.tools.iter().map(|tool| name_bag(names, tool)).collect()),
        Field::new(THEME_WEIGHT, names.tools.iter().map(|tool| theme_bag(names, tool)).collect()),
        Field::new(NAMESPACE_WEIGHT, names.tools.iter().map(namespace_bag).collect()),
        Field::new(DESCRIPTION_WEIGHT, descriptions),
        Field::new(PARAMETER_WEIGHT, parameters),
    ];

    let mut links = vec![BTreeMap::new(); tools.len()];
    let mut sums = vec![0.0; tools.len()];
    for tool in 0..tools.len() {
        let mut touched = Vec::new();
        for (other, product) in fields.iter().flat_map(|field| field.products(tool)) {
            if sums[other] == 0.0 {
                touched.push(other);
            }
            sums[other] += product;
        }
        let mut near: Vec<_> = (touched.into_iter().map(|other| (other, std::mem::take(&mut sums[other]))))
            .filter(|&(other, sum)| other != tool && sum > 0.0)
            .collect();
        if near.len() > NEIGHBOURS {
            near.select_nth_unstable_by(NEIGHBOURS, |a, b| {
                b.1.total_cmp(&a.1).then_with(|| (a.0.abs_diff(tool), a.0).cmp(&(b.0.abs_diff(tool), b.0)))
            });
            near.truncate(NEIGHBOURS);
        }
        for (other, sum) in near {
            links[tool].insert(other, sum);
            links[other].insert(tool, sum);
        }
    }
    links
}

/// The subjects of a name, each with its root and its weight. If they link the tool to no other, it also takes
/// the words of its summary that could.
fn weighted_subjects<'a>(names: &'a Names, tool: &'a Tool) -> impl Iterator<Item = (&'a Word, usize, f32)> {
    let links = |word: &Word, own_uses| word.theme.is_some() || names.uses(word) > own_uses;
    let is_lone = !tool.subjects().any(|word| links(word, 1));
    let borrowed =
        tool.summary.iter().filter(move |word| is_lone && word.role == Role::Subject && links(word, 0));
    let weights = std::iter::successors(Some(1.0), |weight| Some(weight * DECAY));
    let weighted = tool.subjects().zip(weights).chain(borrowed.map(|word| (word, BORROWED)));
    weighted.filter_map(|(word, weight)| Some((word, word.root?, weight)))
}

fn name_bag(names: &Names, tool: &Tool) -> Bag {
    let mut bag = Bag::new();
    for (_, root, weight) in weighted_subjects(names, tool) {
        bag.entry(root).or_insert(weight);
    }
    for root in tool.name.iter().filter_map(|word| word.root) {
        bag.entry(root).or_insert(GENERIC);
    }
    bag
}

/// The subjects again, with those of one theme as one term.
fn theme_bag(names: &Names, tool: &Tool) -> Bag {
    let mut bag = Bag::new();
    for (word, root, weight) in weighted_subjects(names, tool) {
        *bag.entry(word.theme.unwrap_or(THEMES.len() + root)).or_default() += weight;
    }
    bag
}

/// The `repo` of `repo_list_branches`: a name that opens with a noun opens with its domain.
fn namespace_bag(tool: &Tool) -> Bag {
    let mut words = tool.name.iter().filter(|word| word.role != Role::Prefix);
    let first = words.next().filter(|word| word.role == Role::Subject && words.next().is_some());
    first.and_then(|word| word.root).map(|root| (root, 1.0)).into_iter().collect()
}

fn text_bag<'a>(lexicon: &mut Lexicon, names: &Names, texts: impl IntoIterator<Item = &'a str>) -> Bag {
    let mut bag = Bag::new();
    for term in texts.into_iter().flat_map(|text| lexicon.numbers(text)) {
        *bag.entry(term).or_default() += 1.0;
    }
    for (term, count) in &mut bag {
        *count = (1.0 + count.ln()) * if names.generic.contains(term) { GENERIC } else { 1.0 };
    }
    bag
}

/// One field of every tool, as vectors whose dot product is the field's weight times their cosine.
struct Field {
    /// For each tool, its terms and its place among the holders of each.
    terms: Vec<Vec<(usize, usize)>>,
    /// For each term, the tools that hold it and its weight there.
    holders: Vec<Vec<(usize, f32)>>,
}

impl Field {
    fn new(weight: f32, bags: Vec<Bag>) -> Self {
        let size = bags.iter().flat_map(Bag::keys).max().map_or(0, |last| last + 1);
        let mut counts = vec![0_usize; size];
        for &term in bags.iter().flat_map(Bag::keys) {
            counts[term] += 1;
        }
        let rarity = |term: usize| {
            ((bags.len() + 1) as f32 / counts[term] as f32).ln()
                * if counts[term] == 1 { UNSHARED } else { 1.0 }
        };
        let mut field = Self { terms: vec![Vec::new(); bags.len()], holders: vec![Vec::new(); size] };
        for (tool, bag) in bags.iter().enumerate() {
            let vector: Vec<_> = bag.iter().map(|(&term, value)| (term, value * rarity(term))).collect();
            let length = vector.iter().map(|(_, value)| value * value).sum::<f32>().sqrt().max(f32::EPSILON);
            for (term, value) in vector {
                field.terms[tool].push((term, field.holders[term].len()));
                field.holders[term].push((tool, value / length * weight.sqrt()));
            }
        }
        field
    }

    /// The summands of a tool's dot products with others.
    fn products(&self, tool: usize) -> impl Iterator<Item = (usize, f32)> {
        self.terms[tool].iter().flat_map(|&(term, place)| {
            let holders = &self.holders[term];
            let own = holders[place].1;
            let window = &holders[place.saturating_sub(WINDOW)..holders.len().min(place + WINDOW + 1)];
            window.iter().map(move |&(other, value)| (other, own * value))
        })
    }
}
