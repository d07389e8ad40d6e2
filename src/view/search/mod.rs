//! Ranks tools for a query.
//!
//! The score is BM25F over a tool's fields, raised by how much of the query it matches and by how much
//! of its name the query spells out. The last puts `create_issue` before `create_issue_link` for
//! "create an issue".
//!
//! [`Index::search`] gives just that. `find_tools` uses [`Index::read`], which also corrects typos, knows
//! some synonyms, weighs in the meaning of the query where there is a model, and says when nothing fits.

mod find;
mod fit;
mod meaning;
mod merge;
mod query;
mod segment;
mod spelling;
mod vocabulary;

use std::sync::{Arc, OnceLock};

use foldhash::HashSet;

pub use self::find::{Found, Search};
pub use self::meaning::texts_to_embed;
use self::query::Clause;
use self::segment::FIELDS;
pub use self::segment::Segment;
use self::vocabulary::Vocabulary;
use super::facts::{ServerFacts, ToolFacts};
use super::text;

/// The rest of a longer query is ignored.
const MAX_QUERY_BYTES: usize = 4096;
/// What a query gains by holding all of a tool's name.
const NAME_BONUS: f32 = 1.0;
/// What is left of the score of a tool that shares only a common verb with the query.
const VERB_ALONE: f32 = 0.5;
/// What a term counts for in a tool's groups, against the same term in its description.
const GROUP_WEIGHT: f32 = 0.1;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Hit {
    pub tool: usize,
    pub score: f32,
    /// The share of the query's terms that the tool's own words match, from 0 to 1. Rare terms weigh more, and
    /// those that no tool has weigh most.
    pub coverage: f32,
    /// False if only its automatic groups match.
    pub own: bool,
}

#[derive(Debug, Default)]
pub struct Index {
    /// Each with the number of its first tool.
    segments: Vec<(usize, Arc<Segment>)>,
    /// Sorted by text, so that terms with one prefix are neighbours.
    terms: Vec<Term>,
    /// Every plain word as it is spelled, which typos are corrected to. The first typo gathers them.
    spellings: OnceLock<HashSet<Box<str>>>,
    average_lengths: [f32; FIELDS],
    /// For each tool, the sum of the rarities of its name's terms.
    name_totals: Vec<f32>,
    /// Each tool's place in the order of shown names, which breaks ties.
    places: Vec<usize>,
}

#[derive(Debug)]
struct Term {
    text: Box<str>,
    rarity: f32,
    sources: Box<[Source]>,
    postings: OnceLock<Box<[Posting]>>,
}

/// A segment that has a term, and the term's entry there.
type Source = (u32, u32);

#[derive(Debug, Clone, Copy)]
struct Posting {
    tool: u32,
    /// How much the tool is about the term.
    strength: f32,
    /// The term's share of the tool's name.
    name_share: f32,
    /// False if only the tool's automatic groups hold the term, which is mostly for the sake of other tools.
    own: bool,
    /// Whether the term is in the tool's name, title, server, first sentence or written groups, and so is
    /// more than a passing mention.
    prominent: bool,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    score: f32,
    /// The weight of the clauses that matched, however weakly.
    matched: f32,
    name_share: f32,
    covered: f32,
    /// The last clause that matched, counted from 1: a clause scores once for each tool.
    clause: u32,
    /// Whether any clause matched the tool's own words.
    own: bool,
    /// Whether it matched more than common verbs.
    has_subject: bool,
}

impl Index {
    /// `context[i]` holds the names and descriptions of the automatic groups of tool `i`, and may be missing.
    pub fn build(servers: &[ServerFacts], tools: &[ToolFacts], context: &[String]) -> Self {
        let (mut segments, mut context, nameless) = (Vec::new(), context, ServerFacts::default());
        for own in tools.chunk_by(|a, b| a.server == b.server) {
            let server = servers.get(own[0].server).unwrap_or(&nameless);
            segments.push(Arc::new(Segment::new(server, own, [&[], context])));
            context = context.get(own.len()..).unwrap_or_default();
        }
        Self::new(segments)
    }

    /// The best allowed tools by the query's words as they are spelled, best first. A tool whose name is the
    /// query comes before all others.
    pub fn search(&self, query: &str, limit: usize, allowed: impl Fn(usize) -> bool) -> Vec<Hit> {
        let query = text::clip(query.trim(), MAX_QUERY_BYTES);
        let mut hits = self.score(&query::parse(Vocabulary::whole(self), query));
        self.promote_named(query, &mut hits);
        hits.retain(|hit| hit.score > 0.0 && allowed(hit.tool));
        self.keep_best(&mut hits, limit);
        hits
    }

    fn keep_best(&self, hits: &mut Vec<Hit>, limit: usize) {
        let order = |a: &Hit, b: &Hit| {
            b.score.total_cmp(&a.score).then_with(|| self.places[a.tool].cmp(&self.places[b.tool]))
        };
        if limit < hits.len() {
            hits.select_nth_unstable_by(limit, order);
            hits.truncate(limit);
        }
        hits.sort_unstable_by(order);
        hits.shrink_to_fit();
    }

    /// One entry for every tool.
    fn score(&self, clauses: &[Clause]) -> Vec<Hit> {
        let mut tallies = vec![Tally::default(); self.places.len()];
        let mut asked = 0.0;
        for (number, clause) in (1..).zip(clauses) {
            asked += clause.asked;
            for (posting, likeness, rarity) in clause.matches() {
                let tally = &mut tallies[posting.tool as usize];
                if tally.clause == number {
                    continue;
                }
                let weight = likeness * rarity.min(clause.rarity);
                tally.clause = number;
                tally.has_subject |= !clause.is_common_verb;
                tally.score += weight * posting.strength;
                tally.matched += weight * if posting.own { 1.0 } else { GROUP_WEIGHT };
                tally.name_share += likeness * posting.name_share;
                if posting.own {
                    tally.own = true;
                    tally.covered += likeness * clause.asked;
                }
            }
        }
        let hit = |(tool, tally): (usize, Tally)| Hit {
            tool,
            score: tally.score
                * tally.matched.sqrt()
                * (1.0 + NAME_BONUS * tally.name_share.min(1.0))
                * if tally.has_subject { 1.0 } else { VERB_ALONE },
            coverage: if asked > 0.0 { tally.covered / asked } else { 0.0 },
            own: tally.own,
        };
        tallies.into_iter().enumerate().map(hit).collect()
    }

    /// The tools whose name is the query, each with whether the letter case is the same too.
    fn named(&self, query: &str) -> impl Iterator<Item = (usize, bool)> {
        let name = query.trim_matches(['`', '"', '\'']);
        let lower = name.to_lowercase();
        self.segments.iter().flat_map(move |(first, segment)| {
            segment.names.get(&lower).iter().map(move |&(tool, place)| {
                (first + tool as usize, *segment.documents[tool as usize].names[usize::from(place)] == *name)
            })
        })
    }

    fn promote_named(&self, query: &str, hits: &mut [Hit]) {
        let step = hits.iter().map(|hit| hit.score).fold(0.0, f32::max) + 1.0;
        for (tool, same_case) in self.named(query) {
            hits[tool].score += if same_case { 2.0 * step } else { step };
            hits[tool].coverage = 1.0;
            hits[tool].own = true;
        }
    }
}

/// BM25's inverse document frequency.
fn rarity(holders: usize, all: usize) -> f32 {
    (1.0 + ((all - holders) as f32 + 0.5) / (holders as f32 + 0.5)).ln()
}

#[cfg(test)]
mod tests;
