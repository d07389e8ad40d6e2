//! Joins segments into an index. A term's weight in a tool depends on the whole catalog, so each rebuild would have
//! to weigh every word again. Instead, the first query that needs a term weighs it.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::segment::{Document, FIELDS, NAME, Occurrence, Segment, WRITTEN_GROUPS};
use super::{GROUP_WEIGHT, Index, Posting, Source, Term, rarity};

/// For each of the [`FIELDS`].
const WEIGHTS: [f32; FIELDS] = [3.0, 1.0, 1.0, 1.0, 1.0, 0.5, 0.5, GROUP_WEIGHT, GROUP_WEIGHT];
/// The fields that say what a tool is for come first.
const PROMINENT_FIELDS: usize = 4;
/// BM25's usual `k1` and `b`.
const SATURATION: f32 = 1.2;
const LENGTH_PENALTY: f32 = 0.75;

impl Index {
    /// The tools are numbered on from each segment to the next.
    pub fn new(segments: Vec<Arc<Segment>>) -> Self {
        let documents: Vec<&Document> = segments.iter().flat_map(|segment| &segment.documents).collect();
        let mut found = HashMap::<&str, (u32, Vec<_>)>::default();
        for (number, segment) in (0..).zip(&segments) {
            for (entry, ((text, _), own)) in (0..).zip(segment.terms.iter().zip(&segment.holders)) {
                let (holders, sources) = found.entry(text).or_default();
                *holders += own;
                sources.push((number, entry));
            }
        }
        let name_total = |document: &&Document| {
            let terms = document.name_terms.split(' ').filter_map(|term| found.get(term));
            terms.map(|(holders, _)| rarity(*holders as usize, documents.len())).sum()
        };
        let name_totals = documents.iter().map(name_total).collect();
        let term = |(text, (own, sources)): (&str, (u32, Vec<Source>))| {
            // Automatic groups count only for a term that no tool has in its own words.
            let lists =
                sources.iter().map(|&(segment, entry)| segments[segment as usize].terms.at(entry as usize).1);
            let holders = if own > 0 { own as usize } else { lists.flat_map(Occurrence::by_tool).count() };
            let rarity = rarity(holders, documents.len());
            Term { text: text.into(), rarity, sources: sources.into(), postings: OnceLock::new() }
        };
        let mut terms: Vec<Term> = found.into_iter().map(term).collect();
        terms.sort_unstable_by(|a, b| a.text.cmp(&b.text));
        let numbered = segments.iter().scan(0, |next, segment| {
            let first = std::mem::replace(next, *next + segment.documents.len());
            Some((first, segment.clone()))
        });
        Self {
            segments: numbered.collect(),
            terms,
            spellings: OnceLock::new(),
            average_lengths: std::array::from_fn(|field| {
                let lengths = documents.iter().map(|document| document.lengths[field] as usize);
                let lengths = lengths.filter(|&length| length > 0);
                lengths.clone().sum::<usize>().max(1) as f32 / lengths.count().max(1) as f32
            }),
            name_totals,
            places: places(&documents),
        }
    }

    /// The tools that hold a term, in order.
    pub(super) fn postings<'a>(&self, term: &'a Term) -> &'a [Posting] {
        term.postings.get_or_init(|| {
            let postings = term.sources.iter().flat_map(|&(segment, entry)| {
                let (first, segment) = &self.segments[segment as usize];
                let by_tool = Occurrence::by_tool(segment.terms.at(entry as usize).1);
                by_tool.map(move |occurrences| {
                    let tool = occurrences[0].tool();
                    self.posting(term, first + tool, &segment.documents[tool], occurrences)
                })
            });
            postings.collect()
        })
    }

    fn posting(&self, term: &Term, tool: usize, document: &Document, occurrences: &[Occurrence]) -> Posting {
        let (mut frequency, mut prominent) = (0.0, false);
        for occurrence in occurrences {
            let field = occurrence.field();
            let length = document.lengths[field] as f32 / self.average_lengths[field];
            let weight = WEIGHTS[field] / (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * length);
            (0..occurrence.count()).for_each(|_| frequency += weight);
            prominent |= field < PROMINENT_FIELDS || field == WRITTEN_GROUPS;
        }
        let name = if occurrences[0].field() == NAME { &*document.name_terms } else { "" };
        let in_name = name.split(' ').filter(|other| *other == &*term.text);
        Posting {
            tool: tool as u32,
            strength: frequency * ((SATURATION + 1.0) / (SATURATION + frequency)),
            name_share: in_name.map(|_| term.rarity / self.name_totals[tool]).sum(),
            own: occurrences[0].is_own(),
            prominent,
        }
    }
}

fn places(documents: &[&Document]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..documents.len()).collect();
    order.sort_by_key(|&tool| &documents[tool].names);
    let mut places = vec![0; documents.len()];
    for (place, tool) in order.into_iter().enumerate() {
        places[tool] = place;
    }
    places
}
