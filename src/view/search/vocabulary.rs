//! The terms of the index, as one caller may know them.
//!
//! A term that only hidden tools hold does not exist here, and hidden tools make no term less rare. So
//! nothing that is worked out from a vocabulary can tell of a hidden tool.

use fixedbitset::FixedBitSet;

use super::{Index, Posting, Term, rarity};

#[derive(Clone, Copy)]
pub(super) struct Vocabulary<'a> {
    index: &'a Index,
    /// Absent for every tool, with the words of their automatic groups.
    reach: Option<&'a FixedBitSet>,
    tools: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Known<'a> {
    /// Those of hidden tools too.
    pub postings: &'a [Posting],
    pub rarity: f32,
}

impl<'a> Vocabulary<'a> {
    pub fn whole(index: &'a Index) -> Self {
        Self { index, reach: None, tools: index.places.len() }
    }

    pub fn of(index: &'a Index, reach: &'a FixedBitSet) -> Self {
        Self { index, reach: Some(reach), tools: reach.count_ones(..) }
    }

    pub fn find(self, text: &str) -> Option<Known<'a>> {
        self.known(self.term(text)?)
    }

    pub fn has(self, text: &str) -> bool {
        self.term(text).is_some_and(|term| self.holders(self.index.postings(term)).next().is_some())
    }

    /// Whether the term says what some tool is for.
    pub fn is_prominent(self, term: Known) -> bool {
        self.holders(term.postings).any(|posting| posting.prominent)
    }

    pub fn holders_of_any(self, mut terms: Vec<String>) -> FixedBitSet {
        terms.sort_unstable();
        terms.dedup();
        let terms = terms.iter().filter_map(|text| self.term(text));
        terms
            .flat_map(|term| self.holders(self.index.postings(term)))
            .map(|posting| posting.tool as usize)
            .collect()
    }

    /// The tools that hold a word in just this form.
    pub fn spelled(self, word: &str) -> impl Iterator<Item = usize> {
        let Index { segments, spellings, .. } = self.index;
        let words = segments.iter().flat_map(|(_, segment)| segment.spellings.iter());
        let is_known = spellings.get_or_init(|| words.map(|(word, _)| word.into()).collect()).contains(word);
        let segments = if is_known { &segments[..] } else { &[] };
        let tools = segments.iter().flat_map(move |(first, segment)| {
            segment.spellings.get(word).iter().map(move |tool| first + *tool as usize)
        });
        tools.filter(move |tool| self.reaches(*tool))
    }

    /// The longer terms that begin with `text`.
    pub fn completions(self, text: &str) -> impl Iterator<Item = Known<'a>> {
        let terms = &self.index.terms;
        let after = &terms[terms.partition_point(|term| *term.text <= *text)..];
        after.iter().take_while(move |term| term.text.starts_with(text)).filter_map(move |t| self.known(t))
    }

    /// The rarity of a term that no tool holds.
    pub fn greatest_rarity(self) -> f32 {
        rarity(0, self.tools)
    }

    fn term(self, text: &str) -> Option<&'a Term> {
        let terms = &self.index.terms;
        terms.binary_search_by(|term| (*term.text).cmp(text)).ok().map(|at| &terms[at])
    }

    fn known(self, term: &'a Term) -> Option<Known<'a>> {
        let postings = self.index.postings(term);
        if self.reach.is_none() {
            return Some(Known { postings, rarity: term.rarity });
        }
        let holders = self.holders(postings).count();
        (holders > 0).then(|| Known { postings, rarity: rarity(holders, self.tools) })
    }

    fn holders(self, postings: &[Posting]) -> impl Iterator<Item = &Posting> {
        postings.iter().filter(move |posting| posting.own && self.reaches(posting.tool as usize))
    }

    fn reaches(self, tool: usize) -> bool {
        self.reach.is_none_or(|reach| reach.contains(tool))
    }
}
