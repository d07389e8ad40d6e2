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
        let terms = &self.index.terms;
        self.known(&terms[terms.binary_search_by(|term| term.text.as_str().cmp(text)).ok()?])
    }

    /// The longer terms that begin with `text`.
    pub fn completions(self, text: &str) -> impl Iterator<Item = Known<'a>> {
        let terms = &self.index.terms;
        let after = &terms[terms.partition_point(|term| term.text.as_str() <= text)..];
        after.iter().take_while(move |term| term.text.starts_with(text)).filter_map(move |t| self.known(t))
    }

    /// The rarity of a term that no tool holds.
    pub fn greatest_rarity(self) -> f32 {
        rarity(0, self.tools)
    }

    fn known(self, term: &'a Term) -> Option<Known<'a>> {
        let postings = &term.postings;
        let Some(reach) = self.reach else { return Some(Known { postings, rarity: term.rarity }) };
        let holders = postings.iter().filter(|at| at.own && reach.contains(at.tool as usize)).count();
        (holders > 0).then(|| Known { postings, rarity: rarity(holders, self.tools) })
    }
}
